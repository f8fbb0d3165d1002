// Package timeline folds a turn's events into spans: what it did and waited for, and when.
package timeline

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	maxSpans        = 2000
	maxWarnings     = 100
	maxLabelBytes   = 200
	maxWarningBytes = 2000
)

// A turn has at most one of each of these open. Calls, questions, hooks and checks go by their ids.
const (
	queueKey    = "queue"
	attemptKey  = "attempt"
	retryKey    = "retry"
	executorKey = "executor"
	shareKey    = "share"
	ownerKey    = "owner"
)

// A Recorder builds one turn's timeline. It is not safe for concurrent use.
type Recorder struct {
	timeline *spindlev1.Timeline
	open     map[string]*spindlev1.Span
	// again is the attempt that follows a failed one. No event marks its start, so it is open once that time has come.
	again *spindlev1.Span
	// steps counts those that have begun.
	steps int64
	// messaged is the time of the first message, once a profile has it.
	messaged *timestamppb.Timestamp
	// last is the time of the turn's newest event.
	last *timestamppb.Timestamp
	// remarkBytes is the size of the remarks that are kept.
	remarkBytes int
}

// NewRecorder takes a turn as it last was queued, started or ended.
func NewRecorder(turn *spindlev1.Turn) *Recorder {
	brief := proto.CloneOf(turn)
	brief.Answer, brief.Output, brief.Diffs = "", nil, nil
	r := &Recorder{timeline: &spindlev1.Timeline{Turn: brief, EndTime: turn.GetEndTime()}, open: map[string]*spindlev1.Span{}}
	r.begin(queueKey, &spindlev1.Span{Kind: spindlev1.SpanKind_SPAN_KIND_QUEUE, StartTime: turn.GetCreateTime()})
	return r
}

// Timeline returns what has been recorded, of a turn that may still go on at a time.
func (r *Recorder) Timeline(now time.Time) *spindlev1.Timeline {
	r.timeline.EndTime = cmp.Or(r.timeline.GetEndTime(), timestamppb.New(now))
	r.reach(r.timeline.GetEndTime())
	return r.timeline
}

// Apply takes the thread's next event, of whichever turn.
func (r *Recorder) Apply(event *spindlev1.Event) {
	if event.GetTurnId() != r.timeline.GetTurn().GetId() {
		return
	}
	at := event.GetTime()
	if r.reach(at); isRemark(event) {
		r.remark(event)
	}
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_TurnStarted:
		r.end(queueKey, at)
	case *spindlev1.Event_StepStarted:
		r.beginStep(kind.StepStarted, at)
	case *spindlev1.Event_StepRetried:
		r.retry(kind.StepRetried, at)
	case *spindlev1.Event_StepCompleted:
		r.end(attemptKey, at).Usage = kind.StepCompleted.GetUsage()
		r.noteFirsts(kind.StepCompleted.GetProfile())
	case *spindlev1.Event_ItemCompleted:
		r.addItem(kind.ItemCompleted)
	case *spindlev1.Event_QuestionAsked:
		r.ask(kind.QuestionAsked, at)
	case *spindlev1.Event_ApprovalReviewed:
		r.ask(kind.ApprovalReviewed.GetQuestion(), at)
	case *spindlev1.Event_QuestionAnswered:
		noteAnswer(r.end(kind.QuestionAnswered.GetQuestionId(), at), kind.QuestionAnswered.GetAnswer())
	case *spindlev1.Event_HookStarted:
		run := kind.HookStarted
		r.begin(run.GetId(), &spindlev1.Span{Kind: spindlev1.SpanKind_SPAN_KIND_HOOK, Name: label(run.GetName()), ParentCallId: run.GetCallId(), StartTime: cmp.Or(run.GetStartTime(), at)})
	case *spindlev1.Event_HookEnded:
		run := kind.HookEnded
		span := r.end(run.GetId(), cmp.Or(run.GetEndTime(), at))
		span.Detail, span.Failed = label(run.GetReason()), run.GetStatus() != spindlev1.HookStatus_HOOK_STATUS_COMPLETED
	case *spindlev1.Event_CheckStarted:
		r.begin(kind.CheckStarted.GetId(), &spindlev1.Span{Kind: spindlev1.SpanKind_SPAN_KIND_CHECK, Name: label(kind.CheckStarted.GetName()), StartTime: at})
	case *spindlev1.Event_CheckEnded:
		r.end(kind.CheckEnded.GetId(), at).Failed = kind.CheckEnded.GetStatus() != spindlev1.CheckStatus_CHECK_STATUS_PASSED
	case *spindlev1.Event_ExecutorWait:
		r.wait(executorKey, kind.ExecutorWait.GetReason(), at)
	case *spindlev1.Event_ShareWait:
		r.wait(shareKey, kind.ShareWait.GetReason(), at)
	case *spindlev1.Event_TurnSuspended:
		if !kind.TurnSuspended.GetParked() {
			r.loseOwner(at)
		}
	case *spindlev1.Event_TurnResumed:
		if r.open[attemptKey] != nil { // Its owner died, at some time after its last event.
			r.loseOwner(r.last)
		}
		r.end(ownerKey, at)
	case *spindlev1.Event_Warning:
		if len(r.timeline.GetWarnings()) < maxWarnings {
			r.timeline.Warnings = append(r.timeline.Warnings, text.Head(kind.Warning.GetMessage(), maxWarningBytes))
		}
	case *spindlev1.Event_TurnEnded:
		r.endTurn(kind.TurnEnded, at)
	}
	r.last = at
}

func (r *Recorder) begin(key string, span *spindlev1.Span) {
	r.open[key] = span
	if len(r.timeline.GetSpans()) < maxSpans {
		r.timeline.Spans = append(r.timeline.Spans, span)
	} else {
		r.timeline.OmittedSpans++
	}
}

// end returns the span that it ends or, if that is not open, one that is part of nothing.
func (r *Recorder) end(key string, at *timestamppb.Timestamp) *spindlev1.Span {
	span := cmp.Or(r.open[key], &spindlev1.Span{})
	delete(r.open, key)
	span.EndTime = at
	return span
}

func (r *Recorder) beginStep(step *spindlev1.StepStarted, at *timestamppb.Timestamp) {
	r.endAttempt(at)
	span := &spindlev1.Span{Kind: spindlev1.SpanKind_SPAN_KIND_SAMPLE, Step: r.timeline.GetTurn().GetFirstStep() + r.steps, StartTime: at}
	if r.steps++; step.GetCompaction() != spindlev1.CompactionReason_COMPACTION_REASON_UNSPECIFIED {
		span.Kind = spindlev1.SpanKind_SPAN_KIND_COMPACTION
	}
	r.begin(attemptKey, span)
}

func (r *Recorder) retry(retried *spindlev1.StepRetried, at *timestamppb.Timestamp) {
	failed, next := r.endAttempt(at), timestamppb.New(at.AsTime().Add(retried.GetDelay().AsDuration()))
	failed.Detail = label(retried.GetError().GetMessage())
	if !retried.GetGivenUp() {
		r.wait(retryKey, "before a retry", at)
		r.again = &spindlev1.Span{Kind: failed.GetKind(), Step: failed.GetStep(), StartTime: next}
	}
}

// reach begins an attempt that is due by a time.
func (r *Recorder) reach(at *timestamppb.Timestamp) {
	if r.again != nil && !at.AsTime().Before(r.again.GetStartTime().AsTime()) {
		r.end(retryKey, r.again.GetStartTime())
		r.begin(attemptKey, r.again)
		r.again = nil
	}
}

// endAttempt ends a response that will not complete, or the wait for its retry.
func (r *Recorder) endAttempt(at *timestamppb.Timestamp) *spindlev1.Span {
	r.end(retryKey, at)
	span := r.end(attemptKey, at)
	span.Failed, r.again = true, nil
	return span
}

func (r *Recorder) addItem(item *spindlev1.Item) {
	if item.GetAgentMessage() != nil { // It stands in until a profile has the moment of its commit.
		r.timeline.FirstMessageTime = cmp.Or(r.timeline.GetFirstMessageTime(), item.GetEndTime())
	} else if call := item.GetToolCall(); call != nil {
		r.begin(item.GetId(), &spindlev1.Span{
			Kind: spindlev1.SpanKind_SPAN_KIND_TOOL, Name: label(toolname.Of(call)), Detail: label(gjson.Get(call.GetArguments(), "cmd").Str),
			CallId: item.GetId(), ParentCallId: call.GetParentCallId(), StartTime: item.GetEndTime(),
		})
	} else if result := item.GetToolResult(); result != nil {
		span := r.end(result.GetCallId(), item.GetEndTime())
		span.Failed = result.GetStatus() != spindlev1.ToolStatus_TOOL_STATUS_COMPLETED || result.GetCommand().GetExitCode() != 0
		span.Detail = cmp.Or(span.GetDetail(), label(result.GetCommand().GetCommand()), label(patchedPaths(result.GetPatch())))
	}
}

func patchedPaths(patch *spindlev1.PatchResult) string {
	paths := make([]string, len(patch.GetChanges()))
	for i, change := range patch.GetChanges() {
		paths[i] = change.GetPath()
	}
	return strings.Join(paths, ", ")
}

// ask begins a question's span, unless its review has.
func (r *Recorder) ask(question *spindlev1.Question, at *timestamppb.Timestamp) {
	if r.open[question.GetId()] == nil {
		r.begin(question.GetId(), &spindlev1.Span{Kind: spindlev1.SpanKind_SPAN_KIND_QUESTION, ParentCallId: question.GetCallId(), StartTime: at})
	}
	r.open[question.GetId()].Name = question.GetDecidedBy()
}

// noteAnswer takes a question's span, whose name is whoever decides in a person's place.
func noteAnswer(span *spindlev1.Span, answer *spindlev1.Answer) {
	span.Detail, span.Failed = "declined", true
	switch answer.GetDecision() {
	case spindlev1.Decision_DECISION_ACCEPT, spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD, spindlev1.Decision_DECISION_ACCEPT_PREFIX:
		span.Detail, span.Failed = "accepted", false
	case spindlev1.Decision_DECISION_WITHDRAWN:
		span.Detail = "withdrawn"
	case spindlev1.Decision_DECISION_EXPIRED:
		span.Detail = "expired"
	}
	if by := cmp.Or(answer.GetActor().GetName(), span.GetName()); by != "" {
		span.Name, span.Detail = "", label(span.GetDetail()+" by "+by)
	}
	if why := answer.GetReason(); why != "" {
		span.Detail = label(span.GetDetail() + ": " + why)
	}
}

// wait ends any earlier wait of its kind, and begins one if there is a reason.
func (r *Recorder) wait(key, reason string, at *timestamppb.Timestamp) {
	if r.end(key, at); reason != "" {
		r.begin(key, &spindlev1.Span{Kind: spindlev1.SpanKind_SPAN_KIND_WAIT, Name: label(reason), StartTime: at})
	}
}

// loseOwner ends the model's response. Calls go on, since they are their executor's.
func (r *Recorder) loseOwner(at *timestamppb.Timestamp) {
	r.endAttempt(at)
	r.wait(ownerKey, "for a new owner", at)
}

// noteFirsts takes a profile, whose clock stands still while the turn has no owner.
func (r *Recorder) noteFirsts(profile *spindlev1.Profile) {
	moment := func(ms int64) *timestamppb.Timestamp {
		return timestamppb.New(r.timeline.GetTurn().GetStartTime().AsTime().Add(time.Duration(ms+profile.GetBetweenOwnersMs()) * time.Millisecond))
	}
	if profile != nil && profile.TimeToFirstTokenMs != nil {
		r.timeline.FirstTokenTime = cmp.Or(r.timeline.GetFirstTokenTime(), moment(profile.GetTimeToFirstTokenMs()))
	}
	if profile != nil && profile.TimeToFirstMessageMs != nil {
		r.messaged = cmp.Or(r.messaged, moment(profile.GetTimeToFirstMessageMs()))
		r.timeline.FirstMessageTime = r.messaged
	}
}

func (r *Recorder) endTurn(turn *spindlev1.Turn, at *timestamppb.Timestamp) {
	r.noteFirsts(turn.GetProfile())
	r.endAttempt(at).Detail = label(turn.GetError().GetMessage())
	for key := range r.open {
		r.end(key, at)
	}
}

func label(s string) string { return text.OneLine(text.Head(s, maxLabelBytes)) }
