package console

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

// The console has no API here, so it must refuse before it calls any.
func TestAFormAndASessionAreBounded(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	handler := NewHandler(Config{Secret: "secret", Logger: slog.New(slog.DiscardHandler)})
	for _, c := range []struct {
		path  string
		bytes int
		left  time.Duration
		want  string
	}{
		{signInPath, maxSignInBytes + 1, time.Hour, "The form is over 32 KiB."},
		{Home, maxFormBytes + 1, time.Hour, "The form is over 4096 KiB."},
		{Home, 1, -time.Second, "your session has ended"},
	} {
		signedIn, response := httptest.NewRecorder(), httptest.NewRecorder()
		if err := sessionJar("secret").Put(signedIn, session{Credential: "key", Until: time.Now().Add(c.left)}, false); err != nil {
			t.Fatal(err)
		}
		request := httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(strings.Repeat("a", c.bytes)))
		request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "X-Requested-With": {"test"}}
		request.AddCookie(signedIn.Result().Cookies()[0])
		if handler.ServeHTTP(response, request); !strings.Contains(response.Body.String(), c.want) {
			t.Errorf("%d bytes to %s: got %q, want %q", c.bytes, c.path, response.Body, c.want)
		}
	}
}
