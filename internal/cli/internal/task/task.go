// Package task starts a turn on a server, follows it at the terminal, and has its questions answered.
package task

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/layers"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Task is one turn in a folder, shown as it happens.
type Task struct {
	Input *spindlev1.Input
	// Goal takes the place of the input, if it is set.
	Goal     *spindlev1.SetGoalRequest
	Settings *spindlev1.Settings
	Agent    *spindlev1.AgentChoice
	Cwd      string
	// Environment is for a new thread. Unless it has a source, it is bound to Cwd.
	Environment *spindlev1.EnvironmentSpec
	View        terminal.View
	Asker       terminal.Asker
	// Explains adds what the model was last sent.
	Explains bool

	// ThreadID is the thread to continue, if any, and once the task has started its own.
	ThreadID string
	Started  bool
}

// Run returns nil only if the turn completes.
func (t *Task) Run(user action.Attention, api *client.Client) (err error) {
	watch := terminal.Watch{Client: api, View: t.View, Asker: t.Asker, Interrupt: user.Interrupted.Done()}
	if t.ThreadID == "" {
		watch.TurnID, err = t.createThread(user, api)
	} else {
		watch.TurnID, watch.After, err = t.continueThread(user.Present, api)
	}
	if err == nil && t.Goal != nil {
		watch.TurnID, err = t.setGoal(user.Present, api, watch.After)
	}
	if err != nil {
		return output.Quoted(exit.Refusal(err))
	}
	watch.ThreadID, t.Started = t.ThreadID, true
	turn, goal, err := pursue(user.Present, &watch)
	if answer, fromServer := status.FromError(err); err != nil && fromServer {
		return fmt.Errorf("lost track of the turn: %s", answer.Message())
	} else if err != nil {
		return err
	}
	if t.Explains {
		err = t.explain(user.Present, api)
	}
	return cmp.Or(Outcome(turn), t.goalOutcome(goal), err)
}

func (t *Task) explain(ctx context.Context, api *client.Client) error {
	fmt.Println()
	explanation, err := api.Threads.ExplainStep(ctx, &spindlev1.ExplainStepRequest{ThreadId: t.ThreadID})
	if err != nil {
		return exit.Refusal(err)
	}
	return terminal.Explain(os.Stdout, terminal.LookOf(os.Stdout), explanation, "")
}

func (t *Task) createThread(user action.Attention, api *client.Client) (turnID string, err error) {
	ctx, abandon := context.WithCancel(user.Present)
	defer abandon()
	environment := cmp.Or(t.Environment, new(spindlev1.EnvironmentSpec))
	if environment.GetSource() == nil {
		environment.Source = &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: t.Cwd}}
	}
	if t.Agent != nil {
		if environment, err = LayOverAgent(ctx, api, t.Agent, environment); err != nil {
			return "", err
		}
	}
	if HasSystem(environment) || environment.GetBound() == nil { // That can take minutes, in which there is no turn to interrupt.
		defer ShowCreation(api, environment)()
		defer context.AfterFunc(user.Interrupted, abandon)()
	}
	created, err := api.Threads.CreateThread(ctx, &spindlev1.CreateThreadRequest{
		Settings: t.Settings, Agent: t.Agent, Input: t.Input,
		Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: environment}}},
	})
	t.ThreadID = created.GetThread().GetId()
	return created.GetRouting().GetTurnId(), err
}

// LayOverAgent lays an environment over that of an agent, and pins the version that it is from.
func LayOverAgent(ctx context.Context, api *client.Client, choice *spindlev1.AgentChoice, environment *spindlev1.EnvironmentSpec) (*spindlev1.EnvironmentSpec, error) {
	agent, err := api.Agents.GetAgent(ctx, &spindlev1.GetAgentRequest{Name: choice.GetName(), Version: choice.GetVersion()})
	choice.Version = agent.GetVersion()
	merged := cmp.Or(agent.GetSpec().GetEnvironment(), &spindlev1.EnvironmentSpec{})
	if environment.GetSource() != nil {
		merged.Source = nil
	}
	if environment.GetSetup() != nil {
		merged.Setup = nil
	}
	proto.Merge(merged, environment)
	return merged, err
}

// continueThread gives the task a turn of its own, after any that is running.
func (t *Task) continueThread(ctx context.Context, api *client.Client) (turnID string, after int64, err error) {
	thread, err := api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: t.ThreadID})
	if err != nil {
		return "", 0, err
	}
	keepUnset(t.Settings, thread.GetSettings())
	if t.Settings.GetMode() == spindlev1.Mode_MODE_UNSPECIFIED && thread.GetSettings().GetMode() == spindlev1.Mode_MODE_PLAN {
		t.Settings.Mode = spindlev1.Mode_MODE_DEFAULT // To go on without --plan is to carry the plan out.
	}
	if proto.Size(t.Settings) > 0 || t.Agent != nil {
		if _, err := api.Threads.UpdateThread(ctx, &spindlev1.UpdateThreadRequest{ThreadId: t.ThreadID, Settings: t.Settings, Agent: t.Agent}); err != nil {
			return "", 0, err
		}
	}
	if t.Goal != nil {
		return "", thread.GetLastSeq(), nil
	}
	routing, err := api.Threads.SubmitInput(ctx, &spindlev1.SubmitInputRequest{ThreadId: t.ThreadID, Input: t.Input, IfBusy: spindlev1.IfBusy_IF_BUSY_QUEUE})
	return routing.GetTurnId(), thread.GetLastSeq(), err
}

// keepUnset spares the permissions and limits that no flag names, since the API replaces each group whole.
func keepUnset(given, current *spindlev1.Settings) {
	if given.GetPermissions() != nil {
		given.Permissions = layers.Lay("permissions", current.GetPermissions(), given.GetPermissions(), given.GetClear())
	}
	if given.GetLimits() != nil {
		given.Limits = layers.Lay("limits", current.GetLimits(), given.GetLimits(), given.GetClear())
	}
}

// Outcome returns nil for a turn that completed, and else why it did not, with the exit code.
func Outcome(turn *spindlev1.Turn) error {
	switch turn.GetStatus() {
	case spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		return nil
	case spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED:
		return exit.Interrupted.Errorf("the turn was %s", turn.GetAbortReason())
	}
	failure := turn.GetError()
	if failure.GetCode() == spindlev1.ErrorCode_ERROR_CODE_CHECK_FAILED {
		return exit.CheckFailed.Errorf("%s", failure.GetMessage())
	}
	return exit.Failed.Errorf("%s (%s)", failure.GetMessage(), strings.TrimPrefix(failure.GetCode().String(), "ERROR_CODE_"))
}
