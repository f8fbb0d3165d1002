package translate

import (
	"cmp"
	"slices"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Listener takes what a Narrator has to tell a client.
type Listener interface {
	Notify(method string, params any)
	Request(id, method string, params any)
}

// A Narrator tells one client of one thread's events. It keeps the thread's
// settings and what is open in the running turn, and nothing of the past.
// It is not safe for concurrent use.
type Narrator struct {
	catalog *Catalog
	// thread has the settings as of its last_seq, which may be ahead of the events.
	thread *spindlev1.Thread
	turn   *turn
	// subjects has what each review that has not started yet is about, by its turn's id.
	subjects map[string]string
	total    wire.Tokens
}

// NewNarrator returns a narrator of the events after a thread's last_seq. It takes the thread over.
func NewNarrator(catalog *Catalog, thread *spindlev1.Thread) *Narrator {
	return &Narrator{catalog: catalog, thread: thread, subjects: map[string]string{}}
}

// Join takes up the turn that is running, and asks its questions again. The
// client reads the turn's recent items as history, so they are not told.
func (n *Narrator) Join(out Listener, running *spindlev1.Turn, recent []*spindlev1.Item) {
	n.turn = n.newTurn(running)
	for _, item := range recent {
		n.turn.recall(item)
	}
	for _, question := range n.thread.GetQuestions() {
		n.turn.ask(out, question, n.thread.GetUpdateTime())
	}
}

// Thread returns the thread's environments and its latest settings. The rest may be stale.
func (n *Narrator) Thread() *spindlev1.Thread { return n.thread }

// Updated takes over the result of a change whose event is still to come.
func (n *Narrator) Updated(thread *spindlev1.Thread) { n.thread = thread }

// Tell translates the next events.
func (n *Narrator) Tell(out Listener, events []*spindlev1.Event) {
	for len(events) > 0 {
		told := 1
		if n.turn != nil && events[0].GetDelta() != nil {
			told = n.turn.deltas(out, events)
		} else {
			n.tell(out, events[0])
		}
		events = events[told:]
	}
}

func (n *Narrator) tell(out Listener, event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_ThreadUpdated:
		n.updated(out, event.GetSeq(), kind.ThreadUpdated)
	case *spindlev1.Event_ThreadReverted:
		out.Notify("thread/reverted", wire.ThreadRef{ThreadID: n.thread.GetId()})
	case *spindlev1.Event_InputAccepted:
		n.accepted(event.GetTurnId(), kind.InputAccepted)
	case *spindlev1.Event_TurnStarted:
		n.started(out, kind.TurnStarted)
	case *spindlev1.Event_TurnEnded:
		n.ended(out, kind.TurnEnded)
	case *spindlev1.Event_GoalUpdated:
		n.goalUpdated(out, event.GetTurnId(), kind.GoalUpdated.GetGoal())
	case *spindlev1.Event_Warning:
		n.warn(out, kind.Warning.GetMessage())
	default:
		if n.turn != nil {
			n.tellWithinTurn(out, event)
		}
	}
}

func (n *Narrator) tellWithinTurn(out Listener, event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_ItemCompleted:
		n.turn.completed(out, kind.ItemCompleted)
	case *spindlev1.Event_TurnConfigured:
		settings := kind.TurnConfigured.GetSettings()
		n.turn.contextWindow = cmp.Or(int64(settings.GetModelContextWindow()), n.catalog.model(settings.GetModel()).GetContextWindow())
	case *spindlev1.Event_ExecutorWait:
		if reason := kind.ExecutorWait.GetReason(); reason != "" {
			n.warn(out, "waiting for an executor: "+reason)
		}
	case *spindlev1.Event_ShareWait:
		if reason := kind.ShareWait.GetReason(); reason != "" && reason != n.turn.lastWait {
			n.turn.lastWait = reason
			n.warn(out, "waiting: "+reason)
		}
	case *spindlev1.Event_McpServerChanged:
		n.mcpServerChanged(out, kind.McpServerChanged)
	case *spindlev1.Event_StepCompleted:
		n.used(out, kind.StepCompleted.GetUsage())
	case *spindlev1.Event_TurnStopRequested:
		n.turn.stopping = true
	case *spindlev1.Event_StepRetried:
		n.turn.retried(out, kind.StepRetried)
	case *spindlev1.Event_QuestionAsked:
		if kind.QuestionAsked.GetDecidedBy() != "" {
			n.turn.learnQuestion(out, kind.QuestionAsked)
			break
		}
		n.tellStatus(out, append(slices.Clip(n.turn.questions), kind.QuestionAsked))
		n.turn.ask(out, kind.QuestionAsked, event.GetTime())
	case *spindlev1.Event_QuestionAnswered:
		if id := kind.QuestionAnswered.GetQuestionId(); n.Question(id) != nil {
			n.turn.resolve(out, id)
			n.tellStatus(out, n.turn.questions)
		}
	case *spindlev1.Event_ApprovalReviewed:
		n.turn.reviewed(out, kind.ApprovalReviewed)
	case *spindlev1.Event_HookStarted:
		n.turn.hookRun(out, kind.HookStarted)
	case *spindlev1.Event_HookEnded:
		n.turn.hookRun(out, kind.HookEnded)
	case *spindlev1.Event_InputRefused:
		if id := kind.InputRefused.GetInputId(); n.turn.steers[id] {
			delete(n.turn.steers, id)
			n.warn(out, "your message was not passed on: "+kind.InputRefused.GetReason())
		}
	}
}

func (n *Narrator) accepted(turnID string, accepted *spindlev1.InputAccepted) {
	if review := accepted.GetInput().GetReview(); review != nil {
		n.subjects[turnID] = reviewSubject(review)
	} else if accepted.GetRoute() == spindlev1.Route_ROUTE_STEERED && n.turn != nil {
		n.turn.steers[accepted.GetInputId()] = true
	}
}

func (n *Narrator) updated(out Listener, seq int64, change *spindlev1.ThreadUpdated) {
	TellUpdate(out, n.thread.GetId(), change)
	if change.GetSettings() == nil {
		return
	}
	if seq > n.thread.GetLastSeq() {
		n.thread.Settings = change.GetSettings()
	}
	out.Notify("thread/settings/updated", wire.SettingsUpdated{ThreadID: n.thread.GetId(), ThreadSettings: n.catalog.Settings(n.thread)})
}

// TellUpdate tells of a thread's new name, and of its being archived or restored.
func TellUpdate(out Listener, threadID string, change *spindlev1.ThreadUpdated) {
	if change.Name != nil {
		out.Notify("thread/name/updated", wire.NameUpdated{ThreadID: threadID, ThreadName: change.GetName()})
	}
	if change.GetArchived() {
		out.Notify("thread/archived", wire.ThreadRef{ThreadID: threadID})
	} else if change.Archived != nil {
		out.Notify("thread/unarchived", wire.ThreadRef{ThreadID: threadID})
	}
}

func (n *Narrator) started(out Listener, started *spindlev1.Turn) {
	n.turn = n.newTurn(started)
	n.tellStatus(out, nil)
	if started.GetKind() == spindlev1.TurnKind_TURN_KIND_REVIEW {
		n.turn.reviewMode(out, "enteredReviewMode", n.subjects[started.GetId()], started.GetStartTime())
	}
	out.Notify("turn/started", wire.TurnChanged{ThreadID: n.thread.GetId(), Turn: Turn(started)})
}

func (n *Narrator) ended(out Listener, ended *spindlev1.Turn) {
	delete(n.subjects, ended.GetId())
	told, ref := Turn(ended), wire.TurnRef{ThreadID: n.thread.GetId(), TurnID: ended.GetId()}
	for _, diff := range ended.GetDiffs() {
		if diff.GetPatch() != "" {
			out.Notify("turn/diff/updated", wire.DiffUpdated{TurnRef: ref, Diff: diff.GetPatch()})
		}
	}
	if told.Error != nil {
		out.Notify("error", wire.Failure{TurnRef: ref, Error: told.Error})
	}
	// A turn that was still queued ends without a change to the running one.
	if running := n.turn; running != nil && running.ref == ref {
		if ended.GetKind() == spindlev1.TurnKind_TURN_KIND_REVIEW {
			running.reviewMode(out, "exitedReviewMode", ended.GetAnswer(), ended.GetEndTime())
		}
		if running.answer != nil && told.Status == wire.StatusCompleted {
			told.Items, told.ItemsView = []wire.Item{running.answer}, wire.ViewSummary
		}
		running.giveUpOnServers(out)
		n.turn = nil
		n.tellStatus(out, nil)
	}
	out.Notify("turn/completed", wire.TurnChanged{ThreadID: ref.ThreadID, Turn: told})
}

func (n *Narrator) tellStatus(out Listener, questions []*spindlev1.Question) {
	out.Notify("thread/status/changed", wire.StatusChanged{ThreadID: n.thread.GetId(), Status: status(n.turn != nil, questions)})
}

func (n *Narrator) warn(out Listener, message string) {
	out.Notify("warning", wire.Warning{ThreadID: n.thread.GetId(), Message: message})
}

func (n *Narrator) used(out Listener, usage *spindlev1.Usage) {
	if usage == nil {
		return
	}
	n.total = addTokens(n.total, usage)
	out.Notify("thread/tokenUsage/updated", wire.UsageUpdated{
		TurnRef:    n.turn.ref,
		TokenUsage: wire.TokenUsage{Last: addTokens(wire.Tokens{}, usage), Total: n.total, ModelContextWindow: n.turn.contextWindow},
	})
}

func addTokens(sum wire.Tokens, usage *spindlev1.Usage) wire.Tokens {
	sum.Input += usage.GetInputTokens()
	sum.CachedInput += usage.GetCachedInputTokens()
	sum.Output += usage.GetOutputTokens()
	sum.ReasoningOutput += usage.GetReasoningOutputTokens()
	sum.Total += usage.GetTotalTokens()
	return sum
}

func reviewSubject(review *spindlev1.Review) string {
	switch target := review.GetTarget().(type) {
	case *spindlev1.Review_BaseBranch:
		return "changes since " + target.BaseBranch
	case *spindlev1.Review_Commit:
		return "commit " + target.Commit
	case *spindlev1.Review_Instructions:
		return target.Instructions
	}
	return "uncommitted changes"
}

// NotSteerable says why the running turn takes no more input, in the form that makes a client queue it.
func (n *Narrator) NotSteerable() wire.TurnError {
	kind := "compact" // The protocol has no name for a user's command.
	if n.turn != nil && n.turn.kind == spindlev1.TurnKind_TURN_KIND_REVIEW {
		kind = "review"
	}
	return wire.TurnError{
		Message:        "a review, a compaction or a user's command cannot be steered: wait for it to end",
		CodexErrorInfo: map[string]any{"activeTurnNotSteerable": map[string]string{"turnKind": kind}},
	}
}
