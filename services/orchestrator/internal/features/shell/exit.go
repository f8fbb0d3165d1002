package shell

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

var exitTimeout = extension.Timeout{Usual: time.Hour, Most: 12 * time.Hour}

type exitArgs struct {
	SessionID       float64  `json:"session_id" jsonschema:"The session ID that exec_command returned."`
	TimeoutMS       *float64 `json:"timeout_ms,omitempty" jsonschema:"By default an hour, and at most 12."`
	MaxOutputTokens float64  `json:"max_output_tokens,omitempty"`
	extension.InEnvironment
}

// RegisterWait offers wait_for_process to turns that have an environment, unless its feature is switched off.
func RegisterWait(registry *extension.Registry) {
	function := extension.NewFunction[exitArgs]("wait_for_process",
		"Waits for a running command to exit, and returns its exit code and new output. Use it for a long build or test in place of polling.")
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if len(turn.Sandboxes) == 0 || !turn.Settings.GetFeatures().GetWaitTools() {
			return nil
		}
		return []extension.Tool{{Spec: function.Spec(turn), Direct: true, Run: function.Bind(shell{turn}.awaitExit)}}
	})
}

// awaitExit has the executor do nothing until the wait is over, so the turn can be parked, and its interruption spares the process.
func (s shell) awaitExit(ctx context.Context, call extension.Call, args exitArgs) (*spindlev1.ToolResult, error) {
	id, err := sessionID(args.SessionID)
	if err != nil {
		return nil, err
	}
	in, err := s.turn.Sandboxes.Select(args.EnvironmentID)
	if err != nil {
		return nil, err
	}
	wait := exitTimeout.Wait(args.TimeoutMS)
	wait.Subject = &spindlev1.Wait_Process{Process: &spindlev1.ProcessExit{EnvironmentId: in.Environment().GetId(), SessionId: id}}
	wake, err := call.Wait(ctx, wait)
	if err != nil {
		return nil, err
	}
	poll := &executorv1.WriteStdinRequest{SessionId: id, MaxOutputBytes: s.outputBudget(args.MaxOutputTokens)}
	process, err := in.WriteStdin(ctx, call.Effect(), poll, call.Preview)
	if err != nil {
		return nil, err
	}
	process.WallTime = durationpb.New(wake.Took)
	if process.ExitCode == nil && wake.Cause == thread.WokenByInput {
		return report(call.ID, process, "The wait was interrupted by new input."), nil
	}
	return report(call.ID, process), nil
}
