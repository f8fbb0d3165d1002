package translate

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A turn is what is open in the running turn. Spindle logs an item only when it
// is complete, so the client is told of its start at the first sign of it.
type turn struct {
	ref           wire.TurnRef
	kind          spindlev1.TurnKind
	cwd           string
	contextWindow int64

	calls     map[string]*call
	begun     map[string]bool
	questions []*spindlev1.Question
	// recalled has the items that the client got as history, and whose events may yet come.
	recalled map[string]bool
	answer   wire.Item
	// steers has the inputs that wait to join the turn.
	steers   map[string]bool
	stopping bool
	// startingServers has the MCP servers that the client shows as starting.
	startingServers map[string]bool
	// lastWait is the last reason for which it waited for its share, which is not told at every step.
	lastWait string
}

func (n *Narrator) newTurn(running *spindlev1.Turn) *turn {
	return &turn{
		ref: wire.TurnRef{ThreadID: n.thread.GetId(), TurnID: running.GetId()}, kind: running.GetKind(), cwd: Cwd(n.thread),
		contextWindow: n.catalog.model(running.GetSettings().GetModel()).GetContextWindow(),
		calls:         map[string]*call{}, begun: map[string]bool{}, recalled: map[string]bool{}, steers: map[string]bool{},
		startingServers: map[string]bool{},
	}
}

func (t *turn) recall(item *spindlev1.Item) {
	t.recalled[item.GetId()] = true
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_ToolCall:
		c := newCall(item, t.ref.ThreadID, t.cwd)
		// The history shows a call as begun, but lacks a patch's changes until it is applied.
		t.calls[item.GetId()], t.begun[item.GetId()] = c, c.form != formPatch && c.show(nil) != nil
	case *spindlev1.Item_ToolResult:
		delete(t.calls, kind.ToolResult.GetCallId())
	case *spindlev1.Item_AgentMessage:
		t.answer = message(t.ref.ThreadID, item)
	}
}

func (t *turn) begin(out Listener, id string, item wire.Item, at *timestamppb.Timestamp) {
	if item != nil && !t.begun[id] {
		t.begun[id] = true
		out.Notify("item/started", wire.ItemStarted{TurnRef: t.ref, Item: item, StartedAtMS: millis(at)})
	}
}

func (t *turn) beginCall(out Listener, c *call) {
	if !t.begun[c.item.GetId()] {
		t.begin(out, c.item.GetId(), c.show(nil), c.item.GetEndTime())
	}
}

func (t *turn) finish(out Listener, id string, item wire.Item, at *timestamppb.Timestamp) {
	if item != nil {
		delete(t.begun, id)
		out.Notify("item/completed", wire.ItemCompleted{TurnRef: t.ref, Item: item, CompletedAtMS: millis(at)})
	}
}

func (t *turn) completed(out Listener, item *spindlev1.Item) {
	id := item.GetId()
	if t.recalled[id] || t.missed(item.GetUserMessage()) {
		return
	}
	told := message(t.ref.ThreadID, item)
	switch item.GetKind().(type) {
	case *spindlev1.Item_ToolCall:
		c := newCall(item, t.ref.ThreadID, t.cwd)
		t.calls[id] = c
		if c.form != formPatch { // Only its question or its result has the changes.
			t.beginCall(out, c)
		}
	case *spindlev1.Item_ToolResult:
		t.result(out, item)
	case *spindlev1.Item_AgentMessage:
		t.answer = told
		t.begin(out, id, agentMessage(id, nil), item.GetStartTime())
	case *spindlev1.Item_Reasoning:
		t.begin(out, id, reasoning(id, nil), item.GetStartTime())
	default:
		t.begin(out, id, told, item.GetStartTime())
	}
	t.finish(out, id, told, item.GetEndTime())
}

// missed recognises a steer that an interruption kept from the model. Spindle
// logs it for the next turn, but a client starts that turn only if it is not told.
func (t *turn) missed(message *spindlev1.UserMessage) bool {
	defer delete(t.steers, message.GetInputId())
	return t.stopping && t.steers[message.GetInputId()]
}

func (t *turn) result(out Listener, item *spindlev1.Item) {
	result := item.GetToolResult()
	if plan := result.GetPlan(); plan != nil {
		t.plan(out, plan)
	}
	if c := t.calls[result.GetCallId()]; c != nil {
		delete(t.calls, result.GetCallId())
		c.learnResult(result)
		t.beginCall(out, c)
		t.finish(out, result.GetCallId(), c.show(item), item.GetEndTime())
	}
}

func (t *turn) plan(out Listener, plan *spindlev1.Plan) {
	told := wire.PlanUpdated{TurnRef: t.ref, Explanation: plan.GetExplanation()}
	for _, step := range plan.GetSteps() {
		told.Plan = append(told.Plan, wire.PlanStep{Step: step.GetStep(), Status: strings.Replace(step.GetStatus(), "in_progress", wire.StatusInProgress, 1)})
	}
	out.Notify("turn/plan/updated", told)
}

// deltas tells the leading deltas that continue one text as one, and returns how many they are.
func (t *turn) deltas(out Listener, events []*spindlev1.Event) (count int) {
	first := events[0].GetDelta()
	var text strings.Builder
	for _, event := range events {
		delta := event.GetDelta()
		if delta == nil || delta.GetItemId() != first.GetItemId() || delta.GetKind() != first.GetKind() {
			break
		}
		text.WriteString(delta.GetText())
		count++
	}
	if first.GetKind() == spindlev1.DeltaKind_DELTA_KIND_COMMAND_OUTPUT {
		t.output(out, first.GetItemId(), text.String())
	} else if !t.recalled[first.GetItemId()] && t.kind != spindlev1.TurnKind_TURN_KIND_COMPACTION {
		t.words(out, events[0], text.String())
	}
	return count
}

func (t *turn) output(out Listener, callID, text string) {
	if c := t.calls[callID]; c != nil && c.form == formCommand {
		t.beginCall(out, c)
		out.Notify("item/commandExecution/outputDelta", wire.Delta{ItemRef: t.itemRef(callID), Delta: text})
	}
}

func (t *turn) words(out Listener, first *spindlev1.Event, text string) {
	id := first.GetDelta().GetItemId()
	told := wire.Delta{ItemRef: t.itemRef(id), Delta: text}
	switch first.GetDelta().GetKind() {
	case spindlev1.DeltaKind_DELTA_KIND_MESSAGE:
		t.begin(out, id, agentMessage(id, nil), first.GetTime())
		out.Notify("item/agentMessage/delta", told)
	case spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY:
		t.begin(out, id, reasoning(id, nil), first.GetTime())
		told.SummaryIndex = new(0)
		out.Notify("item/reasoning/summaryTextDelta", told)
	case spindlev1.DeltaKind_DELTA_KIND_REASONING:
		t.begin(out, id, reasoning(id, nil), first.GetTime())
		told.ContentIndex = new(0)
		out.Notify("item/reasoning/textDelta", told)
	}
}

func (t *turn) itemRef(id string) wire.ItemRef { return wire.ItemRef{TurnRef: t.ref, ItemID: id} }

// retried leaves the failed attempt's items unfinished, as Codex does.
func (t *turn) retried(out Listener, retry *spindlev1.StepRetried) {
	failure := turnError(retry.GetError())
	failure.Message, failure.AdditionalDetails = fmt.Sprintf("Trying the model again (attempt %d)", retry.GetAttempt()+1), failure.Message
	out.Notify("error", wire.Failure{TurnRef: t.ref, Error: failure, WillRetry: true})
}

func (t *turn) reviewMode(out Listener, kind, text string, at *timestamppb.Timestamp) {
	item := wire.ReviewMode{ItemHead: wire.ItemHead{Type: kind, ID: t.ref.TurnID + "-" + kind}, Review: text}
	t.begin(out, item.ID, item, at)
	t.finish(out, item.ID, item, at)
}
