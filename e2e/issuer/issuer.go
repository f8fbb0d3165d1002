// Package issuer runs npm's oidc-provider for a test.
package issuer

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/rig"
)

// Audience is that of the tokens that are meant for Spindle.
const Audience = "urn:spindle"

// A Server is a provider on loopback. Its methods fail its test.
type Server struct {
	*rig.Process
	URL string

	tb testing.TB
}

// Start starts one whose only key is named "first". The test must be in a folder beside this one.
func Start(tb testing.TB) *Server {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), "node", "../issuer/server.mjs")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	s := &Server{Process: rig.Start(tb, cmd), tb: tb}
	s.URL = s.Await(`listening at (\S+)\n`)
	s.Publish("first")
	return s
}

// Publish replaces the keys, of which the first signs.
func (s *Server) Publish(keys ...string) {
	s.post("/test/publish?"+url.Values{"key": keys}.Encode(), nil)
}

// Fetches counts the requests for its keys.
func (s *Server) Fetches() int { return int(gjson.Parse(s.post("/test/fetches", nil)).Int()) }

// Token returns an access token for the subject "someone".
func (s *Server) Token(audience string, lifetime time.Duration, claims map[string]any) string {
	s.tb.Helper()
	extra, err := json.Marshal(claims)
	if err != nil {
		s.tb.Fatal(err)
	}
	return gjson.Get(s.post("/token", url.Values{
		"grant_type": {"client_credentials"}, "resource": {audience}, "seconds": {strconv.Itoa(int(lifetime.Seconds()))}, "extra": {string(extra)},
	}), "access_token").Str
}

func (s *Server) post(path string, form url.Values) string {
	s.tb.Helper()
	request, err := http.NewRequestWithContext(s.tb.Context(), http.MethodPost, s.URL+path, strings.NewReader(form.Encode()))
	if err != nil {
		s.tb.Fatal(err)
	}
	request.Close = true
	request.SetBasicAuth("someone", "secret")
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.tb.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		s.tb.Fatalf("the provider answers %s with %s: %s %v", path, response.Status, body, err)
	}
	return string(body)
}
