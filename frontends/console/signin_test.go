package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSigningInLeadsOnlyToTheConsole(t *testing.T) {
	t.Parallel()
	if kept := Home + "?q=a+b%2F..&state=idle"; within(kept) != kept {
		t.Errorf("%q became %q", kept, within(kept))
	}
	staysWithin := func(t rapid.TB, next string) {
		response := httptest.NewRecorder()
		http.Redirect(response, httptest.NewRequest(http.MethodGet, callbackPath, nil), within(next), http.StatusSeeOther)
		// A browser drops tabs from an address, takes a backslash for a slash, and follows dots even if they are escaped.
		path, _, _ := strings.Cut(strings.ReplaceAll(response.Header().Get("Location"), "%2e", "."), "?")
		if !strings.HasPrefix(path, Prefix) || strings.ContainsAny(path, "\t\n\\") || strings.Contains(path+"/", "/../") {
			t.Fatalf("%q leads to %q", next, response.Header().Get("Location"))
		}
	}
	staysWithin(t, Prefix+"#/../../\t/other.test")
	pieces := rapid.SampledFrom([]string{"/", "/..", "/%2e%2e", "#", "?", "\t", "\n", `\`, "%2f", "other.test", Prefix})
	rapid.Check(t, func(t *rapid.T) { staysWithin(t, Prefix+strings.Join(rapid.SliceOf(pieces).Draw(t, "next"), "")) })
}
