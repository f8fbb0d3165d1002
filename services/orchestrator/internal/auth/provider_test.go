package auth

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

// dawdling fails each request after a while.
type dawdling time.Duration

func (d dawdling) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case <-time.After(time.Duration(d)):
	case <-request.Context().Done():
	}
	return nil, http.ErrHandlerTimeout
}

func TestAFetchOfKeysIsBoundedInTimeAndRate(t *testing.T) {
	captest.Cap(t)
	for answersAfter, want := range map[time.Duration]time.Duration{0: 2 * time.Second, time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			p, began := newProvider("https://login.invalid", &http.Client{Transport: dawdling(answersAfter)}), time.Now()
			for range 3 {
				if p.refresh(t.Context()) == nil {
					t.Error("a fetch succeeded")
				}
			}
			if took := time.Since(began); took != want {
				t.Errorf("three fetches took %v, want %v", took, want)
			}
		})
	}
}
