package api_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	completed   = spindlev1.TurnStatus_TURN_STATUS_COMPLETED
	failed      = spindlev1.TurnStatus_TURN_STATUS_FAILED
	interrupted = spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED
)

type (
	reply = scripted.Reply
	args  = map[string]any
)

var done = reply{scripted.Text("done")}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%.2000s", want, got)
		}
	}
}

func wantCode(t testing.TB, err error, code codes.Code, mentions ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("error = %v, want %v", err, code)
		return
	}
	contains(t, status.Convert(err).Message(), mentions...)
}

func second[T any](_ T, err error) error { return err }

// eventually polls for what gives no signal.
func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func awaitFile(t testing.TB, dir, name string) {
	t.Helper()
	eventually(t, name, func() bool { return second(os.Stat(filepath.Join(dir, name))) == nil })
}

func readFile(t testing.TB, dir, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(dir, name)))(t))
}

func say(text string) *spindlev1.Input { return &spindlev1.Input{Text: text} }

func bound(dir string) []*spindlev1.EnvironmentChoice {
	return []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: &spindlev1.EnvironmentSpec{
		Source: &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: dir}},
	}}}}
}

// A chat is a caller's handle on one thread.
type chat struct {
	caller
	id string
}

func (c caller) create(request *spindlev1.CreateThreadRequest) chat {
	c.tb.Helper()
	return chat{c, must(c.threads.CreateThread(c.tb.Context(), request))(c.tb).GetThread().GetId()}
}

func (c caller) newThread() chat { return c.create(&spindlev1.CreateThreadRequest{}) }

func (c caller) threadIn(dir string) chat {
	return c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir)})
}

func (c chat) submit(input *spindlev1.Input, ifBusy spindlev1.IfBusy) *spindlev1.Routing {
	c.tb.Helper()
	return must(c.threads.SubmitInput(c.tb.Context(), &spindlev1.SubmitInputRequest{ThreadId: c.id, Input: input, IfBusy: ifBusy}))(c.tb)
}

// send submits text, and returns the id of the turn that has it.
func (c chat) send(text string) string {
	c.tb.Helper()
	return c.submit(say(text), 0).GetTurnId()
}

func (c chat) await(turnID string, want spindlev1.TurnStatus) *spindlev1.Turn {
	c.tb.Helper()
	turn := must(c.threads.GetTurn(c.tb.Context(), &spindlev1.GetTurnRequest{ThreadId: c.id, TurnId: turnID, Wait: durationpb.New(patience)}))(c.tb)
	if turn.GetStatus() != want {
		c.tb.Fatalf("turn = %v, want %v", turn, want)
	}
	p := turn.GetProfile()
	equal(c.tb, "the sum of the buckets", p.GetBeforeFirstSamplingMs()+p.GetSamplingMs()+p.GetCompactionMs()+
		p.GetBetweenSamplingOverheadMs()+p.GetToolBlockingMs()+p.GetAfterLastSamplingMs(), p.GetDurationMs())
	return turn
}

// ask runs a turn that must complete.
func (c chat) ask(text string) *spindlev1.Turn {
	c.tb.Helper()
	return c.await(c.send(text), completed)
}

func (c chat) interrupt(turnID string) string {
	c.tb.Helper()
	return must(c.threads.InterruptTurn(c.tb.Context(), &spindlev1.InterruptTurnRequest{ThreadId: c.id, TurnId: turnID}))(c.tb).GetTurnId()
}

func (c chat) get() *spindlev1.Thread {
	c.tb.Helper()
	return must(c.threads.GetThread(c.tb.Context(), &spindlev1.GetThreadRequest{ThreadId: c.id}))(c.tb)
}

func (c chat) items() (items []*spindlev1.Item) {
	c.tb.Helper()
	for request := (&spindlev1.ListItemsRequest{ThreadId: c.id, PageSize: 1000}); ; {
		page := must(c.threads.ListItems(c.tb.Context(), request))(c.tb)
		items, request.PageToken = append(items, page.GetItems()...), page.GetNextPageToken()
		if request.GetPageToken() == "" {
			return items
		}
	}
}

func (c chat) results() (results []*spindlev1.ToolResult) {
	c.tb.Helper()
	for _, item := range c.items() {
		if result := item.GetToolResult(); result != nil {
			results = append(results, result)
		}
	}
	return results
}

func (c chat) userTexts() (texts []string) {
	c.tb.Helper()
	for _, item := range c.items() {
		if message := item.GetUserMessage(); message != nil {
			texts = append(texts, message.GetParts()[0].GetText())
		}
	}
	return texts
}

// follow returns the events after a cursor, up to the one that `last` accepts or, if that is nil, until the thread is idle.
func (c chat) follow(after int64, last func(*spindlev1.Event) bool) (events []*spindlev1.Event) {
	c.tb.Helper()
	ctx, cancel := context.WithTimeout(c.tb.Context(), patience)
	defer cancel()
	stream := must(c.threads.FollowEvents(ctx, &spindlev1.FollowEventsRequest{ThreadId: c.id, After: after, UntilIdle: last == nil}))(c.tb)
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return events
		}
		check(c.tb, err)
		for _, event := range response.GetEvents() {
			if events = append(events, event); last != nil && last(event) {
				return events
			}
		}
	}
}

func (c caller) fact(turnID string) (fact *spindlev1.TurnFact) {
	c.tb.Helper()
	eventually(c.tb, "the turn's fact", func() bool {
		fact, _ = c.facts.GetFact(c.tb.Context(), &spindlev1.GetFactRequest{TurnId: turnID})
		return fact != nil
	})
	return fact
}

func kindOf(event *spindlev1.Event) string {
	message := event.ProtoReflect()
	if item := event.GetItemCompleted(); item != nil {
		message = item.ProtoReflect()
	}
	return string(message.WhichOneof(message.Descriptor().Oneofs().ByName("kind")).Name())
}

// stored returns the kinds of the stored events, and fails unless they are numbered from after+1 with no gap.
func stored(t testing.TB, after int64, events []*spindlev1.Event) (kinds []string) {
	t.Helper()
	for _, event := range events {
		if event.GetSeq() != 0 {
			kinds = append(kinds, kindOf(event))
			if want := after + int64(len(kinds)); event.GetSeq() != want {
				t.Fatalf("got event %d, want %d", event.GetSeq(), want)
			}
		}
	}
	return kinds
}

// steps gives each turn these replies in order, and then "done".
func steps(replies ...reply) func(*scripted.Request) reply {
	return func(r *scripted.Request) reply {
		if r.Step() < len(replies) {
			return replies[r.Step()]
		}
		return done
	}
}

// obey runs the user's message as a command, and answers with the result.
func obey(r *scripted.Request) reply {
	if r.Step() == 0 {
		return reply{scripted.Call("exec_command", args{"cmd": r.UserText(), "yield_time_ms": 30000})}
	}
	return reply{scripted.Text(r.LastOutput())}
}

// gate returns a channel for a reply to hold at, and the function that opens it.
func gate() (<-chan struct{}, func()) {
	opened := make(chan struct{})
	return opened, func() { close(opened) }
}
