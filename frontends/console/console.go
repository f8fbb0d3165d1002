// Package console is Spindle in a browser. It renders its pages on the server, and is itself only a
// client of the public API, with the key of whoever has signed in. It keeps no state but their cookies.
package console

import (
	"log/slog"
	"net/http"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/frontends/console/internal/jar"
)

const (
	// Prefix begins the path of all that the console serves.
	Prefix = "/console/"
	// Home is its first page.
	Home = Prefix + "threads"

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Config is what the console stands on.
type Config struct {
	// API is a connection to the public API that has no key of its own.
	API grpc.ClientConnInterface
	// Secret seals cookies. Every replica needs the same, and another signs everybody out.
	Secret string
	// Provider, if it has an issuer, is offered beside keys.
	Provider Provider
	// Transport reaches the provider.
	Transport http.RoundTripper
	Logger    *slog.Logger
}

type console struct {
	api      grpc.ClientConnInterface
	logger   *slog.Logger
	sessions *jar.Jar[session]
	// login is nil without a provider.
	login *login
}

// NewHandler serves the paths below Prefix. A live transcript lasts until its request's context ends.
func NewHandler(config Config) http.Handler {
	c := &console{api: config.API, logger: config.Logger, sessions: sessionJar(config.Secret), login: newLogin(config)}
	mux := http.NewServeMux()
	mux.Handle("GET /console/{$}", http.RedirectHandler(Home, http.StatusSeeOther))
	mux.HandleFunc("GET /console/static/{name}", serveStatic)
	for route, handle := range map[string]handler{
		"GET /console/sign-in":           c.showSignIn,
		"POST /console/sign-in":          c.signInWithKey,
		"POST /console/sign-in/provider": c.leaveForProvider,
		"GET " + callbackPath:            c.returnFromProvider,
		"POST /console/sign-out":         c.signOut,
	} {
		mux.Handle(route, c.serve(handle))
	}
	for route, handle := range pages {
		mux.Handle(route, c.serve(c.signedIn(handle)))
	}
	return guarded(mux)
}

// pages are for those who have signed in. No GET changes anything.
var pages = map[string]handler{
	"/console/":                  noSuchPage,
	"GET /console/threads":       listThreads,
	"GET /console/new":           showNewThread,
	"POST /console/threads":      startThread,
	"GET /console/inbox":         showInbox,
	"GET /console/inbox/count":   countInbox,
	"GET /console/charts":        showCharts,
	"GET /console/cluster":       showCluster,
	"GET /console/agents":        showAgents,
	"GET /console/agents/{name}": showAgent,

	"GET /console/threads/{thread}":                        showThread,
	"GET /console/threads/{thread}/turns":                  showTurns,
	"GET /console/threads/{thread}/turns/{turn}/items":     showItems,
	"GET /console/threads/{thread}/turns/{turn}/waterfall": showWaterfall,
	"GET /console/threads/{thread}/turns/{turn}/patch":     downloadPatch,
	"GET /console/threads/{thread}/blobs/{sha256}":         downloadBlob,
	"GET /console/threads/{thread}/tree":                   showTree,
	"GET /console/threads/{thread}/live":                   streamThread,
	"GET /console/threads/{thread}/steps/{step}":           explainStep,
	"GET /console/threads/{thread}/steps/{step}/request":   downloadRequest,
	"POST /console/threads/{thread}/inputs":                submitInput,
	"POST /console/threads/{thread}/interrupt":             interruptTurn,
	"POST /console/threads/{thread}/fork":                  forkThread,
	"POST /console/threads/{thread}/rewind":                rewindThread,
	"POST /console/threads/{thread}/archive":               archiveThread,
	"POST /console/threads/{thread}/questions/{question}":  answerQuestion,
}

// guarded refuses a change that another origin asks for, and keeps pages to themselves.
func guarded(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
