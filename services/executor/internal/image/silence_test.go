package image

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

// A trickle is a server that sends a byte after each of some pauses, and then nothing.
type trickle struct {
	ctx    context.Context
	pauses []time.Duration
}

func (s *trickle) RoundTrip(request *http.Request) (*http.Response, error) {
	s.ctx = request.Context()
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(s)}, nil
}

func (s *trickle) Read([]byte) (int, error) {
	if len(s.pauses) == 0 {
		<-s.ctx.Done()
	} else {
		time.Sleep(s.pauses[0])
		s.pauses = s.pauses[1:]
	}
	return 1, context.Cause(s.ctx)
}

func TestARegistryMayBeSlowButNotSilent(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		began, server := time.Now(), &trickle{pauses: []time.Duration{59 * time.Second, 59 * time.Second}}
		response, err := wary{pool: server}.RoundTrip(httptest.NewRequest(http.MethodGet, "https://registry.invalid/v2/", nil))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if _, err := io.ReadAll(response.Body); !strings.Contains(err.Error(), "sent nothing for 1m") || time.Since(began) != 178*time.Second {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
}

func TestOnlyLoopbackDoesWithoutHTTPS(t *testing.T) {
	response, err := wary{pool: new(trickle)}.RoundTrip(httptest.NewRequest(http.MethodGet, "http://registry.invalid/v2/", nil))
	if err == nil {
		response.Body.Close()
		t.Error("a request went out in the clear")
	}
}
