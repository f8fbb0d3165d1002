package imagetest

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A Registry serves images over HTTP until its test ends.
type Registry struct {
	// Host has the port too.
	Host string
	// Requests counts all that have come, and Blobs those that got a layer or a configuration.
	Requests, Blobs atomic.Int64

	t     testing.TB
	store http.Handler
}

// A Gate stands before a registry.
type Gate func(registry http.Handler) http.Handler

// NewRegistry starts one. A request passes the last gate first.
func NewRegistry(t testing.TB, gates ...Gate) *Registry {
	r := &Registry{t: t, store: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.URL.Path, "/blobs/") {
			r.Blobs.Add(1)
		}
		r.store.ServeHTTP(w, request)
	})
	for _, gate := range gates {
		handler = gate(handler)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.Requests.Add(1)
		handler.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Push stores an image or an index, past the gates, and returns its reference.
func (r *Registry) Push(repositoryAndTag string, image remote.Taggable) string {
	r.t.Helper()
	reference, err := name.ParseReference(r.Host + "/" + repositoryAndTag)
	check(r.t, err)
	check(r.t, remote.Push(reference, image, remote.WithTransport(direct{r.store})))
	return reference.String()
}

// direct hands requests to a handler, with no connection.
type direct struct{ http.Handler }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	if request = request.Clone(request.Context()); request.Body == nil {
		request.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	d.ServeHTTP(recorder, request)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// Basic asks for a login with each request.
func Basic(username, password string) Gate {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if user, given, _ := request.BasicAuth(); user != username || given != password {
				w.Header().Set("WWW-Authenticate", `Basic realm="images"`)
				// Some servers repeat what they were sent.
				http.Error(w, "no account has the password "+given, http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, request)
		})
	}
}

// Bearer trades a login for a token, as most hosted registries do.
func Bearer(username, password string) Gate {
	token := rand.Text()
	issue := Basic(username, password)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"token": %q}`, token) }))
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch {
			case request.URL.Path == "/token":
				issue.ServeHTTP(w, request)
			case request.Header.Get("Authorization") == "Bearer "+token:
				next.ServeHTTP(w, request)
			default:
				w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="images"`, request.Host))
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
	}
}
