package thread_test

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func newLog() *thread.Log {
	log := thread.NewLog(thread.Key{}, time.Now)
	log.Create(&spindlev1.Thread{})
	return log
}

func say(text string) *spindlev1.Input {
	return &spindlev1.Input{Parts: []*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: text}}}}
}

// A life drives a log as callers, an unruly model and crashes would.
type life struct {
	log      *thread.Log
	stored   [][]byte
	facts    map[string]int
	accepted []string // Inputs of turns that started, or steers.
	turns    []string
	last     prompt.Prompt
	snapshot []byte
}

func (l *life) running(t *rapid.T) {
	if l.log.Turn == nil {
		t.Skip("no turn")
	}
}

func (l *life) submit(t *rapid.T) {
	routing, err := l.log.Submit(thread.Submission{Input: say("input"), IfBusy: spindlev1.IfBusy(rapid.Int32Range(0, 3).Draw(t, "if busy"))})
	if err != nil {
		t.Fatal(err)
	}
	if route := routing.GetRoute(); route == spindlev1.Route_ROUTE_STARTED || route == spindlev1.Route_ROUTE_QUEUED {
		l.turns = append(l.turns, routing.GetTurnId())
	}
	if routing.GetInputId() != "" {
		l.accepted = append(l.accepted, routing.GetInputId())
	}
}

func (l *life) step(t *rapid.T) {
	l.running(t)
	l.answerCalls()
	l.log.Deliver(l.log.Turn.Pending...)
	l.log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepStarted{StepStarted: &spindlev1.StepStarted{}}})
	next := l.log.Prompt()
	checkAcceptable(t, next)
	for cut, ok := next.NextCut(0); ok; cut, ok = next.NextCut(cut) {
		checkAcceptable(t, next.Without(cut).ForSummary(""))
	}
	if next.Revision == l.last.Revision && !samePrompt(l.last.Items, next.Items[:min(len(l.last.Items), len(next.Items))]) {
		t.Fatal("the prompt does not extend the last")
	}
	l.last = next
	for range rapid.IntRange(0, 4).Draw(t, "items") {
		l.log.AddItem(modelItem(t))
	}
}

func modelItem(t *rapid.T) *spindlev1.Item {
	oneOf := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "text") }
	switch oneOf("reasoning", "message", "call") {
	case "reasoning":
		return &spindlev1.Item{Kind: &spindlev1.Item_Reasoning{Reasoning: &spindlev1.Reasoning{Summary: []string{"hm"}}}}
	case "message":
		return &spindlev1.Item{Kind: &spindlev1.Item_AgentMessage{AgentMessage: &spindlev1.AgentMessage{Text: oneOf("", " \n", "text")}}}
	default:
		return &spindlev1.Item{Kind: &spindlev1.Item_ToolCall{ToolCall: &spindlev1.ToolCall{
			ProviderCallId: oneOf("", "a", "b", "unnamed", "no good", strings.Repeat("x", 65)),
			Name:           oneOf("", "tool", "a.b", strings.Repeat("é", 70)), Arguments: oneOf("", "{}", "[]", `{"cut`),
		}}}
	}
}

func (l *life) answerCalls() {
	for _, call := range slices.Clone(l.log.Turn.OpenCalls) {
		l.log.AddResult(&spindlev1.Item{Kind: &spindlev1.Item_ToolResult{ToolResult: &spindlev1.ToolResult{CallId: call.GetId()}}})
	}
}

func (l *life) end() {
	l.answerCalls()
	record := proto.CloneOf(l.log.Turn.Record)
	record.EndTime, record.Profile = timestamppb.Now(), &spindlev1.Profile{}
	l.log.End(record, nil)
}

func (l *life) rewrite(t *rapid.T) {
	l.step(t)
	l.answerCalls()
	if rapid.Bool().Draw(t, "compact") {
		l.log.AddItem(&spindlev1.Item{Kind: &spindlev1.Item_Compaction{Compaction: &spindlev1.Compaction{Summary: "notes", KeptUserBytes: rapid.Int64Range(0, 60).Draw(t, "kept")}}})
		l.log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepCompleted{StepCompleted: &spindlev1.StepCompleted{Usage: &spindlev1.Usage{TotalTokens: 1}}}})
		l.snapshot, _ = proto.Marshal(l.log.Snapshot())
	} else {
		l.log.Add(&spindlev1.Event{Kind: &spindlev1.Event_HistoryRepaired{HistoryRepaired: &spindlev1.HistoryRepaired{Repair: spindlev1.Repair_REPAIR_DROP_OPAQUE}}})
	}
}

func (l *life) commit(t *rapid.T) {
	batch, _ := l.log.Take()
	for _, event := range batch.Events {
		payload, err := proto.Marshal(event)
		if l.stored = append(l.stored, payload); err != nil || event.GetSeq() != int64(len(l.stored)) {
			t.Fatalf("event %d has seq %d (%v)", len(l.stored), event.GetSeq(), err)
		}
	}
	for _, fact := range batch.Facts {
		l.facts[fact.GetTurnId()]++
	}
}

func (l *life) events(t *rapid.T) (events []*spindlev1.Event) {
	for _, payload := range l.stored {
		events = append(events, &spindlev1.Event{})
		if err := proto.Unmarshal(payload, events[len(events)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return events
}

func (l *life) recover(t *rapid.T) {
	recovered := thread.NewLog(thread.Key{}, time.Now)
	for _, event := range l.events(t) {
		recovered.Apply(event)
	}
	if !proto.Equal(recovered.Summary(), l.log.Summary()) || !samePrompt(recovered.Prompt().Items, l.log.Prompt().Items) ||
		recovered.Turn.ID() != l.log.Turn.ID() || len(recovered.Queue) != len(l.log.Queue) || l.log.Turn != nil && recovered.Turn.Need() != l.log.Turn.Need() {
		t.Fatal("the log folds into another state than the live one")
	}
	l.checkSnapshot(t, recovered)
	l.log = recovered
}

// checkSnapshot compares every field, so that one that is added to the state and not to its snapshot is noticed.
func (l *life) checkSnapshot(t *rapid.T, whole *thread.Log) {
	snapshot, resumed := &storedv1.Snapshot{}, thread.NewLog(thread.Key{}, time.Now)
	if err := proto.Unmarshal(l.snapshot, snapshot); err != nil || l.snapshot == nil {
		return
	}
	resumed.Restore(snapshot)
	for _, event := range l.events(t)[resumed.LastSeq():] {
		resumed.Apply(event)
	}
	everything := cmp.Exporter(func(reflect.Type) bool { return true })
	// These two are read only while a wait lasts, and no snapshot is taken then.
	pastWaits := cmpopts.IgnoreFields(thread.Turn{}, "waitingSince", "queuedSince")
	if diff := cmp.Diff(whole.State, resumed.State, protocmp.Transform(), everything, pastWaits, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("from the start and from the snapshot, the states differ:\n%s", diff)
	}
}

// consult has a call ask, wait, be allowed for good, and run.
func (l *life) consult(t *rapid.T) {
	l.running(t)
	if len(l.log.Turn.OpenCalls) == 0 {
		t.Skip("no call")
	}
	callID := l.log.Turn.OpenCalls[0].GetId()
	question := &spindlev1.Question{Grant: &spindlev1.Permissions{AllowedHosts: []string{"host"}}, Kind: &spindlev1.Question_Permissions{Permissions: &spindlev1.PermissionsRequest{}}}
	if rapid.Bool().Draw(t, "command") {
		question.Kind = &spindlev1.Question_Command{Command: &spindlev1.CommandApproval{Command: callID}}
	}
	l.log.Ask(callID, question)
	_ = l.log.Answer(question.GetId(), &spindlev1.Answer{Decision: spindlev1.Decision(rapid.Int32Range(1, 2).Draw(t, "decision"))}) // It may have had one.
	l.log.AwaitExecutor("full")
	l.log.AwaitExecutor("")
	l.log.WarnOnce("careful")
	l.log.Dispatch(callID, question.GetId(), thread.Address{EnvironmentID: "e", Generation: 1, Incarnation: "i"})
}

func TestAnyLifeGivesAcceptablePromptsAndLosesNoInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &life{log: newLog(), facts: map[string]int{}}
		t.Repeat(map[string]func(*rapid.T){
			"submit": l.submit, "step": l.step, "rewrite": l.rewrite, "consult": l.consult, "recover": l.recover, "": l.commit,
			"stop": func(*rapid.T) { l.log.Stop("", thread.ReasonInterrupted) },
			"end":  func(t *rapid.T) { l.running(t); l.end() },
		})
		for l.log.Turn != nil {
			l.end()
		}
		l.commit(t)
		var delivered []string
		for _, event := range l.events(t) {
			if message := event.GetItemCompleted().GetUserMessage(); message != nil {
				delivered = append(delivered, message.GetInputId())
			}
		}
		if slices.Sort(delivered); !slices.Equal(delivered, l.accepted) {
			t.Fatalf("accepted %v, delivered %v", l.accepted, delivered)
		}
		if len(l.facts) != len(l.turns) || slices.ContainsFunc(l.turns, func(id string) bool { return l.facts[id] != 1 }) {
			t.Fatalf("turns %v have facts %v", l.turns, l.facts)
		}
	})
}

func samePrompt(a, b []*samplerv1.Item) bool {
	return slices.EqualFunc(a, b, func(a, b *samplerv1.Item) bool { return proto.Equal(a, b) })
}

var legal = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// checkAcceptable applies the rules by which providers refuse a request.
func checkAcceptable(t *rapid.T, p prompt.Prompt) {
	answered, reasoning := map[string]bool{}, false
	for _, item := range p.Items {
		call, output := item.GetToolCall(), item.GetToolOutput()
		if reasoning && call == nil && item.GetReasoning() == nil && item.GetMessage().GetRole() != spindlev1.Role_ROLE_ASSISTANT {
			t.Fatalf("reasoning is followed by %v", item)
		}
		reasoning = item.GetReasoning() != nil
		done, known := answered[call.GetCallId()+output.GetCallId()]
		switch {
		case call != nil && (known || !legal.MatchString(call.GetCallId()) || !legal.MatchString(call.GetName()) || json.Unmarshal([]byte(call.GetArguments()), &struct{}{}) != nil):
			t.Fatalf("bad call %v", call)
		case output != nil && (!known || done):
			t.Fatalf("output %v has no open call", output)
		case call != nil || output != nil:
			answered[call.GetCallId()+output.GetCallId()] = output != nil
		}
		if call == nil && !reasoning && strings.TrimSpace(prompt.Content(item)[0].GetText()) == "" {
			t.Fatalf("blank %v", item)
		}
	}
	for id, done := range answered {
		if !done {
			t.Fatalf("call %s has no output", id)
		}
	}
	if reasoning {
		t.Fatal("the prompt ends in reasoning")
	}
}

func TestWaitingInputIsBounded(t *testing.T) {
	captest.Cap(t)
	log := newLog()
	for i := range thread.MaxWaitingInputs {
		if _, err := log.Submit(thread.Submission{Input: say("x"), IfBusy: spindlev1.IfBusy(1 + i%2)}); err != nil {
			t.Fatal(err)
		}
	}
	before := log.LastSeq()
	if _, err := log.Submit(thread.Submission{Input: say("x")}); !fault.Is(err, fault.KindLimit) || log.LastSeq() != before {
		t.Errorf("one input too many gave %v, and %d events", err, log.LastSeq()-before)
	}
}

func TestInputForAStoppingTurnGetsATurnOfItsOwn(t *testing.T) {
	log := newLog()
	first, _ := log.Submit(thread.Submission{Input: say("one")})
	log.Stop("", thread.ReasonInterrupted)
	second, _ := log.Submit(thread.Submission{Input: say("two")})
	if second.GetRoute() != spindlev1.Route_ROUTE_QUEUED || second.GetTurnId() == first.GetTurnId() {
		t.Errorf("routing = %v", second)
	}
}
