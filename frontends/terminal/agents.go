package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A crew follows the sub-agents that a watched turn sets to work, and theirs, for their questions. It is safe for concurrent use.
type crew struct {
	*Watch
	arrivals chan<- arrival
	readers  *sync.WaitGroup
	// followed has their threads' ids.
	followed sync.Map
}

// notice follows any that an event sets to work.
func (c *crew) notice(ctx context.Context, event *spindlev1.Event) {
	delegation := event.GetItemCompleted().GetToolResult().GetDelegation()
	for _, agent := range delegation.GetAgents() {
		if !delegation.GetTasked() {
			return
		}
		if _, known := c.followed.LoadOrStore(agent.GetThreadId(), true); !known {
			c.readers.Go(func() { c.follow(ctx, agent) })
		}
	}
}

// follow starts at the agent's beginning, since it may have spawned others, and leaves out the questions that had an answer by then.
func (c *crew) follow(ctx context.Context, agent *spindlev1.SubAgentState) {
	now, err := c.Client.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: agent.GetThreadId()})
	if err != nil {
		return // Its parent comes to hear of whatever has become of it.
	}
	open := map[string]bool{}
	for _, question := range now.GetQuestions() {
		open[question.GetId()] = true
	}
	for event, err := range c.Client.Follow(ctx, agent.GetThreadId(), 0) {
		if err != nil {
			return
		}
		c.notice(ctx, event)
		question := event.GetQuestionAsked()
		if question != nil && (open[question.GetId()] || event.GetSeq() > now.GetLastSeq()) {
			question.Reason = strings.TrimSpace("The sub-agent " + agent.GetSubAgent().GetPath() + " asks. " + question.GetReason())
		} else if event.GetQuestionAnswered() == nil {
			continue
		}
		select {
		case c.arrivals <- arrival{event: event, agentID: agent.GetThreadId()}:
		case <-ctx.Done():
			return
		}
	}
}

// stop interrupts them all.
func (c *crew) stop(ctx context.Context) (err error) {
	for id := range c.followed.Range {
		_, failure := c.Client.Threads.InterruptTurn(ctx, &spindlev1.InterruptTurnRequest{ThreadId: id.(string)})
		err = errors.Join(err, failure)
	}
	return err
}

// GoalText says how a goal stands.
func GoalText(goal *spindlev1.Goal) string {
	if goal == nil {
		return "The thread has no goal."
	}
	used := wording.Count(goal.GetTokensUsed())
	if budget := goal.GetTokenBudget(); budget > 0 {
		used += " of " + wording.Count(budget)
	}
	return fmt.Sprintf("The goal is %s, with %s tokens used: %s", enum.Name(goal.GetStatus()), used, text.OneLine(goal.GetObjective()))
}

// mail shows the start of what another agent has said, less the markers around it.
func (t *Transcript) mail(id, said string) {
	t.enter(id)
	t.line(span{Cyan, "• "}, span{Bold, "Mail from another agent"})
	if lines := splitLines(said); len(lines) > 2 {
		abridge(&t.page, lines[1:len(lines)-1], headLines, 0, func(line string) { outputLine(&t.page, line) })
	}
}
