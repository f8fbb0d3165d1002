package api_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	goalCue    = "Go on working toward the goal."
	goalActive = spindlev1.GoalStatus_GOAL_STATUS_ACTIVE
)

var planning = scripted.Call("update_plan", args{"plan": []args{}})

func (c chat) setGoal(request *spindlev1.SetGoalRequest) error {
	request.ThreadId = c.id
	return second(c.threads.SetGoal(c.tb.Context(), request))
}

// settled returns a thread's goal once its turns have stopped, and how many it has had.
func (c chat) settled(want string) (_ *spindlev1.Goal, turns int) {
	c.tb.Helper()
	turns, goal := c.count("turn_ended"), c.get().GetGoal()
	equal(c.tb, "the goal's status", goal.GetStatus().String(), "GOAL_STATUS_"+want)
	return goal, turns
}

func TestAGoalGoesOnThroughARestartUntilItIsReached(t *testing.T) {
	t.Parallel()
	var (
		model playbook
		turns atomic.Int32
	)
	held, release := gate()
	usage := scripted.Usage(scripted.Tokens{Input: 100, Cached: 60, Output: 10})
	model.on(goalCue, func(r *scripted.Request) reply {
		switch {
		case r.Step() > 0:
			turns.Add(1)
			return reply{usage, scripted.Text("progress")}
		case turns.Load() == 1:
			return reply{usage, scripted.Hold(held), planning}
		case turns.Load() == 4:
			return reply{usage, scripted.Call("update_goal", args{"status": "complete"})}
		}
		return reply{usage, planning}
	})
	c := newCluster(t, model.respond)
	thread := c.talk(nil)
	check(t, thread.setGoal(&spindlev1.SetGoalRequest{Objective: "Tidy the attic."}))
	contains(t, string(c.request(2).Body), "Objective:\\nTidy the attic.")
	c.restart(c.orchestrator)
	release()
	goal, count := thread.settled("COMPLETE")
	equal(t, "turns and tokens", []int64{int64(count), goal.GetTokensUsed()}, []int64{5, 10 * 50})
	thread.ask("thanks")
	goal, count = thread.settled("COMPLETE")
	equal(t, "turns and tokens afterwards", []int64{int64(count), goal.GetTokensUsed()}, []int64{6, 10 * 50})
}

func TestHowElseAGoalStops(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var model playbook
	c := newCluster(t, model.respond)
	pursue := func(settings *spindlev1.Settings, budget int64, parts ...scripted.Part) chat {
		model.script(goalCue, parts...)
		thread := c.talk(settings)
		check(t, thread.setGoal(&spindlev1.SetGoalRequest{Objective: "x", TokenBudget: &budget}))
		return thread
	}
	spender := pursue(nil, 1, planning)
	goal, turns := spender.settled("BUDGET_LIMITED")
	equal(t, "turns within a budget", turns, 1)
	contains(t, string(c.lastRequest().Body), "budget of tokens is spent")
	check(t, spender.setGoal(&spindlev1.SetGoalRequest{Status: goalActive}))
	spender.settled("BUDGET_LIMITED")
	check(t, spender.setGoal(&spindlev1.SetGoalRequest{Status: goalActive, TokenBudget: new(goal.GetTokensUsed() + 1)}))
	_, turns = spender.settled("BUDGET_LIMITED")
	equal(t, "turns within a raised budget", turns, 2)

	_, turns = pursue(nil, 0).settled("BLOCKED")
	equal(t, "turns that call no tool", turns, 3)
	pursue(limited(&spindlev1.Limits{ThreadTokens: 1}), 0).settled("USAGE_LIMITED")
	pursue(limited(&spindlev1.Limits{MaxSteps: 1}), 0, planning).settled("BLOCKED")
	pursue(&spindlev1.Settings{Mode: spindlev1.Mode_MODE_PLAN}, 0).settled("PAUSED")
	never, _ := gate()
	stopped := pursue(nil, 0, scripted.Hold(never))
	stopped.interrupt("")
	stopped.settled("PAUSED")
	equal(t, "cleared", must(c.threads.ClearGoal(t.Context(), &spindlev1.ClearGoalRequest{ThreadId: stopped.id}))(t).GetCleared(), true)
	wantCode(t, stopped.setGoal(&spindlev1.SetGoalRequest{Status: goalActive}), codes.InvalidArgument, "objective")

	model.script("make one", scripted.Call("create_goal", args{"objective": "own"}))
	model.script(goalCue, scripted.Call("update_goal", args{"status": "blocked"}))
	if answer := stopped.ask("make one").GetAnswer(); !strings.Contains(answer, "there is no tool") {
		t.Errorf("by default, the model can make a goal: %s", answer)
	}
	free := c.talk(&spindlev1.Settings{Features: &spindlev1.Features{Goals: new(true)}})
	free.ask("make one")
	goal, turns = free.settled("BLOCKED")
	equal(t, "the model's own goal", []any{goal.GetObjective(), turns}, []any{"own", 2})
	off := c.talk(&spindlev1.Settings{Features: &spindlev1.Features{Goals: new(false)}})
	wantCode(t, off.setGoal(&spindlev1.SetGoalRequest{Objective: "x"}), codes.FailedPrecondition, "switched off")
}
