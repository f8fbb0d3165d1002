package sampler_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
)

func TestATurnsStateIsEchoedWithinItAlone(t *testing.T) {
	var responses atomic.Int32
	echoed := make(chan string, 1)
	h := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			echoed <- r.Header.Get("X-Codex-Turn-State")
			w.Header().Set("X-Codex-Turn-State", fmt.Sprint(responses.Add(1)))
		}
		always().ServeHTTP(w, r)
	}))
	for i, step := range []struct{ turn, want string }{{"a", ""}, {"a", "1"}, {"a", "1"}, {"b", ""}, {"b", "4"}} {
		header := h.header("p", "gpt-5.5")
		header.ClientMetadata = map[string]string{"turn_id": step.turn}
		h.sample(header, user(words("hi")))
		if got := <-echoed; got != step.want {
			t.Errorf("request %d has %q, want %q", i+1, got, step.want)
		}
	}
}
