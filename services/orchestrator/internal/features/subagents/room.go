package subagents

import (
	"context"
	"errors"

	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A turn that waits gives up its sandboxes, unless processes keep them up. They then count against the
// tenant's quota, for which the agents that it waits for may be queued.
const inTheWay = "the processes that you have left running keep your sandbox, and the tenant may have only so many: stop them or wait for their exit, so that other agents can start"

func (a agent) sandboxQuota() int { return int(a.Tenant.GetAllowance().GetQuotas().GetSandboxes()) }

// keepsSandboxes reports whether the agent would hold some of a quota through a wait.
func (a agent) keepsSandboxes(ctx context.Context) bool {
	if a.sandboxQuota() == 0 {
		return false
	}
	running, _ := a.Executor.Processes(ctx) // An executor that is lost has none.
	return len(running) > 0
}

// refuseVainWait fails if no other agent can have a turn while this one waits, and it has no news that would end the wait.
func (a agent) refuseVainWait(ctx context.Context) error {
	if a.sandboxQuota() >= 2*len(a.Environments) || !a.keepsSandboxes(ctx) {
		return nil
	}
	if news, err := a.hasNews(ctx); news || err != nil {
		return err
	}
	return errors.New("no other agent could work meanwhile, because " + inTheWay)
}

// hasNews reports whether the agent has mail or input, or may have some on its way.
func (a agent) hasNews(ctx context.Context) (news bool, _ error) {
	delivered := a.courier.Deliver(ctx, a.Key) == nil
	err := a.Journal.Read(func(log *thread.Log) { news = !delivered || len(log.Mailbox)+len(log.Turn.Pending) > 0 })
	return news, err
}

// waited completes the result of a wait.
func (a agent) waited(ctx context.Context, outcome map[string]any, timedOut bool) map[string]any {
	if outcome["timed_out"] = timedOut; timedOut && a.keepsSandboxes(ctx) {
		outcome["note"] = inTheWay
	}
	return outcome
}
