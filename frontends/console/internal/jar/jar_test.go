package jar_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/frontends/console/internal/jar"
	"github.com/spindle/spindle/internal/captest"
)

func TestAValueComesBackOnlyToItsOwnJarAndInTime(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		open := func(secret string) *jar.Jar[string] { return jar.New[string](secret, "name", "/", time.Hour) }
		value, response, request := strings.Repeat("key", 8<<10/3), httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		if err := open("secret").Put(response, value, true); err != nil {
			t.Fatal(err)
		}
		for _, cookie := range response.Result().Cookies() {
			if request.AddCookie(cookie); len(cookie.String()) > 4096 || !cookie.HttpOnly || !cookie.Secure || strings.Contains(cookie.Value, "keykey") {
				t.Errorf("a cookie is %.100s, with %d bytes", cookie, len(cookie.String()))
			}
		}
		if got, _ := open("secret").Get(request); got != value {
			t.Errorf("a replica reads %.100q", got)
		}
		if _, ok := open("another").Get(request); ok {
			t.Error("another secret opens it")
		}
		time.Sleep(time.Hour + time.Second)
		if _, ok := open("secret").Get(request); ok {
			t.Error("it outlives its lifetime")
		}
		if err := open("secret").Put(response, value+value, true); !errors.Is(err, jar.ErrTooLarge) {
			t.Errorf("16 KiB give %v", err)
		}
	})
}
