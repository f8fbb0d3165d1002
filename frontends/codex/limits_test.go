package codex_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/spindle/spindle/frontends/codex"
	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An instantAPI costs nothing, so that the gateway's limits can be reached and its own costs measured.
// A turn is over at once, and GetThread never answers.
type instantAPI struct {
	spindlev1.UnimplementedThreadServiceServer
	spindlev1.UnimplementedModelServiceServer
	turns chan []*spindlev1.Event
}

func (instantAPI) ListModels(context.Context, *spindlev1.ListModelsRequest) (*spindlev1.ListModelsResponse, error) {
	return &spindlev1.ListModelsResponse{}, nil
}

func (instantAPI) CreateThread(context.Context, *spindlev1.CreateThreadRequest) (*spindlev1.CreateThreadResponse, error) {
	return &spindlev1.CreateThreadResponse{Thread: &spindlev1.Thread{Id: uuid.NewString()}}, nil
}

func (instantAPI) GetThread(ctx context.Context, _ *spindlev1.GetThreadRequest) (*spindlev1.Thread, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (a instantAPI) SubmitInput(_ context.Context, request *spindlev1.SubmitInputRequest) (*spindlev1.Routing, error) {
	turn := &spindlev1.Turn{Id: uuid.NewString(), Status: spindlev1.TurnStatus_TURN_STATUS_COMPLETED}
	question := &spindlev1.Item{Id: "question", Kind: &spindlev1.Item_UserMessage{UserMessage: &spindlev1.UserMessage{Parts: request.GetInput().GetParts()}}}
	answer := &spindlev1.Item{Id: "answer", Kind: &spindlev1.Item_AgentMessage{AgentMessage: &spindlev1.AgentMessage{Text: "Done."}}}
	a.turns <- []*spindlev1.Event{{Kind: &spindlev1.Event_TurnStarted{TurnStarted: turn}}, {Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: question}}}
	a.turns <- []*spindlev1.Event{
		{Kind: &spindlev1.Event_Delta{Delta: &spindlev1.Delta{ItemId: "answer", Kind: spindlev1.DeltaKind_DELTA_KIND_MESSAGE, Text: "Done."}}},
		{Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: answer}},
		{Kind: &spindlev1.Event_StepCompleted{StepCompleted: &spindlev1.StepCompleted{Usage: &spindlev1.Usage{}}}},
		{Kind: &spindlev1.Event_TurnEnded{TurnEnded: turn}},
	}
	return &spindlev1.Routing{TurnId: turn.GetId()}, nil
}

func (a instantAPI) FollowEvents(_ *spindlev1.FollowEventsRequest, stream grpc.ServerStreamingServer[spindlev1.FollowEventsResponse]) error {
	for {
		select {
		case events := <-a.turns:
			if err := stream.Send(&spindlev1.FollowEventsResponse{Events: events}); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return nil
		}
	}
}

type peer struct {
	testing.TB
	ctx    context.Context
	socket *websocket.Conn
}

func connect(tb testing.TB) peer {
	api, pipe, server := instantAPI{turns: make(chan []*spindlev1.Event, 2)}, bufconn.Listen(256<<10), grpc.NewServer(rpc.ServerTuning()...)
	spindlev1.RegisterThreadServiceServer(server, api)
	spindlev1.RegisterModelServiceServer(server, api)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(pipe) })
	conn, err := grpc.NewClient("passthrough:///api", append(rpc.ClientTuning(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }))...)
	if err != nil {
		tb.Fatal(err)
	}
	gateway := httptest.NewServer(codex.NewHandler(conn, slog.New(slog.DiscardHandler)))
	ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
	tb.Cleanup(func() {
		cancel()
		gateway.Close()
		conn.Close()
		server.Stop()
		serving.Wait()
	})
	socket, _, err := websocket.Dial(ctx, gateway.URL, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer key"}}}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = socket.CloseNow() })
	p := peer{tb, ctx, socket}
	p.send("initialize", "{}")
	p.await("result")
	return p
}

func (p peer) send(method, params string) {
	if err := p.socket.Write(p.ctx, websocket.MessageText, fmt.Appendf(nil, `{"id":1,"method":%q,"params":%s}`, method, params)); err != nil {
		p.Fatal(err)
	}
}

// await returns the next message that has some text in it.
func (p peer) await(text string) string {
	for {
		_, frame, err := p.socket.Read(p.ctx)
		if err != nil {
			p.Fatalf("waiting for %s: %v", text, err)
		}
		if strings.Contains(string(frame), text) {
			return string(frame)
		}
	}
}

func (p peer) startThread() gjson.Result {
	p.send("thread/start", "{}")
	return gjson.Parse(p.await(`"id":1,`))
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	captest.Cap(t)
	p := connect(t)
	for range 1025 {
		p.send("thread/read", `{"threadId":"stuck"}`)
	}
	if refusal := p.await("error"); gjson.Get(refusal, "error.code").Int() != -32001 {
		t.Error(refusal)
	}
}

func TestSubscriptionsAreBounded(t *testing.T) {
	captest.Cap(t)
	p := connect(t)
	var last gjson.Result
	for range 4096 {
		last = p.startThread().Get("result.thread.id")
	}
	if refusal := p.startThread(); !last.Exists() || !strings.Contains(refusal.Get("error.message").Str, "thread/unsubscribe") {
		t.Fatalf("the last thread is %q, and one more gives %s", last, refusal)
	}
	p.send("thread/unsubscribe", `{"threadId":`+last.Raw+`}`)
	p.await("unsubscribed")
	if again := p.startThread(); !again.Get("result").Exists() {
		t.Error(again)
	}
}

func TestAResponseComesBeforeItsEvents(t *testing.T) {
	p := connect(t)
	params := `{"input":[{"type":"text","text":"Go."}],"threadId":` + p.startThread().Get("result.thread.id").Raw + `}`
	p.await("thread/started")
	for range 200 {
		p.send("turn/start", params)
		if first := p.await(""); !gjson.Get(first, "result.turn").Exists() {
			t.Fatal(first)
		}
		p.await("turn/completed")
	}
}

// BenchmarkTurn includes the client's time, and the transport to the API.
func BenchmarkTurn(b *testing.B) {
	p := connect(b)
	params := `{"input":[{"type":"text","text":"Go."}],"approvalPolicy":null,"threadId":` + p.startThread().Get("result.thread.id").Raw + `}`
	b.ReportAllocs()
	for b.Loop() {
		p.send("turn/start", params)
		p.await("turn/completed")
	}
}

// BenchmarkIdleThread includes both ends of the thread's stream.
func BenchmarkIdleThread(b *testing.B) {
	const threads = 1000
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	for b.Loop() {
		p, before := connect(b), inUse()
		for range threads {
			p.startThread()
		}
		b.ReportMetric((inUse()-before)/threads, "B/thread")
	}
}
