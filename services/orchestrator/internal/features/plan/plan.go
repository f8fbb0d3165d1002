// Package plan gives the model update_plan, whose only effect is that followers see the plan.
package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

var statuses = []any{"pending", "in_progress", "completed"}

type planArgs struct {
	Explanation string `json:"explanation,omitempty" jsonschema:"Why the plan has changed."`
	Plan        []struct {
		Step   string `json:"step"`
		Status string `json:"status"`
	} `json:"plan" jsonschema:"Every step, in order."`
}

// Register offers the tool to every turn, except in plan mode, where the plan is the answer.
func Register(registry *extension.Registry) {
	function := extension.NewFunction[planArgs]("update_plan",
		"Shows the user your plan for a task of several steps, replacing the last one. Keep one step in progress at a time.",
		func(schema *jsonschema.Schema) { schema.Properties["plan"].Items.Properties["status"].Enum = statuses })
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if settings.Planning(turn.Settings) {
			return nil
		}
		return []extension.Tool{{Spec: function.Spec(turn), Run: function.Bind(update)}}
	})
}

func update(_ context.Context, _ extension.Call, args planArgs) (*spindlev1.ToolResult, error) {
	plan := &spindlev1.Plan{Explanation: args.Explanation}
	for i, step := range args.Plan {
		if step.Step == "" || !slices.Contains(statuses, any(step.Status)) {
			return nil, fmt.Errorf("plan[%d] needs a step, and a status out of %v", i, statuses)
		}
		plan.Steps = append(plan.Steps, &spindlev1.PlanStep{Step: step.Step, Status: step.Status})
	}
	result := extension.TextResult("Plan updated")
	result.Detail = &spindlev1.ToolResult_Plan{Plan: plan}
	return result, nil
}
