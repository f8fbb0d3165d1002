package goal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/google/jsonschema-go/jsonschema"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type createArgs struct {
	Objective   string `json:"objective"`
	TokenBudget int64  `json:"token_budget,omitempty" jsonschema:"Only if the user has given one."`
}

type updateArgs struct {
	Status string `json:"status"`
}

func tools() func(*extension.Turn) []extension.Tool {
	get := extension.NewFunction[struct{}]("get_goal", "Returns the thread's goal, and what it has used.")
	update := extension.NewFunction[updateArgs]("update_goal", "Ends the work on the goal: it is reached in full, or you cannot get any further.",
		func(schema *jsonschema.Schema) { schema.Properties["status"].Enum = []any{"complete", "blocked"} })
	create := extension.NewFunction[createArgs]("create_goal",
		"Gives the thread a goal, for which you then get turn after turn. Use it only if the user asks for a goal.")
	return func(turn *extension.Turn) []extension.Tool {
		if !concerns(turn) {
			return nil
		}
		k := keeper{turn}
		offered := []extension.Tool{{Spec: get.Spec(turn), Direct: true, Run: get.Bind(k.get)}, {Spec: update.Spec(turn), Direct: true, Run: update.Bind(k.update)}}
		if turn.Settings.GetFeatures().GetGoals() {
			offered = append(offered, extension.Tool{Spec: create.Spec(turn), Direct: true, Run: create.Bind(k.create)})
		}
		return offered
	}
}

type keeper struct{ turn *extension.Turn }

// change commits what it is given, and shows the model the goal as it then stands.
func (k keeper) change(decide func(*thread.Log, *spindlev1.Goal) error) (*spindlev1.ToolResult, error) {
	var (
		goal    *spindlev1.Goal
		refusal error
	)
	err := k.turn.Journal.Commit(func(log *thread.Log) {
		refusal = decide(log, log.Goal())
		goal = log.Goal()
	})
	if err := cmp.Or(err, refusal); err != nil || goal == nil {
		return extension.TextResult(`{"goal":null}`), err
	}
	shown := map[string]any{"objective": goal.GetObjective(), "status": statusName(goal), "tokens_used": goal.GetTokensUsed()}
	if budget := goal.GetTokenBudget(); budget > 0 {
		shown["token_budget"], shown["remaining_tokens"] = budget, max(0, budget-goal.GetTokensUsed())
	}
	return extension.TextResult(extension.JSON(map[string]any{"goal": shown})), nil
}

func (k keeper) get(context.Context, extension.Call, struct{}) (*spindlev1.ToolResult, error) {
	return k.change(func(*thread.Log, *spindlev1.Goal) error { return nil })
}

func (k keeper) update(_ context.Context, _ extension.Call, args updateArgs) (*spindlev1.ToolResult, error) {
	status := map[string]spindlev1.GoalStatus{"complete": complete, "blocked": blocked}[args.Status]
	return k.change(func(log *thread.Log, goal *spindlev1.Goal) error {
		switch {
		case status == 0:
			return errors.New("status must be complete or blocked: only the user pauses or resumes a goal")
		case goal == nil:
			return errors.New("the thread has no goal")
		case goal.GetStatus() == paused:
			return errors.New("the goal is paused, and only the user can resume it")
		case goal.GetStatus() == active || status == complete && goal.GetStatus() != complete:
			goal.Status = status
			log.SetGoal(goal)
		}
		return nil
	})
}

func (k keeper) create(_ context.Context, _ extension.Call, args createArgs) (*spindlev1.ToolResult, error) {
	request := &spindlev1.SetGoalRequest{ThreadId: k.turn.Key.ID.String(), Objective: strings.TrimSpace(args.Objective), TokenBudget: &args.TokenBudget}
	if err := protovalidate.Validate(request); err != nil {
		return nil, err
	} else if request.GetObjective() == "" {
		return nil, errors.New("the objective is empty")
	}
	return k.change(func(log *thread.Log, goal *spindlev1.Goal) (err error) {
		switch {
		case goal == nil || goal.GetStatus() == complete:
			if err = k.confine(request, log); err == nil {
				_, err = Set(log, request)
			}
		case goal.GetObjective() != request.GetObjective(): // Otherwise the call is being run again.
			err = fmt.Errorf("the thread has a goal that is %s, and only the user can replace it", statusName(goal))
		}
		return err
	})
}

// confine keeps a goal of the model's making from being a way out of the bounds that it is under.
func (k keeper) confine(request *spindlev1.SetGoalRequest, log *thread.Log) error {
	if bound := settings.ChangedBound(log.Turn.ThreadSettings, log.Turn.Overrides); bound != "" {
		return fmt.Errorf("this turn has its own %s, which a goal's later turns would not have: only the user can set a goal now", bound)
	}
	last := log.Goal()
	endedInThisTurn := log.Turn.ForGoal || !last.GetUpdateTime().AsTime().Before(k.turn.Started)
	if last.GetTokenBudget() == 0 || !endedInThisTurn {
		return nil
	}
	left := last.GetTokenBudget() - last.GetTokensUsed()
	if left <= 0 {
		return errors.New("the last goal's budget is spent, and only the user can give more")
	}
	request.TokenBudget = new(min(left, cmp.Or(request.GetTokenBudget(), left)))
	return nil
}
