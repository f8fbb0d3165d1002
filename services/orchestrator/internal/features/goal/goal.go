// Package goal keeps a thread at work on an objective until the model says that it is reached, or its budget is spent.
// Each turn's end and the next one's start are one commit, so no restart can come between them.
package goal

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	active        = spindlev1.GoalStatus_GOAL_STATUS_ACTIVE
	paused        = spindlev1.GoalStatus_GOAL_STATUS_PAUSED
	blocked       = spindlev1.GoalStatus_GOAL_STATUS_BLOCKED
	usageLimited  = spindlev1.GoalStatus_GOAL_STATUS_USAGE_LIMITED
	budgetLimited = spindlev1.GoalStatus_GOAL_STATUS_BUDGET_LIMITED
	complete      = spindlev1.GoalStatus_GOAL_STATUS_COMPLETE

	// maxIdleTurns ends the goal of a model that only talks.
	maxIdleTurns = 3
	// author marks the inputs with which a goal starts turns.
	author       = "goal"
	continuation = "Go on working toward the goal."
)

// Register adds the tools, what the model is told of its goal, and the start of each further turn.
func Register(registry *extension.Registry) {
	registry.Tools = append(registry.Tools, tools())
	registry.BeforeStep = append(registry.BeforeStep, checkBudget)
	registry.Fragments = append(registry.Fragments, extension.Fragment{
		Form: extension.Form{Kind: "goal", Role: spindlev1.Role_ROLE_USER, Marker: "thread_goal", StandsAlone: true}, Render: describe,
		Revocation: "The thread has no goal any more.",
	})
	registry.TurnEnding = append(registry.TurnEnding, func(_ context.Context, turn *extension.Turn, ending *extension.Ending) {
		ending.Sequels = append(ending.Sequels, func(log *thread.Log, ended *thread.Turn) { afterTurn(log, ended, ending.Record, turn.Settings) })
	})
}

// SwitchedOff reports whether some settings rule goals out.
func SwitchedOff(given *spindlev1.Settings) bool {
	features := given.GetFeatures()
	return features != nil && features.Goals != nil && !features.GetGoals()
}

// concerns reports whether a turn has a goal, or may make one. Any other is spared all work but a look at its end.
func concerns(turn *extension.Turn) bool {
	return turn.SubAgent == nil && !SwitchedOff(turn.Settings) && (turn.HasGoal || turn.Settings.GetFeatures().GetGoals())
}

// Set changes a thread's goal, starts a turn if that is called for, and returns the goal. After an error, nothing has been added.
func Set(log *thread.Log, change *spindlev1.SetGoalRequest) (*spindlev1.Goal, error) {
	goal, objective := log.Goal(), strings.TrimSpace(change.GetObjective())
	if _, err := log.Route(thread.Submission{}); err != nil {
		return nil, err
	} else if log.SubAgent() != nil {
		return nil, fault.New(fault.KindConflict, "a sub-agent has no goal of its own: give its root one")
	} else if goal == nil && objective == "" {
		return nil, fault.Invalid("objective", "the thread has no goal yet, so it is required")
	}
	if objective != "" && (objective != goal.GetObjective() || goal.GetStatus() == complete) {
		goal = &spindlev1.Goal{Objective: objective, Status: active, CreateTime: timestamppb.Now()}
	}
	if change.TokenBudget != nil {
		goal.TokenBudget = change.GetTokenBudget()
	}
	goal.Status, goal.IdleTurns = cmp.Or(change.GetStatus(), goal.GetStatus()), 0
	applyBudget(goal)
	log.SetGoal(goal)
	pursue(log)
	return goal, nil
}

// applyBudget reports whether it has found a goal out of tokens.
func applyBudget(goal *spindlev1.Goal) bool {
	spent := goal.GetStatus() == active && goal.GetTokenBudget() > 0 && goal.GetTokensUsed() >= goal.GetTokenBudget()
	if spent {
		goal.Status = budgetLimited
	}
	return spent
}

func pursue(log *thread.Log) {
	if log.Turn == nil && log.Goal().GetStatus() == active {
		input := &spindlev1.Input{Author: author, Parts: []*spindlev1.Part{extension.TextPart(continuation)}}
		_, _ = log.Submit(thread.Submission{Input: input}) // It fails only for an archived thread.
	}
}

func checkBudget(_ context.Context, turn *extension.Turn) error {
	if !concerns(turn) {
		return nil
	}
	return turn.Journal.Stage(func(log *thread.Log) {
		if goal := log.Goal(); applyBudget(goal) {
			log.SetGoal(goal)
		}
	})
}

func afterTurn(log *thread.Log, ended *thread.Turn, record *spindlev1.Turn, given *spindlev1.Settings) {
	if !ended.ForGoal {
		return
	}
	goal, end := log.Goal(), record.GetEndTime().AsTime()
	goal.TimeUsedMs += max(0, min(end.Sub(record.GetStartTime().AsTime()), end.Sub(goal.GetCreateTime().AsTime())).Milliseconds())
	if goal.IdleTurns++; ended.Steps > 1 || record.GetKind() != spindlev1.TurnKind_TURN_KIND_MESSAGE {
		goal.IdleTurns = 0
	}
	if applyBudget(goal); goal.GetStatus() == active {
		goal.Status = statusAfter(record, given)
	}
	if goal.GetStatus() == active && goal.GetIdleTurns() >= maxIdleTurns {
		goal.Status = blocked
		log.Warn(fmt.Sprintf("the goal is blocked, since %d turns in a row have called no tool", maxIdleTurns))
	}
	log.SetGoal(goal)
	pursue(log)
}

// statusAfter returns what a turn makes of a goal that is active.
func statusAfter(record *spindlev1.Turn, given *spindlev1.Settings) spindlev1.GoalStatus {
	switch record.GetError().GetCode() {
	case spindlev1.ErrorCode_ERROR_CODE_UNSPECIFIED:
	case spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED, spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED,
		spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED:
		return usageLimited
	default:
		return blocked
	}
	if record.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED || SwitchedOff(given) || settings.Planning(given) {
		return paused
	}
	return active
}

// describe leaves out what has been used, so that it is said again only when the goal itself changes.
func describe(_ context.Context, turn *extension.Turn) (rendering extension.Rendering, _ error) {
	if !concerns(turn) {
		return rendering, nil
	}
	var goal *spindlev1.Goal
	if err := turn.Journal.Read(func(log *thread.Log) { goal = log.Goal() }); err != nil || goal == nil {
		return rendering, err
	}
	switch goal.GetStatus() {
	case active:
		rendering.Text = "This thread has a goal, and you get turn after turn until it is reached. Keep to all of it, and check the work itself, not your memory of it. " +
			"Then call update_goal with complete. Call it with blocked only if you cannot get any further without the user.\n\nObjective:\n" + goal.GetObjective()
	case budgetLimited:
		rendering.Text = "The goal's budget of tokens is spent. Start nothing new: say what is done and what is left, and end your turn."
	default:
		rendering.Text = fmt.Sprintf("The goal is %s. Do not go on with it unless you are asked to.", statusName(goal))
	}
	return rendering, nil
}

func statusName(goal *spindlev1.Goal) string {
	return strings.ToLower(strings.TrimPrefix(goal.GetStatus().String(), "GOAL_STATUS_"))
}
