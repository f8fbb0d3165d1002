package thread

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// FeedbackKind marks the context message that hands an answer back to the model.
const FeedbackKind = "answer_feedback"

const (
	// Tool names come from the model, so a fact bounds their number and length.
	maxToolsInFact   = 256
	maxToolNameBytes = 128
)

// A Turn is the state of a turn that has not ended.
type Turn struct {
	// Record is the turn as it was queued or started.
	Record *spindlev1.Turn
	// StartSeq is the event that started it.
	StartSeq     int64
	OutputSchema *structpb.Struct
	// ThreadSettings are its thread's when it started, and Overrides its input's.
	ThreadSettings, Overrides *spindlev1.Settings
	// Agent is its thread's when it started.
	Agent *spindlev1.AgentCopy
	// Pending holds accepted inputs that are not in the history yet.
	Pending []*spindlev1.InputAccepted
	// OpenCalls holds the tool calls that have no result yet, in call order.
	OpenCalls []*spindlev1.Item
	// Metadata is the caller's own, for the provider.
	Metadata map[string]string
	// MetadataBlob is all that went to the provider beside the newest step's prompt.
	MetadataBlob string
	// Origin is the work that it is a part of.
	Origin Origin
	// Asked holds the turn's questions, in order.
	Asked []*spindlev1.Question
	// Answers holds the answers to the turn's questions, by question id.
	Answers map[string]*spindlev1.Answer
	// Waited is how long questions have held the turn up.
	Waited time.Duration
	// Queued is how long it has waited for executors.
	Queued time.Duration
	// Deferred is how long it has waited for its share.
	Deferred time.Duration
	// Slept is how long its calls have spent in waits, other than for processes.
	Slept time.Duration
	// ForGoal is whether its thread's goal has been active during it, and so pays for it.
	ForGoal bool
	// Parked is whether it has been put down until a question is answered or a wait ends.
	Parked bool
	// StepGrants is what had been granted when the newest step began. Its calls have that and no more.
	StepGrants Grants
	Steps      int32
	// UsedExecutor is whether any call was addressed to an executor.
	UsedExecutor bool
	// Answer is the last agent message, unless the model has been told something since.
	Answer string
	// Rejections counts the answers that were handed back.
	Rejections int
	Checks     Checks
	// UntoldHookContext is what hooks have said between steps, and the model has yet to hear.
	UntoldHookContext []string
	Usage             *spindlev1.Usage
	Spending          Spending
	// Reviews holds Guardian's newest, in the order in which they last changed.
	Reviews []*spindlev1.ApprovalReview
	// StopReason is set once the turn has been asked to stop.
	StopReason string
	// Timing is where the turn's clock last stood in the log.
	Timing Timing
	// Losses counts the owners that have lost the turn, without suspending it, since a step last completed.
	Losses int

	// unseen is whether the history holds something that the model has not been asked about.
	unseen bool
	// sampling is whether the newest step's response is incomplete.
	sampling        bool
	wantsCompaction bool
	grants          Grants
	waitingSince    time.Time
	queuedSince     time.Time
	deferredSince   time.Time
	asleepSince     time.Time
	waits           map[string]*Wake
	dispatches      []*spindlev1.CallDispatched
	tools           []*toolUsage
	hookRuns        []*spindlev1.HookRun
	chargedErrands  []string
}

// An Origin says which turn delegated one. Each id is written once.
type Origin struct {
	ParentTurnID, ParentThreadID string
	rootTurnID                   string
	// rootAmbiguous is whether inputs have named different roots.
	rootAmbiguous bool
}

// RootTurnID returns the turn at the top of the chain, unless there is none, or more than one.
func (o Origin) RootTurnID() string {
	if o.rootAmbiguous {
		return ""
	}
	return o.rootTurnID
}

func (o *Origin) note(input *spindlev1.Input) {
	root := strings.TrimSpace(input.GetRootTurnId())
	o.ParentTurnID = cmp.Or(o.ParentTurnID, strings.TrimSpace(input.GetParentTurnId()))
	o.ParentThreadID = cmp.Or(o.ParentThreadID, strings.TrimSpace(input.GetParentThreadId()))
	o.rootTurnID = cmp.Or(o.rootTurnID, root)
	o.rootAmbiguous = o.rootAmbiguous || root != "" && root != o.rootTurnID
}

// A Timing is a turn's profile at one moment.
type Timing struct {
	Profile *spindlev1.Profile // Nil before the first step.
	Time    time.Time
	// Suspended is whether its owner put it down at that moment, and Parked whether that was for a question or a wait.
	Suspended, Parked bool
	// BeforeRequest is whether a model request, which the profile does not count, came next.
	BeforeRequest bool
}

type toolUsage struct {
	name            string
	calls, failures int32
	duration        time.Duration
}

// ID returns the turn's id, or nothing for no turn.
func (t *Turn) ID() string {
	if t == nil {
		return ""
	}
	return t.Record.GetId()
}

func newTurn(record *spindlev1.Turn, opening *spindlev1.InputAccepted) *Turn {
	input := opening.GetInput()
	var origin Origin
	origin.note(input)
	return &Turn{
		Origin: origin, Record: record, OutputSchema: input.GetOutputSchema(), Metadata: input.GetMetadata(),
		Pending: []*spindlev1.InputAccepted{opening}, Answers: map[string]*spindlev1.Answer{}, Usage: &spindlev1.Usage{},
		wantsCompaction: input.GetCompact() != nil, Overrides: input.GetSettings(),
	}
}

// A Need is what a turn has to do next, once its calls have their results.
type Need int

// The needs of a turn.
const (
	NeedsNothing Need = iota
	NeedsStep
	NeedsCompaction
)

// Need returns what keeps the turn from completing.
func (t *Turn) Need() Need {
	switch {
	case t.wantsCompaction:
		return NeedsCompaction
	case t.unseen || t.sampling || len(t.Pending) > 0:
		return NeedsStep
	default:
		return NeedsNothing
	}
}

// LossesOnResuming returns what Losses becomes when an owner takes the turn up.
func (t *Turn) LossesOnResuming() int {
	if t.Timing.Suspended {
		return t.Losses
	}
	return t.Losses + 1
}

func (t *Turn) apply(event *spindlev1.Event) {
	t.Spending.apply(event, t.Steps)
	t.applyToHooks(event)
	t.applyToErrands(event)
	t.Checks.apply(event)
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_InputRefused:
		t.dropPending(kind.InputRefused.GetInputId())
	case *spindlev1.Event_InputAccepted:
		t.Pending = append(t.Pending, kind.InputAccepted)
		t.Origin.note(kind.InputAccepted.GetInput())
		if metadata := kind.InputAccepted.GetInput().GetMetadata(); len(metadata) > 0 {
			t.Metadata = metadata
		}
	case *spindlev1.Event_CallDispatched:
		t.dispatches, t.UsedExecutor = append(t.dispatches, kind.CallDispatched), true
	case *spindlev1.Event_WorkspaceMoved:
		t.UsedExecutor = true // So that it ends with a checkpoint of the files as they now are.
		if len(kind.WorkspaceMoved.GetLostCallIds()) > 0 && t.Steps > 0 {
			t.unseen, t.Answer = true, ""
		}
	case *spindlev1.Event_TurnStopRequested:
		t.StopReason, t.Parked = kind.TurnStopRequested.GetReason(), false
	case *spindlev1.Event_TurnSuspended:
		t.Parked = kind.TurnSuspended.GetParked()
		t.noteTiming(event, kind.TurnSuspended.GetProfile())
	case *spindlev1.Event_TurnResumed:
		t.Losses = t.LossesOnResuming()
		t.noteTiming(event, kind.TurnResumed.GetProfile())
	case *spindlev1.Event_StepStarted:
		t.Steps, t.unseen, t.sampling = kind.StepStarted.GetStep(), false, true
		t.MetadataBlob = cmp.Or(kind.StepStarted.GetMetadata(), t.MetadataBlob)
		t.noteTiming(event, kind.StepStarted.GetProfile())
	case *spindlev1.Event_UsageReported:
		t.Usage = addUsage(t.Usage, kind.UsageReported)
	case *spindlev1.Event_StepRetried:
		t.unseen = false
	case *spindlev1.Event_StepCompleted:
		t.sampling, t.Losses, t.waitingSince = false, 0, event.GetTime().AsTime()
		t.unseen = t.unseen || kind.StepCompleted.GetContinues()
		t.Usage = addUsage(t.Usage, kind.StepCompleted.GetUsage())
		t.noteTiming(event, kind.StepCompleted.GetProfile())
	case *spindlev1.Event_ItemCompleted:
		t.addItem(kind.ItemCompleted)
	}
}

func (t *Turn) noteTiming(event *spindlev1.Event, profile *spindlev1.Profile) {
	t.Timing = Timing{
		Profile: profile, Time: event.GetTime().AsTime(), Parked: t.Parked,
		Suspended: event.GetTurnSuspended() != nil, BeforeRequest: event.GetStepStarted() != nil && event.GetStepStarted().GetCompaction() == 0,
	}
}

func (t *Turn) addItem(item *spindlev1.Item) {
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_UserMessage:
		t.dropPending(kind.UserMessage.GetInputId())
		t.unseen, t.Answer = true, ""
	case *spindlev1.Item_ContextMessage:
		if kind.ContextMessage.GetKind() == FeedbackKind {
			t.unseen, t.Answer = true, ""
			t.Rejections++
		}
	case *spindlev1.Item_AgentMessage:
		if strings.TrimSpace(kind.AgentMessage.GetText()) != "" {
			t.Answer = kind.AgentMessage.GetText()
		}
	case *spindlev1.Item_ToolCall:
		t.OpenCalls = append(t.OpenCalls, item)
		t.UsedExecutor = t.UsedExecutor || kind.ToolCall.GetExecutorIncarnation() != ""
		if kind.ToolCall.GetByUser() {
			t.Pending = nil // The call is its input.
		} else if kind.ToolCall.GetParentCallId() == "" {
			t.unseen = true
		}
	case *spindlev1.Item_Compaction:
		if t.unseen = !t.wantsCompaction; t.wantsCompaction { // It was all that the turn was for.
			t.wantsCompaction, t.Pending = false, nil
		}
		t.Asked, t.Answers, t.dispatches, t.waits = nil, map[string]*spindlev1.Answer{}, nil, nil // They concern calls that are closed.
	case *spindlev1.Item_ToolResult:
		t.answerCall(item)
	}
}

func (t *Turn) dropPending(inputID string) {
	t.Pending = slices.DeleteFunc(t.Pending, func(input *spindlev1.InputAccepted) bool { return input.GetInputId() == inputID })
}

func (t *Turn) answerCall(result *spindlev1.Item) {
	i := slices.IndexFunc(t.OpenCalls, func(call *spindlev1.Item) bool { return call.GetId() == result.GetToolResult().GetCallId() })
	if i < 0 {
		return
	}
	usage := t.usageOf(toolname.Of(t.OpenCalls[i].GetToolCall()))
	t.OpenCalls = slices.Delete(t.OpenCalls, i, i+1)
	usage.calls++
	usage.duration += max(0, result.GetEndTime().AsTime().Sub(result.GetStartTime().AsTime()))
	if result.GetToolResult().GetStatus() != spindlev1.ToolStatus_TOOL_STATUS_COMPLETED {
		usage.failures++
	}
}

func (t *Turn) usageOf(tool string) *toolUsage {
	tool = text.Head(tool, maxToolNameBytes)
	for _, usage := range t.tools {
		if usage.name == tool {
			return usage
		}
	}
	if len(t.tools) >= maxToolsInFact && tool != "other" {
		return t.usageOf("other")
	}
	t.tools = append(t.tools, &toolUsage{name: tool})
	return t.tools[len(t.tools)-1]
}

func addUsage(a, b *spindlev1.Usage) *spindlev1.Usage {
	sum := &spindlev1.Usage{
		InputTokens:           a.GetInputTokens() + b.GetInputTokens(),
		CachedInputTokens:     a.GetCachedInputTokens() + b.GetCachedInputTokens(),
		OutputTokens:          a.GetOutputTokens() + b.GetOutputTokens(),
		ReasoningOutputTokens: a.GetReasoningOutputTokens() + b.GetReasoningOutputTokens(),
		CacheWriteInputTokens: a.GetCacheWriteInputTokens() + b.GetCacheWriteInputTokens(),
		TotalTokens:           a.GetTotalTokens() + b.GetTotalTokens(),
	}
	if a != nil && a.NanoUsd != nil || b != nil && b.NanoUsd != nil {
		sum.NanoUsd = new(a.GetNanoUsd() + b.GetNanoUsd())
	}
	return sum
}

// TurnOf returns the turn that an event queues, starts or ends, or nil.
func TurnOf(event *spindlev1.Event) *spindlev1.Turn {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_TurnQueued:
		return kind.TurnQueued
	case *spindlev1.Event_TurnStarted:
		return kind.TurnStarted
	default:
		return event.GetTurnEnded()
	}
}
