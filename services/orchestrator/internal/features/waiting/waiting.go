// Package waiting lets the model sleep, or wait for a signal, without spending a token or holding a worker.
package waiting

import (
	"context"
	"fmt"
	"time"

	"buf.build/go/protovalidate"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

var (
	sleepTimeout  = extension.Timeout{Most: 12 * time.Hour}
	signalTimeout = extension.Timeout{Usual: time.Hour, Most: 7 * 24 * time.Hour}
)

type sleepArgs struct {
	DurationMS float64 `json:"duration_ms" jsonschema:"From 1 to 43200000."`
}

type signalArgs struct {
	Name      string   `json:"name"`
	TimeoutMS *float64 `json:"timeout_ms,omitempty" jsonschema:"By default an hour, and at most a week."`
}

// Register offers the tools, unless their features are switched off.
func Register(registry *extension.Registry) {
	sleeping := extension.NewFunction[sleepArgs]("sleep", "Pauses for a time, or until there is new input.").In("clock", "Time.")
	listening := extension.NewFunction[signalArgs]("wait_for_signal",
		"Waits for a signal that CI or a person sends to this thread, under a name that you have been told, and returns its text. One that came earlier counts.")
	runSleep, runListen := sleeping.Bind(sleep), listening.Bind(listen)
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) (tools []extension.Tool) {
		features := turn.Settings.GetFeatures()
		if features.GetSleepTool() {
			tools = append(tools, extension.Tool{Spec: sleeping.Spec(turn), Direct: true, Run: runSleep})
		}
		if features.GetWaitTools() {
			tools = append(tools, extension.Tool{Spec: listening.Spec(turn), Direct: true, Run: runListen})
		}
		return tools
	})
}

func sleep(ctx context.Context, call extension.Call, args sleepArgs) (*spindlev1.ToolResult, error) {
	if most := sleepTimeout.Most.Milliseconds(); args.DurationMS < 1 || args.DurationMS > float64(most) {
		return nil, fmt.Errorf("duration_ms must be from 1 to %d", most)
	}
	wake, err := call.Wait(ctx, sleepTimeout.Wait(&args.DurationMS))
	if err != nil {
		return nil, err
	}
	if wake.Cause == thread.WokenByInput {
		return report(wake, "Sleep interrupted by new input."), nil
	}
	return report(wake, "Sleep completed."), nil
}

func listen(ctx context.Context, call extension.Call, args signalArgs) (*spindlev1.ToolResult, error) {
	const anyThread = "00000000-0000-0000-0000-000000000000"
	if protovalidate.Validate(&spindlev1.SendSignalRequest{ThreadId: anyThread, Name: args.Name}) != nil {
		return nil, fmt.Errorf("no signal can be named %.200q: a name has up to 128 letters, digits, dots, hyphens and underscores", args.Name)
	}
	wait := signalTimeout.Wait(args.TimeoutMS)
	wait.Subject = &spindlev1.Wait_Signal{Signal: args.Name}
	switch wake, err := call.Wait(ctx, wait); {
	case err != nil:
		return nil, err
	case wake.Cause == thread.WokenByInput:
		return report(wake, "Wait interrupted by new input."), nil
	case wake.Cause == thread.WokenByTime:
		return report(wake, "Wait timed out."), nil
	case wake.Signal.GetText() == "":
		return report(wake, "Signal received."), nil
	default:
		return report(wake, "Signal received.\n"+prompt.Enclose("signal_text", wake.Signal.GetText())), nil
	}
}

func report(wake *thread.Wake, outcome string) *spindlev1.ToolResult {
	return extension.TextResult(fmt.Sprintf("Wall time: %.4f seconds\n%s", wake.Took.Seconds(), outcome))
}
