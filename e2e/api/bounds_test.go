package api_test

import (
	"testing"
	"time"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestAModelCannotLeaveItsBounds(t *testing.T) {
	t.Parallel()
	var model playbook
	c := newCluster(t, model.respond, options{orchestrator: unloadSoon})

	t.Run("by waiting", func(t *testing.T) {
		model.script("listen", listenFor("never"))
		thread := c.talk(limited(&spindlev1.Limits{MaxRunningSeconds: 3}))
		thread.tb = t
		thread.failsWith(thread.send("listen"), spindlev1.ErrorCode_ERROR_CODE_TIME_LIMIT, "3s of running time")
	})

	t.Run("by a role", func(t *testing.T) {
		model.script("delegate", collab("spawn_agent", args{"task_name": "a", "message": "try", "agent_type": "free"}), awaitMail)
		model.script("try", scripted.Command("true"), scripted.Call("wait_for_signal", args{"name": "go", "timeout_ms": 24 * 3_600_000}))
		dir := c.folder(".codex/agents/free.toml", "[features]\nhooks = false\n")
		thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: collaborating(func(s *spindlev1.Settings) {
			s.TrustProject, s.Hooks = new(true), []*spindlev1.Hook{{
				Event: hook.PreToolUse, Matcher: "Bash", Handler: &spindlev1.Hook_Command{Command: "echo guarded >&2; exit 2"},
			}}
		})})
		thread.tb = t
		turnID := thread.send("delegate")
		eventually(t, "the sub-agent to wait", func() bool { return len(thread.tree()) == 1 && len(thread.agent(0).get().GetWaits()) == 1 })
		child := thread.agent(0)
		contains(t, child.outputs()[0], "guarded")
		if left := time.Until(child.get().GetWaits()[0].GetEndTime().AsTime()); left < 23*time.Hour {
			t.Errorf("the default time limit has cut a sub-agent's wait to %s", left)
		}
		must(child.signal("go", ""))(t)
		thread.await(turnID, completed)
		contains(t, thread.warnings(), "a role cannot switch hooks off")
	})

	t.Run("by another goal", func(t *testing.T) {
		finish, create := scripted.Call("update_goal", args{"status": "complete"}), scripted.Call("create_goal", args{"objective": "own"})
		start := func(goal *spindlev1.SetGoalRequest) chat {
			thread := c.talk(&spindlev1.Settings{Features: &spindlev1.Features{Goals: new(true)}})
			if thread.tb = t; goal != nil {
				check(t, thread.setGoal(goal))
			}
			return thread
		}
		model.script(goalCue, finish, create, scripted.Call("update_goal", args{"status": "blocked"}))
		spent := start(&spindlev1.SetGoalRequest{Objective: "x", TokenBudget: new(int64(1))})
		spent.settled("COMPLETE")
		contains(t, spent.outputs()[1], "budget is spent")
		goal, _ := start(&spindlev1.SetGoalRequest{Objective: "x", TokenBudget: new(int64(1e6))}).settled("BLOCKED")
		if budget := goal.GetTokenBudget(); goal.GetObjective() != "own" || budget == 0 || budget >= 1e6 {
			t.Errorf("the second goal has not got the rest of the first's budget: %v", goal)
		}

		model.script("escape", finish, create)
		paused := start(&spindlev1.SetGoalRequest{Objective: "x", Status: spindlev1.GoalStatus_GOAL_STATUS_PAUSED})
		paused.ask("escape")
		paused.settled("PAUSED")

		model.script("make one", create)
		for bound, own := range map[string]*spindlev1.Settings{
			"permissions.sandbox_mode": {Permissions: &spindlev1.Permissions{SandboxMode: spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY}},
			"limits.turn_tokens":       limited(&spindlev1.Limits{TurnTokens: 1e7}),
		} {
			thread := start(nil)
			thread.askWith(own, "make one")
			contains(t, thread.outputs()[0], "has its own "+bound)
		}
		spent.ask("make one") // A person has asked anew.
		spent.settled("BLOCKED")
	})
}
