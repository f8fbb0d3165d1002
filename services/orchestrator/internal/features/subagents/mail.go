package subagents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

const (
	// maxUnreadMail is how much an agent may have before others are refused. A sub-agent's report never is.
	maxUnreadMail = 64
	maxErrorBytes = 3600
)

var waitTimeout = extension.Timeout{Least: 10 * time.Second, Usual: 30 * time.Second, Most: time.Hour}

func checkMessage(message string) error {
	if strings.TrimSpace(message) == "" {
		return errors.New("the message is empty")
	} else if len(message) > tree.MaxMessageBytes {
		return fmt.Errorf("the message is over %d KiB: put it in a file, and name that", tree.MaxMessageBytes>>10)
	}
	return nil
}

// envelope is the form in which models of the second set of tools expect each other's words.
func envelope(kind, sender, recipient, payload string) string {
	return fmt.Sprintf("Message Type: %s\nTask name: %s\nSender: %s\nPayload:\n%s", kind, recipient, sender, payload)
}

// mail returns the letter that an occasion has one thread send to another.
func mail(occasion string, from, to thread.Key, marker, text string) thread.Letter {
	id := thread.LetterID(occasion)
	content := &spindlev1.Mail{Id: id.String(), SenderThreadId: from.ID.String(), Text: prompt.Enclose(marker, text)}
	return thread.Letter{ID: id, To: to, Letter: &storedv1.Letter{Kind: &storedv1.Letter_Mail{Mail: content}}}
}

// reportToParent posts a sub-agent's outcome in the commit that ends its turn.
func reportToParent(_ context.Context, turn *extension.Turn, ending *extension.Ending) {
	place, record := turn.SubAgent, ending.Record
	if place == nil || record.GetKind() != spindlev1.TurnKind_TURN_KIND_MESSAGE {
		return
	}
	ending.Sequels = append(ending.Sequels, func(log *thread.Log, _ *thread.Turn) {
		state, parent := &spindlev1.SubAgentState{}, turn.Key.Relative(place.GetParentThreadId())
		if state.Status, state.Message = tree.Outcome(record, tree.MaxMessageBytes); state.GetStatus() == tree.Errored {
			_, state.Message = tree.Outcome(record, maxErrorBytes)
		} else if state.GetStatus() == tree.Interrupted && record.GetAbortReason() != thread.ReasonInterrupted {
			state.Status = tree.Shutdown
		}
		switch status := state.GetStatus(); {
		case place.GetTools() == v1 && status != tree.Interrupted:
			notice := extension.JSON(map[string]any{"agent_path": turn.Key.ID, "status": statusOf(state)})
			log.Send(mail(turn.ID, turn.Key, parent, "subagent_notification", notice))
		case status == tree.Errored:
			state.Message = "The agent's turn failed: " + state.GetMessage()
			fallthrough
		case status == tree.Completed:
			log.Send(mail(turn.ID, turn.Key, parent, "agent_mail", envelope("FINAL_ANSWER", place.GetPath(), path.Dir(place.GetPath()), state.GetMessage())))
		}
	})
}

// statusOf is a status as models know it.
func statusOf(state *spindlev1.SubAgentState) any {
	name := strings.ToLower(strings.TrimPrefix(state.GetStatus().String(), "SUB_AGENT_STATUS_"))
	if state.GetStatus() == tree.Completed || state.GetStatus() == tree.Errored {
		return map[string]string{name: state.GetMessage()}
	}
	return name
}

// result shows the model a value, and followers the agents that it is about.
func result(value any, agents ...*spindlev1.SubAgentState) *spindlev1.ToolResult {
	shown := extension.TextResult(extension.JSON(value))
	shown.Detail = &spindlev1.ToolResult_Delegation{Delegation: &spindlev1.Delegation{Agents: agents}}
	return shown
}

// tasked is result for a call that has given an agent work.
func tasked(value any, target *spindlev1.SubAgentState) *spindlev1.ToolResult {
	shown := result(value, &spindlev1.SubAgentState{ThreadId: target.GetThreadId(), SubAgent: target.GetSubAgent(), Status: tree.Running})
	shown.GetDelegation().Tasked = true
	return shown
}

// find returns the agent of this tree that has an id or a path. The root has no place, and counts as running.
func (a agent) find(ctx context.Context, target string) (*spindlev1.SubAgentState, error) {
	choice := tree.Choice{MessageBytes: tree.ListedMessageBytes}
	if id, err := uuid.Parse(target); err == nil {
		choice.IDs = []uuid.UUID{id}
	} else if choice.Path, err = tree.Resolve(tree.PathOf(a.SubAgent), target); err != nil {
		return nil, err
	}
	if choice.Path == tree.Root || slices.Contains(choice.IDs, a.Root().ID) {
		return a.top(), nil
	}
	found, err := a.graph.SubAgents(ctx, a.Root(), choice)
	if len(found) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("there is no agent %s", cmp.Or(choice.Path, target)))
	}
	return found[0], nil
}

func (a agent) top() *spindlev1.SubAgentState {
	return &spindlev1.SubAgentState{ThreadId: a.Root().ID.String(), Status: tree.Running}
}

// findOther is find for an agent that is to be given orders, which neither the root nor the caller can be.
func (a agent) findOther(ctx context.Context, target string) (*spindlev1.SubAgentState, error) {
	found, err := a.find(ctx, target)
	if err == nil && (found.GetSubAgent() == nil || found.GetThreadId() == a.Key.ID.String()) {
		return nil, errors.New("the target must be a sub-agent other than you")
	}
	return found, err
}

func (a agent) letter(call extension.Call, to *spindlev1.SubAgentState, content *storedv1.Letter) thread.Letter {
	return thread.Letter{ID: thread.LetterID(call.ID), To: a.Key.Relative(to.GetThreadId()), Letter: content}
}

// sendIf posts a letter once its recipient has passed a check, which a call that has posted it before is spared.
func (a agent) sendIf(ctx context.Context, letter thread.Letter, check func(*spindlev1.Thread) error) error {
	if sent, err := a.graph.HasLetter(ctx, letter); sent || err != nil {
		return err
	}
	recipient, err := a.graph.Thread(ctx, letter.To)
	if err != nil {
		return err
	} else if recipient.GetState() == spindlev1.ThreadState_THREAD_STATE_ARCHIVED {
		return fmt.Errorf("%s has been closed", tree.PathOf(recipient.GetSubAgent()))
	} else if err := check(recipient); err != nil {
		return err
	}
	if letter.GetTask() != nil {
		return a.courier.SendTask(ctx, a.Root(), letter, mostAtWork(a.Turn, a.tools))
	}
	return a.courier.Send(ctx, letter)
}

// assign steers an agent's running turn with a task, or starts one.
func (a agent) assign(ctx context.Context, call extension.Call, to *spindlev1.SubAgentState, parts []*spindlev1.Part, interrupt bool) error {
	var (
		task   *spindlev1.Input
		limits *spindlev1.Limits
	)
	if err := a.Journal.Read(func(log *thread.Log) { task, limits = a.task(log.Turn, parts), a.limitsToPassOn(log.Turn) }); err != nil {
		return err
	}
	if err := a.markWorkspaces(ctx, call); err != nil {
		return err
	}
	letter := a.letter(call, to, &storedv1.Letter{Kind: &storedv1.Letter_Task{Task: task}, Interrupt: interrupt})
	return a.sendIf(ctx, letter, func(recipient *spindlev1.Thread) error {
		if !mayDoAll(a.Settings, recipient.GetSettings()) {
			return errors.New("that agent has permissions that you do not have now, so you cannot give it work: spawn another")
		} else if !keepsLimits(limits, recipient.GetSettings().GetLimits()) {
			return errors.New("that agent has a higher budget or limits than you have now, so you cannot give it work: spawn another")
		}
		return nil
	})
}

// mayDoAll reports whether an agent could itself do, unasked, all that another could.
func mayDoAll(own, other *spindlev1.Settings) bool {
	mine, theirs := own.GetPermissions(), other.GetPermissions()
	keeps := func(denials func(*spindlev1.Permissions) []string) bool {
		return !slices.ContainsFunc(denials(mine), func(denied string) bool { return !slices.Contains(denials(theirs), denied) })
	}
	return permission.Mode(theirs) <= permission.Mode(mine) && permission.Covers(mine, theirs) &&
		keeps((*spindlev1.Permissions).GetDeniedPaths) && keeps((*spindlev1.Permissions).GetReadOnlyPaths) && keeps((*spindlev1.Permissions).GetDeniedHosts) &&
		(permission.AskingOf(other.GetApprovals()).Always || !permission.AskingOf(own.GetApprovals()).Always) &&
		(!settings.GuardianAnswers(other) || hasSameGuardian(own, other)) && settings.SearchesWithin(other, own)
}

// hasSameGuardian reports whether Guardian would be asked the same for an agent as for another, and judge it alike.
func hasSameGuardian(own, other *spindlev1.Settings) bool {
	return settings.GuardianAnswers(own) && own.GetAutoReview().GetPolicy() == other.GetAutoReview().GetPolicy() &&
		permission.AskingOf(own.GetApprovals()) == permission.AskingOf(other.GetApprovals())
}

// keepsLimits reports whether another agent may spend no more than this one. It has the limits
// of the turn that spawned it, so one that was set or lowered later would not stop it.
func keepsLimits(own, other *spindlev1.Limits) bool {
	return within(own.GetThreadTokens(), other.GetThreadTokens()) && within(own.GetThreadUsd(), other.GetThreadUsd()) &&
		within(own.GetTurnTokens(), other.GetTurnTokens()) && within(own.GetTurnUsd(), other.GetTurnUsd()) &&
		within(own.GetMaxSteps(), other.GetMaxSteps())
}

// within compares two limits, of which zero is none.
func within[N int32 | int64 | float64](own, other N) bool {
	return own == 0 || other > 0 && other <= own
}
