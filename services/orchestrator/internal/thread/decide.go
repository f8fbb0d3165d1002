package thread

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

// MaxWaitingInputs bounds a thread's queued turns and undelivered steers together.
const MaxWaitingInputs = 1000

// The reasons for which a turn is stopped.
const (
	ReasonInterrupted = "interrupted"
	ReasonArchived    = "archived"
	ReasonDeleted     = "deleted"
)

// UserCommandTool names the call of a user's own command.
const UserCommandTool = "user_command"

// Create adds a thread's first event or, after the events of its parent, a fork's.
func (l *Log) Create(thread *spindlev1.Thread) {
	now := timestamppb.New(l.now())
	thread.Id, thread.CreateTime, thread.UpdateTime = l.key.ID.String(), now, now
	thread.State = spindlev1.ThreadState_THREAD_STATE_IDLE
	l.Add(&spindlev1.Event{Time: now, Kind: &spindlev1.Event_ThreadCreated{ThreadCreated: thread}})
}

// Update changes the thread. Settings that the change leaves empty stay as they are.
func (l *Log) Update(change *spindlev1.ThreadUpdated) {
	change = proto.CloneOf(change)
	if change.GetSettings() != nil {
		change.Settings = settings.Amend(l.summary.GetSettings(), change.GetSettings())
	}
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_ThreadUpdated{ThreadUpdated: change}})
	l.batch.Archived = cmp.Or(change.Archived, l.batch.Archived)
	if change.GetArchived() {
		l.stopAll(ReasonArchived)
	}
}

// Retire readies the thread for deletion: it takes no more input, and its turns stop.
func (l *Log) Retire() {
	l.stopAll(ReasonDeleted)
	l.Update(&spindlev1.ThreadUpdated{Archived: new(true)})
}

// A Submission is an input, and how its sender wants it routed.
type Submission struct {
	Input  *spindlev1.Input
	IfBusy spindlev1.IfBusy
	// ExpectedTurnID, if set, must be the running turn's.
	ExpectedTurnID string
}

// Route says what Submit would do with an input now.
func (l *Log) Route(submission Submission) (*spindlev1.Routing, error) {
	if err := l.checkNotArchived(); err != nil {
		return nil, err
	}
	route, refusal := l.route(submission)
	if route != spindlev1.Route_ROUTE_REFUSED && l.Turn != nil && len(l.Queue)+len(l.Turn.Pending) >= MaxWaitingInputs {
		return nil, fault.New(fault.KindLimit, "thread %s has %d inputs waiting: let it catch up", l.key.ID, MaxWaitingInputs)
	}
	return &spindlev1.Routing{Route: route, Refusal: refusal, TurnId: l.Turn.ID()}, nil
}

func (l *Log) checkNotArchived() error {
	if l.archived {
		return fault.New(fault.KindConflict, "thread %s is archived: set archived to false to go on with it", l.key.ID)
	}
	return nil
}

// Submit routes an input. After a refusal or an error, nothing has been added.
func (l *Log) Submit(submission Submission) (*spindlev1.Routing, error) {
	routing, err := l.Route(submission)
	route := routing.GetRoute()
	if err != nil || route == spindlev1.Route_ROUTE_REFUSED {
		return routing, err
	}
	routing.InputId = NewID().String()
	if route != spindlev1.Route_ROUTE_STEERED {
		routing.TurnId = NewID().String()
	}
	accepted := &spindlev1.InputAccepted{InputId: routing.GetInputId(), Route: route, Input: submission.Input}
	l.Add(&spindlev1.Event{TurnId: routing.GetTurnId(), Kind: &spindlev1.Event_InputAccepted{InputAccepted: accepted}})

	turn := &spindlev1.Turn{Id: routing.GetTurnId(), ThreadId: l.summary.GetId(), Kind: kindOf(submission.Input), CreateTime: timestamppb.New(l.now())}
	switch route {
	case spindlev1.Route_ROUTE_STARTED:
		l.start(turn, submission.Input)
	case spindlev1.Route_ROUTE_QUEUED:
		turn.Status = spindlev1.TurnStatus_TURN_STATUS_QUEUED
		l.Add(&spindlev1.Event{TurnId: turn.GetId(), Kind: &spindlev1.Event_TurnQueued{TurnQueued: turn}})
	case spindlev1.Route_ROUTE_STEERED:
		l.wake()
	}
	return routing, nil
}

func (l *Log) route(submission Submission) (spindlev1.Route, spindlev1.Refusal) {
	const refused = spindlev1.Route_ROUTE_REFUSED
	// A turn that is stopping will take no further step, so it cannot be steered.
	active := l.Turn != nil && l.Turn.StopReason == ""
	steerable := active && l.Turn.Record.GetKind() == spindlev1.TurnKind_TURN_KIND_MESSAGE &&
		submission.Input.GetTask() == nil && submission.Input.GetSettings() == nil
	schema := submission.Input.GetOutputSchema()
	switch {
	case submission.ExpectedTurnID != "" && !active:
		return refused, spindlev1.Refusal_REFUSAL_NO_ACTIVE_TURN
	case submission.ExpectedTurnID != "" && submission.ExpectedTurnID != l.Turn.ID():
		return refused, spindlev1.Refusal_REFUSAL_TURN_MISMATCH
	case submission.ExpectedTurnID != "" && !steerable && submission.IfBusy != spindlev1.IfBusy_IF_BUSY_QUEUE:
		return refused, spindlev1.Refusal_REFUSAL_NOT_STEERABLE
	case l.Turn == nil:
		return spindlev1.Route_ROUTE_STARTED, 0
	case submission.IfBusy == spindlev1.IfBusy_IF_BUSY_REFUSE:
		return refused, spindlev1.Refusal_REFUSAL_BUSY
	case submission.IfBusy == spindlev1.IfBusy_IF_BUSY_QUEUE || !steerable:
		return spindlev1.Route_ROUTE_QUEUED, 0
	case schema != nil && !proto.Equal(schema, l.Turn.OutputSchema):
		return refused, spindlev1.Refusal_REFUSAL_OUTPUT_SCHEMA_MISMATCH
	default:
		return spindlev1.Route_ROUTE_STEERED, 0
	}
}

func kindOf(input *spindlev1.Input) spindlev1.TurnKind {
	switch input.GetTask().(type) {
	case *spindlev1.Input_Command:
		return spindlev1.TurnKind_TURN_KIND_COMMAND
	case *spindlev1.Input_Review:
		return spindlev1.TurnKind_TURN_KIND_REVIEW
	case *spindlev1.Input_Compact:
		return spindlev1.TurnKind_TURN_KIND_COMPACTION
	default:
		return spindlev1.TurnKind_TURN_KIND_MESSAGE
	}
}

func (l *Log) start(turn *spindlev1.Turn, input *spindlev1.Input) {
	l.TurnBegan = l.now()
	turn.Status = spindlev1.TurnStatus_TURN_STATUS_RUNNING
	turn.StartTime = timestamppb.New(l.TurnBegan)
	turn.Settings, turn.FirstStep = settings.Brief(settings.Merge(l.summary.GetSettings(), input.GetSettings())), l.Steps+1
	l.Add(&spindlev1.Event{Time: turn.GetStartTime(), TurnId: turn.GetId(), Kind: &spindlev1.Event_TurnStarted{TurnStarted: turn}})
	if script := input.GetCommand(); script != "" {
		call := &spindlev1.ToolCall{Name: UserCommandTool, Arguments: script, Freeform: true, ByUser: true}
		l.AddItem(&spindlev1.Item{Kind: &spindlev1.Item_ToolCall{ToolCall: call}})
	}
}

// Deliver moves some of the running turn's pending inputs into the history.
func (l *Log) Deliver(inputs ...*spindlev1.InputAccepted) {
	for _, input := range slices.Clone(inputs) {
		if len(input.GetInput().GetParts()) == 0 {
			continue // A compaction that did not happen.
		}
		given := input.GetInput()
		message := &spindlev1.UserMessage{InputId: input.GetInputId(), Parts: given.GetParts(), ClientId: given.GetClientId(), Author: given.GetAuthor()}
		l.AddItem(&spindlev1.Item{Kind: &spindlev1.Item_UserMessage{UserMessage: message}})
	}
}

// Stop stops one turn, or the running one if turnID is empty. It returns that
// turn's id, or nothing if no such turn is running or queued.
func (l *Log) Stop(turnID, reason string) string {
	if i := l.queued(turnID); i >= 0 {
		turn := proto.CloneOf(l.Queue[i].Record)
		turn.Status, turn.AbortReason = spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED, reason
		turn.EndTime = timestamppb.New(l.now())
		turn.Profile = &spindlev1.Profile{QueueWaitMs: turn.GetEndTime().AsTime().Sub(turn.GetCreateTime().AsTime()).Milliseconds()}
		l.end(l.Queue[i], turn)
		return turnID
	}
	if l.Turn == nil || turnID != "" && turnID != l.Turn.ID() {
		return ""
	}
	if l.Turn.StopReason == "" {
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_TurnStopRequested{TurnStopRequested: &spindlev1.TurnStopRequested{Reason: reason}}})
	}
	return l.Turn.ID()
}

func (l *Log) stopAll(reason string) {
	for len(l.Queue) > 0 {
		l.Stop(l.Queue[0].ID(), reason)
	}
	l.Stop("", reason)
}

// Suspend puts the running turn down. It is parked if `holdups`, the questions
// and waits that its calls were in, are all still open.
func (l *Log) Suspend(profile *spindlev1.Profile, holdups []string) {
	over := func(id string) bool { return l.pending(id) < 0 && !l.isWaiting(id) }
	parked := len(holdups) > 0 && l.Turn.StopReason == "" && !slices.ContainsFunc(holdups, over)
	l.HandOverWaits()
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_TurnSuspended{TurnSuspended: &spindlev1.TurnSuspended{Profile: profile, Parked: parked}}})
	l.TurnBegan = time.Time{}
}

// End closes the running turn, whose calls must all have results, with its final
// record and its last words to the model. Input that it never got to joins the
// history, for the next turn to see. That turn starts, if one is queued.
func (l *Log) End(record *spindlev1.Turn, parting []*spindlev1.ContextMessage) {
	l.Deliver(l.Turn.Pending...)
	for _, message := range parting {
		l.AddContext(message)
	}
	l.StopWaiting()
	l.end(l.Turn, record)
	if len(l.Queue) > 0 {
		l.start(proto.CloneOf(l.Queue[0].Record), l.Queue[0].Pending[0].GetInput())
	}
}

func (l *Log) end(turn *Turn, record *spindlev1.Turn) {
	record.Usage, record.Spend = turn.Usage, l.closeSpending(turn)
	record.Profile.WaitingForShareMs = min(turn.Deferred.Milliseconds(), record.GetProfile().GetDurationMs())
	record.Profile.WaitingForPersonMs = min(turn.Waited.Milliseconds(), record.GetProfile().GetToolBlockingMs())
	record.Profile.AsleepMs = min(turn.Slept.Milliseconds(), record.GetProfile().GetToolBlockingMs())
	record.Profile.WaitingForExecutorMs = min(turn.Queued.Milliseconds(), record.GetProfile().GetDurationMs())
	l.Add(&spindlev1.Event{Time: record.GetEndTime(), TurnId: record.GetId(), Kind: &spindlev1.Event_TurnEnded{TurnEnded: record}})
	fact := &spindlev1.TurnFact{
		TurnId:        record.GetId(),
		ThreadId:      record.GetThreadId(),
		TenantId:      l.key.Tenant.String(),
		Labels:        l.summary.GetLabels(),
		Agent:         l.summary.GetAgent().GetName(),
		Model:         record.GetSettings().GetModel(),
		ModelProvider: record.GetSettings().GetModelProvider(),
		Status:        record.GetStatus(),
		ErrorCode:     record.GetError().GetCode(),
		AbortReason:   record.GetAbortReason(),
		StartTime:     record.GetStartTime(),
		EndTime:       record.GetEndTime(),
		Profile:       record.GetProfile(),
		Usage:         record.GetUsage(),
		Spend:         record.GetSpend(),
		TraceId:       record.GetTraceId(),
	}
	for _, tool := range turn.tools {
		fact.Tools = append(fact.Tools, &spindlev1.ToolUsage{
			Name: tool.name, Calls: tool.calls, Failures: tool.failures, DurationMs: tool.duration.Milliseconds(),
		})
	}
	l.batch.Facts = append(l.batch.Facts, fact)
}
