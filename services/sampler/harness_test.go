package sampler_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler"
)

const testKey = "sk-test-0123456789"

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line overrides it.
	goleak.VerifyTestMain(m)
}

// A harness is a running sampler. Its provider is called "p".
type harness struct {
	samplerv1.SamplerServiceClient

	tb testing.TB
	// connections counts those that the model has accepted.
	connections *atomic.Int32
}

func listen(tb testing.TB) net.Listener {
	tb.Helper()
	listener, err := rpc.Listen(tb.Context(), "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	return listener
}

func startWith(tb testing.TB, providers map[string]config.Provider) *harness {
	tb.Helper()
	listener, mesh := listen(tb), rpc.Mesh{Token: "token"}
	variables := map[string]string{"KEY": testKey + "\n", "TEAM": "blue"}
	stopped := make(chan error)
	go func() {
		stopped <- sampler.Run(tb.Context(), sampler.Config{
			Listener: listener, Mesh: mesh, Providers: providers, Logger: slog.New(slog.DiscardHandler),
			Getenv: func(name string) string { return variables[name] },
		})
	}()
	conn, err := mesh.Dial(listener.Addr().String())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := errors.Join(conn.Close(), <-stopped); err != nil {
			tb.Error(err)
		}
	})
	return &harness{SamplerServiceClient: samplerv1.NewSamplerServiceClient(conn), tb: tb}
}

// start also gives the same model a second provider, "other".
func start(tb testing.TB, model http.Handler, adjust ...func(*config.Provider)) *harness {
	tb.Helper()
	return startIn(tb, scripted.Responses, model, adjust...)
}

func startIn(tb testing.TB, format scripted.Format, model http.Handler, adjust ...func(*config.Provider)) *harness {
	tb.Helper()
	server, connections := httptest.NewUnstartedServer(model), new(atomic.Int32)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	tb.Cleanup(server.Close)
	provider := format.Provider(server.URL)
	provider.EnvKey = "KEY"
	for _, change := range adjust {
		change(&provider)
	}
	h := startWith(tb, map[string]config.Provider{"p": provider, "other": provider})
	h.connections = connections
	return h
}

func inEveryFormat(t *testing.T, test func(*testing.T, scripted.Format)) {
	t.Parallel()
	for _, format := range scripted.Formats {
		t.Run(string(format), func(t *testing.T) { test(t, format) })
	}
}

func always(parts ...scripted.Part) *scripted.Server {
	return &scripted.Server{Respond: func(*scripted.Request) scripted.Reply { return parts }}
}

func recorded(server *scripted.Server) (*scripted.Server, *scripted.Recorder) {
	server.Recorder = &scripted.Recorder{}
	return server, server.Recorder
}

func (h *harness) header(provider, name string, tools ...*samplerv1.Tool) *samplerv1.Header {
	h.tb.Helper()
	model, err := h.GetModel(h.tb.Context(), &samplerv1.GetModelRequest{Provider: provider, Model: name})
	if err != nil {
		h.tb.Fatal(err)
	}
	setup := &samplerv1.Header_Setup{Setup: &samplerv1.Setup{Model: model, Tools: tools}}
	return &samplerv1.Header{TenantId: "tenant", ThreadId: "thread", CacheKey: "cache", PromptHash: []byte("0"), Prefix: setup}
}

// extending names the prompts of the harness's thread by number.
func extending(prefix, prompt int) *samplerv1.Header {
	return &samplerv1.Header{
		TenantId: "tenant", ThreadId: "thread", CacheKey: "cache",
		Prefix: &samplerv1.Header_PrefixHash{PrefixHash: fmt.Append(nil, prefix)}, PromptHash: fmt.Append(nil, prompt),
	}
}

type stream = samplerv1.SamplerService_SampleClient

// open sends each item in a request of its own.
func (h *harness) open(ctx context.Context, header *samplerv1.Header, items ...*samplerv1.Item) stream {
	h.tb.Helper()
	s, err := h.Sample(ctx)
	for i := 0; err == nil && i < max(1, len(items)); i++ {
		err, header = s.Send(&samplerv1.SampleRequest{Header: header, Items: items[i:min(i+1, len(items))]}), nil
	}
	if err != nil && !errors.Is(err, io.EOF) {
		h.tb.Fatal(err)
	}
	if err := s.CloseSend(); err != nil {
		h.tb.Fatal(err)
	}
	return s
}

// A result is all that one call of Sample gave.
type result struct {
	messages int
	events   []*samplerv1.SampleEvent
}

func (h *harness) finish(s stream) (r result) {
	h.tb.Helper()
	for {
		response, err := s.Recv()
		if errors.Is(err, io.EOF) {
			return r
		} else if err != nil {
			h.tb.Fatal(err)
		}
		r.messages, r.events = r.messages+1, append(r.events, response.GetEvents()...)
	}
}

func (h *harness) sample(header *samplerv1.Header, items ...*samplerv1.Item) result {
	h.tb.Helper()
	return h.finish(h.open(h.tb.Context(), header, items...))
}

func (h *harness) ask() result {
	h.tb.Helper()
	return h.sample(h.header("p", "gpt-5.5"), user(words("hi")))
}

func (r result) last() *samplerv1.SampleEvent { return r.events[len(r.events)-1] }

func (r result) items() (items []*samplerv1.Item) {
	for _, event := range r.events {
		if done := event.GetItemDone(); done != nil {
			items = append(items, done.GetItem())
		}
	}
	return items
}

func (r result) deltas(kind spindlev1.DeltaKind) string {
	var text strings.Builder
	for _, event := range r.events {
		if event.GetDelta().GetKind() == kind {
			text.WriteString(event.GetDelta().GetText())
		}
	}
	return text.String()
}

// String gives the whole items and the outcome.
func (r result) String() string {
	var lines []string
	for _, item := range r.items() {
		switch call := item.GetToolCall(); {
		case call != nil:
			lines = append(lines, fmt.Sprintf("call %s %s %s", call.GetCallId(), call.GetName(), call.GetArguments()))
		case item.GetCompaction() != nil:
			lines = append(lines, "compaction")
		case item.GetReasoning() != nil:
			lines = append(lines, "think "+strings.Join(slices.Concat(item.GetReasoning().GetSummary(), item.GetReasoning().GetContent()), "+"))
		default:
			lines = append(lines, "say "+item.GetMessage().GetContent()[0].GetText())
		}
	}
	switch last := r.last(); {
	case last.GetCompleted() != nil:
		lines = append(lines, "completed")
	case last.GetPrefixMissing() != nil:
		lines = append(lines, "prefix missing")
	default:
		lines = append(lines, strings.TrimPrefix(last.GetFailed().GetError().GetCode().String(), "ERROR_CODE_"))
	}
	return strings.Join(lines, "; ")
}

func words(text string) *samplerv1.Content {
	return &samplerv1.Content{Kind: &samplerv1.Content_Text{Text: text}}
}

func user(content ...*samplerv1.Content) *samplerv1.Item {
	return &samplerv1.Item{Kind: &samplerv1.Item_Message{Message: &samplerv1.Message{Role: spindlev1.Role_ROLE_USER, Content: content}}}
}

func saying(role spindlev1.Role, text string) *samplerv1.Item {
	item := user(words(text))
	item.GetMessage().Role = role
	return item
}

func calling(id, arguments string, freeform bool) *samplerv1.Item {
	return &samplerv1.Item{Kind: &samplerv1.Item_ToolCall{ToolCall: &samplerv1.ToolCall{CallId: id, Name: "t", Arguments: arguments, Freeform: freeform}}}
}

func function(name string) *samplerv1.Tool {
	return &samplerv1.Tool{Name: name, Description: "Does it.", Input: &samplerv1.Tool_Parameters{Parameters: []byte(`{"type":"object"}`)}}
}

func lastOf(recorder *scripted.Recorder) *scripted.Request {
	requests := recorder.Requests()
	return requests[len(requests)-1]
}

// history gives a request's input in one line.
func history(r *scripted.Request) string {
	var lines []string
	for _, item := range r.Input() {
		fields := []string{cmp.Or(item.Role, item.Type), item.CallID, item.Text, item.Arguments, strings.Repeat("🖼", len(item.Images))}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(fields, " ")), " "))
	}
	return strings.Join(lines, "; ")
}

func answer(call *samplerv1.Item, content ...*samplerv1.Content) *samplerv1.Item {
	output := &samplerv1.ToolOutput{CallId: call.GetToolCall().GetCallId(), Freeform: call.GetToolCall().GetFreeform(), Content: content}
	return &samplerv1.Item{Kind: &samplerv1.Item_ToolOutput{ToolOutput: output}}
}
