package chaos_test

import (
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A witness counts the starts of commands, which call it through their sandbox's proxy.
// A count in a workspace could be rolled back with it.
type witness struct {
	host, url string

	mu     sync.Mutex
	starts map[string]int
}

// startWitness answers each command once then, if it is set, has returned.
func startWitness(tb testing.TB, then func(*http.Request)) *witness {
	tb.Helper()
	// A sandbox takes 127.0.0.1 for its own loopback, and any other address to its proxy.
	w := &witness{host: loopback.NewNetwork().Host(), starts: map[string]int{}}
	listener, err := net.Listen("tcp", w.host+":0")
	must(tb, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.starts[strings.TrimPrefix(r.URL.Path, "/")]++
		w.mu.Unlock()
		if then != nil {
			then(r)
		}
	}))
	server.Listener.Close()
	server.Listener = listener
	server.Start()
	tb.Cleanup(server.Close)
	w.url = server.URL
	return w
}

// settings lets a thread's commands reach the witness.
func (w *witness) settings() *spindlev1.Settings {
	return &spindlev1.Settings{Permissions: &spindlev1.Permissions{AllowedHosts: []string{strings.TrimPrefix(w.url, "http://")}}}
}

func (w *witness) seen() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.starts)
}
