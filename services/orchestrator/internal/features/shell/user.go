package shell

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

var userCommand = &samplerv1.Tool{Name: thread.UserCommandTool}

func admitUserCommand(_ context.Context, into extension.Thread, input *spindlev1.Input) error {
	if input.GetCommand() != "" && len(into.Environments) == 0 {
		return fault.Invalid("command", "the thread has no environment to run it in")
	}
	return nil
}

// runForUser needs no approval, though a rule can forbid it, and runs the command to its end. It gets no login
// shell, whose profile the model may have written.
func (s shell) runForUser(ctx context.Context, call extension.Call) (*spindlev1.ToolResult, error) {
	if _, err := s.judge(call.GetArguments()); err != nil {
		return nil, err
	}
	in := s.turn.Sandboxes[0]
	process, err := in.Exec(ctx, call.Effect(), &executorv1.ExecRequest{
		Command: call.GetArguments(), Yield: durationpb.New(in.UserCommandTimeout()), KillOnYield: true, MaxOutputBytes: s.outputBudget(0),
	}, call.Preview)
	if err != nil {
		return nil, err
	}
	if process.GetTimedOut() {
		return report(call.ID, process, "It was ended after "+in.UserCommandTimeout().String()+"."), nil
	}
	return report(call.ID, process), nil
}
