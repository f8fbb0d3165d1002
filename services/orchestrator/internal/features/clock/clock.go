// Package clock lets the model ask for the time, which costs no sandbox and follows the setting current_time.
package clock

import (
	"context"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

// Register offers clock.curr_time where its feature is switched on.
func Register(registry *extension.Registry) {
	telling := extension.NewFunction[struct{}]("curr_time", "Returns the date and the time, in the user's time zone.").In("clock", "Time.")
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if !turn.Settings.GetFeatures().GetClockTool() {
			return nil
		}
		return []extension.Tool{{Spec: telling.Spec(turn), Run: telling.Bind(func(context.Context, extension.Call, struct{}) (*spindlev1.ToolResult, error) {
			return extension.TextResult("It is " + turn.Now().Format(time.RFC3339) + "."), nil
		})}}
	})
}
