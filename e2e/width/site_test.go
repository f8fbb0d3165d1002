package width_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type object = map[string]any

// A site is a `spindle dev`, and a way to it through each interface. Its methods fail the running benchmark.
type site struct {
	*rig.Dev
	b, owner *testing.B
	size     int
	user     *rig.User
	browser  *http.Client
	gateway  *websocket.Conn
	// steps has the model's replies by the text that asks for them. After them it says "Done."
	steps sync.Map
	// modelTime sums the nanoseconds that the model has taken.
	modelTime atomic.Int64
	// thread and turn are what the benchmark is about, if it is about one.
	thread *spindlev1.Thread
	turn   *spindlev1.Turn
}

func newSite(b *testing.B, size int) *site {
	s := &site{b: b, owner: b, size: size, user: rig.NewUser(b)}
	model := &scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		reply := scripted.Reply{scripted.Text("Done.")}
		if steps, found := s.steps.Load(r.UserText()); found && r.Step() < len(steps.([]scripted.Reply)) {
			reply = steps.([]scripted.Reply)[r.Step()]
		}
		return append(scripted.Reply{scripted.Usage(scripted.Tokens{Input: 1000, Output: 100})}, reply...) // So that nothing is compacted.
	}}
	s.user.UseModel(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.modelTime.Add(int64(timed(func() { model.ServeHTTP(w, r) })))
	}))
	s.start()
	if *genericPlans {
		s.sql("ALTER SYSTEM SET plan_cache_mode = force_generic_plan")
		s.sql("SELECT pg_reload_conf()")
	}
	return s
}

func (s *site) start() {
	s.Dev = s.user.Dev("--allow-dir", s.user.Dir)
	s.user.Env["SPINDLE_SERVER"] = s.Address
	jar, err := cookiejar.New(nil)
	must(s.b, err)
	s.browser = &http.Client{Jar: jar, Transport: &http.Transport{}}
	response, err := s.browser.PostForm("http://"+s.Address+"/console/sign-in", url.Values{"key": {s.Key}})
	must(s.b, err)
	must(s.b, response.Body.Close())
	s.gateway = s.dial()
}

func (s *site) dial() *websocket.Conn {
	socket, _, err := websocket.Dial(s.b.Context(), "ws://"+s.Address, &websocket.DialOptions{HTTPHeader: s.bearer()}) //nolint:bodyclose // Dial closes it.
	must(s.b, err)
	s.owner.Cleanup(func() { _ = socket.CloseNow() })
	socket.SetReadLimit(-1)
	s.call(socket, "initialize", object{"clientInfo": object{"name": "width", "version": "1"}, "capabilities": object{"experimentalApi": true}})
	return socket
}

// restart leaves nothing loaded.
func (s *site) restart() {
	_ = s.gateway.CloseNow()
	s.Signal(syscall.SIGTERM)
	s.Wait()
	s.start()
}

func (s *site) bearer() http.Header { return http.Header{"Authorization": {"Bearer " + s.Key}} }

func (s *site) sql(statement string, args ...any) int64 {
	s.b.Helper()
	conn, err := pgx.Connect(s.b.Context(), "user=spindle dbname=postgres host="+s.user.Path("data/spindle.data/postgres/data"))
	must(s.b, err)
	defer conn.Close(s.b.Context())
	tag, err := conn.Exec(s.b.Context(), statement, args...)
	must(s.b, err)
	return tag.RowsAffected()
}

// open begins to read a resource of the REST API's, or a page of the console's.
func (s *site) open(path string) io.ReadCloser {
	s.b.Helper()
	request, err := http.NewRequestWithContext(s.b.Context(), http.MethodGet, "http://"+s.Address+path, nil)
	must(s.b, err)
	if strings.HasPrefix(path, "/v1/") {
		request.Header = s.bearer()
	}
	response, err := s.browser.Do(request)
	must(s.b, err)
	expect(s.b, path, fmt.Sprint(response.StatusCode, response.Request.URL), fmt.Sprint(http.StatusOK, request.URL))
	return response.Body
}

// get reads all that open gives, which must have a text.
func (s *site) get(path, text string) {
	s.b.Helper()
	body := s.open(path)
	defer body.Close()
	var all strings.Builder
	_, err := io.Copy(&all, body)
	must(s.b, err)
	s.having(all.String(), text)
}

func (s *site) having(output, text string) string {
	s.b.Helper()
	if !strings.Contains(output, text) {
		s.b.Fatalf("want %q in %.2000s", text, output)
	}
	return output
}

// codex calls the gateway, and returns the result.
func (s *site) codex(method string, params object) gjson.Result {
	s.b.Helper()
	return s.call(s.gateway, method, params)
}

func (s *site) call(socket *websocket.Conn, method string, params object) gjson.Result {
	s.b.Helper()
	must(s.b, wsjson.Write(s.b.Context(), socket, object{"id": method, "method": method, "params": params}))
	for {
		_, frame, err := socket.Read(s.b.Context())
		must(s.b, err)
		if gjson.GetBytes(frame, "id").String() == method {
			return gjson.Get(s.having(string(frame), `"result"`), "result")
		}
	}
}

// cli runs a command, which must print a text.
func (s *site) cli(text string, args ...string) {
	s.b.Helper()
	result := s.user.Run(args...)
	if result.Code != 0 {
		s.b.Fatalf("%.2000s\n%.2000s", result.Stderr, result.Stdout)
	}
	s.having(result.Stdout+result.Stderr, text)
}

func (s *site) script(text string, steps ...scripted.Reply) string {
	s.steps.Store(text, steps)
	return text
}

func (s *site) create(request *spindlev1.CreateThreadRequest) *spindlev1.Thread {
	s.b.Helper()
	created, err := s.Client.Threads.CreateThread(s.b.Context(), request)
	must(s.b, err)
	return created.GetThread()
}

// say returns the turn that a text starts, once that has completed.
func (s *site) say(threadID, text string) *spindlev1.Turn {
	s.b.Helper()
	thread, err := s.Client.Threads.GetThread(s.b.Context(), &spindlev1.GetThreadRequest{ThreadId: threadID})
	must(s.b, err)
	_, err = s.Client.Threads.SubmitInput(s.b.Context(), &spindlev1.SubmitInputRequest{ThreadId: threadID, Input: &spindlev1.Input{Text: text}})
	must(s.b, err)
	for event, err := range s.Client.Follow(s.b.Context(), threadID, thread.GetLastSeq()) {
		must(s.b, err)
		if turn := event.GetTurnEnded(); turn != nil {
			expect(s.b, fmt.Sprint("the turn ", turn.GetError()), turn.GetStatus(), spindlev1.TurnStatus_TURN_STATUS_COMPLETED)
			return turn
		}
	}
	s.b.Fatal("the turn did not end")
	return nil
}
