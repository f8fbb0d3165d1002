package codex_test

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/rig"
)

// A relay stands between a stock client and the gateway, to judge what the gateway sends.
type relay struct {
	url string

	mu  sync.Mutex
	cut context.CancelFunc
	// answers counts the results that clients have been sent, by method.
	answers map[string]int
}

func (w *world) relay() *relay {
	r := &relay{answers: map[string]int{}}
	var relaying sync.WaitGroup
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		relaying.Add(1)
		defer relaying.Done()
		ctx, cut := context.WithCancel(w.t.Context())
		defer cut()
		r.mu.Lock()
		r.cut = cut
		r.mu.Unlock()
		gateway, code, err := dial(ctx, w.dev.Address, strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
		if err != nil {
			response.WriteHeader(max(code, http.StatusBadRequest))
			return
		}
		client, err := websocket.Accept(response, request, nil)
		if err != nil {
			_ = gateway.CloseNow()
			return
		}
		client.SetReadLimit(-1)
		j := newJudge(w.t)
		relaying.Go(func() { pass(ctx, client, gateway, j.fromClient) })
		pass(ctx, gateway, client, func(message gjson.Result) {
			j.fromGateway(message)
			if message.Get("result").Exists() {
				r.count(j.method(message), 1)
			}
		})
	}))
	w.t.Cleanup(func() {
		server.Close()
		relaying.Wait()
	})
	r.url = "ws://" + server.Listener.Addr().String()
	return r
}

func pass(ctx context.Context, from, to *websocket.Conn, see func(gjson.Result)) {
	defer to.CloseNow() //nolint:errcheck // It may be closed already.
	for {
		kind, frame, err := from.Read(ctx)
		if err != nil {
			return
		}
		if see(gjson.ParseBytes(frame)); to.Write(ctx, kind, frame) != nil {
			return
		}
	}
}

func (r *relay) count(method string, more int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[method] += more
	return r.answers[method]
}

func (r *relay) answered(method string) int { return r.count(method, 0) }

// drop breaks the latest connection.
func (r *relay) drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// stockCommand runs a program in the surroundings that the stock client needs.
func (w *world) stockCommand(program string, args ...string) *exec.Cmd {
	env, stop, err := isolate(w.Mkdir("home/codex"))
	w.t.Cleanup(stop)
	must(w.t, err)
	user := *w.User
	user.Env = maps.Clone(w.Env)
	maps.Copy(user.Env, env)
	user.Env["LANG"] = "C.UTF-8"
	return user.Command(program, args...)
}

func remote(url string) []string {
	return []string{"--remote", url, "--remote-auth-token-env", "SPINDLE_TOKEN"}
}

// exec runs `codex exec`.
func (w *world) exec(url string, args ...string) rig.Result {
	w.t.Helper()
	return rig.Start(w.t, w.stockCommand(stockClient, append(append([]string{"exec"}, remote(url)...), args...)...)).Wait()
}
