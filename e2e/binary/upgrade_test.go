package binary_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/e2e/rig"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// novelty is a field, or a kind, that only a later release knows.
var novelty = protowire.AppendString(protowire.AppendTag(nil, 9999, protowire.BytesType), "from a later release")

func novel[Message proto.Message](message Message) Message {
	message.ProtoReflect().SetUnknown(novelty)
	return message
}

// writeAsALaterRelease adds to all that is stored of the one thread, whose turn is running.
func writeAsALaterRelease(t *testing.T, conn *pgx.Conn, turnID string) {
	exec := func(statement string, args ...any) {
		_, err := conn.Exec(t.Context(), statement, args...)
		must(t, err)
	}
	encode := func(event *spindlev1.Event) []byte {
		payload, err := proto.Marshal(event)
		must(t, err)
		return payload
	}
	// Bytes that follow a message are merged into it.
	created := &spindlev1.Event{Kind: &spindlev1.Event_ThreadCreated{ThreadCreated: novel(&spindlev1.Thread{Settings: novel(&spindlev1.Settings{})})}}
	exec("UPDATE orchestrator.events SET payload = payload || $1 WHERE seq = 1", encode(created))
	exec("UPDATE orchestrator.events SET payload = payload || $1", novelty)
	exec("UPDATE orchestrator.environments SET payload = payload || $1, workspace = workspace || $1", novelty)
	// It would fail to load, since it has no turn and no end.
	exec("UPDATE orchestrator.snapshots SET version = version + 1, payload = $1", novelty)

	item := novel(&spindlev1.Item{Id: "00000000-0000-7000-8000-000000000001", TurnId: turnID})
	for _, event := range []*spindlev1.Event{
		novel(&spindlev1.Event{}), novel(&spindlev1.Event{TurnId: turnID}),
		{TurnId: turnID, Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: item}},
	} {
		must(t, conn.QueryRow(t.Context(), "SELECT last_seq + 1 FROM orchestrator.threads").Scan(&event.Seq))
		exec(`WITH thread AS (UPDATE orchestrator.threads SET last_seq = $1 RETURNING tenant_id, id)
			INSERT INTO orchestrator.events SELECT tenant_id, id, $1, nullif($2, '')::uuid, $3 FROM thread`,
			event.GetSeq(), event.GetItemCompleted().GetTurnId(), encode(event))
	}
}

// resumeInGateway returns a function that reads up to the gateway's next message with a value at a path.
func resumeInGateway(t *testing.T, thread chat) (await func(path, value string) string) {
	socket, _, err := websocket.Dial(t.Context(), "ws://"+thread.address, //nolint:bodyclose // Dial closes it.
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + thread.key}}})
	must(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	await = func(path, value string) string {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		for {
			_, message, err := socket.Read(ctx)
			must(t, err)
			if gjson.GetBytes(message, "error").Exists() {
				t.Fatalf("the gateway sent %s", message)
			} else if gjson.GetBytes(message, path).String() == value {
				return string(message)
			}
		}
	}
	must(t, socket.Write(t.Context(), websocket.MessageText, []byte(`{"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}`)))
	await("id", "1")
	must(t, socket.Write(t.Context(), websocket.MessageText, fmt.Appendf(nil, `{"id": 2, "method": "thread/resume", "params": {"threadId": %q}}`, thread.id)))
	await("id", "2")
	return await
}

func TestANodePassesOverAndKeepsWhatALaterReleaseWrote(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	model, asked, release := heldAtFirst()
	s.UseModel(model)
	s.executor("only")
	later, api := s.start(postgresFor(t, s.User))
	thread := api.create("{}")
	first := thread.submit(saying("echo one > f"))
	thread.await(first)
	thread.saved()
	thread.await(thread.submit(`{"input": {"compact": {}}}`))
	_, thread.web = s.orchestrator(1)
	run := s.Start("run", "--server", thread.address, "--thread", thread.id, "held=1; cat f")
	receive(t, asked)
	turnID := thread.call("GET", thread.path(), "").Get("last_turn_id").Str
	gateway := resumeInGateway(t, thread)

	conn, err := pgx.Connect(t.Context(), s.Env["SPINDLE_POSTGRES_URL"])
	must(t, err)
	defer conn.Close(t.Context())
	writeAsALaterRelease(t, conn, turnID)
	later.Signal(syscall.SIGKILL)
	later.Wait()
	release()

	expect(t, run.Wait(), 0, "│ one", "Completed")
	contains(t, gateway("method", "turn/completed"), `"status":"completed"`)
	resumeInGateway(t, thread)
	if events := thread.events(); strings.Count(events, "event: unknown\n") != 2 {
		t.Errorf("want two events of no known kind in:\n%s", events)
	}
	thread.call("GET", thread.path()+"/items", "")
	expect(t, s.Run("explain", "--server", thread.address, thread.id), 0)
	thread.fork().prints("cat f", "one")

	// Each of these writes a record anew.
	thread.call("PATCH", thread.path(), `{"name": "renamed", "settings": {"reasoning_effort": "low"}}`)
	thread.await(thread.submit(`{"input": {"compact": {}}}`))
	thread.call("POST", thread.path()+"/revert", fmt.Sprintf(`{"last_turn_id": %q}`, first))
	thread.prints("cat f", "one")
	for query, want := range map[string]int{
		"SELECT summary FROM orchestrator.threads WHERE id = $1":                               2,
		"SELECT workspace FROM orchestrator.environments WHERE thread_id = $1":                 1,
		"SELECT payload FROM orchestrator.snapshots WHERE thread_id = $1 ORDER BY seq LIMIT 1": 1,
		"SELECT payload FROM orchestrator.events WHERE thread_id = $1 AND seq = 1":             3,
	} {
		var stored []byte
		must(t, conn.QueryRow(t.Context(), query, thread.id).Scan(&stored))
		if got := bytes.Count(stored, novelty); got != want {
			t.Errorf("%s: %d unknown fields are left, want %d", query, got, want)
		}
	}
}

// without passes gRPC calls on to an executor, but for some methods, which it does not know.
func without(t *testing.T, executor string, methods *atomic.Pointer[[]string]) (address string) {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{Protocols: protocols}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", executor },
	}
	empty := grpc.NewServer()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(*methods.Load(), path.Base(r.URL.Path)) {
			empty.ServeHTTP(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.Config.Protocols = protocols
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestAnExecutorOfAnEarlierReleaseSaysWhatItCannotDo(t *testing.T) {
	t.Parallel()
	const advice = "once it has been upgraded"
	s := newSite(t)
	var missing atomic.Pointer[[]string]
	missing.Store(new([]string))
	host := s.network.Host()
	s.serve(nil, "executor", host, "--data-dir", s.Mkdir("earlier"), "--advertise", without(t, host+servicePort, &missing))
	_, api := s.start(postgresFor(t, s.User))
	thread := api.create("{}")
	for _, method := range []string{"Attach", "Exec"} {
		missing.Store(&[]string{method, "Export"})
		turn := api.call("GET", thread.path()+"/turns/"+thread.submit(saying("true"))+"?wait=60s", "")
		contains(t, turn.Get("error").Raw, "EXECUTOR_UNAVAILABLE", advice)
	}
	code, body := api.try("GET", thread.environmentPath()+"/patch", "")
	contains(t, fmt.Sprint(code, body), "503", advice)

	missing.Store(new([]string))
	thread.prints("echo upgraded", "upgraded")
}
