package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/layers"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A task is one turn in a folder, shown as it happens.
type task struct {
	input *spindlev1.Input
	// goal takes the place of the input, if it is set.
	goal     *spindlev1.SetGoalRequest
	settings *spindlev1.Settings
	agent    *spindlev1.AgentChoice
	cwd      string
	// environment is for a new thread. Unless it has a source, it is bound to cwd.
	environment *spindlev1.EnvironmentSpec
	view        terminal.View
	asker       terminal.Asker
	explains    bool

	// threadID is the thread to continue, if any, and once the task has started its own.
	threadID string
	started  bool
}

// run returns nil only if the turn completes.
func (t *task) run(user attention, api *client.Client) (err error) {
	watch := terminal.Watch{Client: api, View: t.view, Asker: t.asker, Interrupt: user.interrupted.Done()}
	if t.threadID == "" {
		watch.TurnID, err = t.createThread(user, api)
	} else {
		watch.TurnID, watch.After, err = t.continueThread(user.present, api)
	}
	if err == nil && t.goal != nil {
		watch.TurnID, err = t.setGoal(user.present, api, watch.After)
	}
	if err != nil {
		return showOutput(refusal(err))
	}
	watch.ThreadID, t.started = t.threadID, true
	turn, goal, err := pursue(user.present, &watch)
	if answer, fromServer := status.FromError(err); err != nil && fromServer {
		return fmt.Errorf("lost track of the turn: %s", answer.Message())
	} else if err != nil {
		return err
	}
	if t.explains {
		fmt.Println()
		err = new(explainFlags).explain(user.present, api, t.threadID)
	}
	return cmp.Or(outcome(turn), t.goalOutcome(goal), err)
}

func (t *task) createThread(user attention, api *client.Client) (turnID string, err error) {
	ctx, abandon := context.WithCancel(user.present)
	defer abandon()
	environment := cmp.Or(t.environment, new(spindlev1.EnvironmentSpec))
	if environment.GetSource() == nil {
		environment.Source = &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: t.cwd}}
	}
	if t.agent != nil {
		if environment, err = layOverAgents(ctx, api, t.agent, environment); err != nil {
			return "", err
		}
	}
	if hasSystem(environment) || environment.GetBound() == nil { // That can take minutes, in which there is no turn to interrupt.
		defer showCreation(api, environment)()
		defer context.AfterFunc(user.interrupted, abandon)()
	}
	created, err := api.Threads.CreateThread(ctx, &spindlev1.CreateThreadRequest{
		Settings: t.settings, Agent: t.agent, Input: t.input,
		Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: environment}}},
	})
	t.threadID = created.GetThread().GetId()
	return created.GetRouting().GetTurnId(), err
}

// layOverAgents lays an environment over that of an agent, and pins the version that it is from.
func layOverAgents(ctx context.Context, api *client.Client, choice *spindlev1.AgentChoice, environment *spindlev1.EnvironmentSpec) (*spindlev1.EnvironmentSpec, error) {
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
func (t *task) continueThread(ctx context.Context, api *client.Client) (turnID string, after int64, err error) {
	thread, err := api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: t.threadID})
	if err != nil {
		return "", 0, err
	}
	keepUnset(t.settings, thread.GetSettings())
	if t.settings.GetMode() == spindlev1.Mode_MODE_UNSPECIFIED && thread.GetSettings().GetMode() == spindlev1.Mode_MODE_PLAN {
		t.settings.Mode = spindlev1.Mode_MODE_DEFAULT // To go on without --plan is to carry the plan out.
	}
	if proto.Size(t.settings) > 0 || t.agent != nil {
		if _, err := api.Threads.UpdateThread(ctx, &spindlev1.UpdateThreadRequest{ThreadId: t.threadID, Settings: t.settings, Agent: t.agent}); err != nil {
			return "", 0, err
		}
	}
	if t.goal != nil {
		return "", thread.GetLastSeq(), nil
	}
	routing, err := api.Threads.SubmitInput(ctx, &spindlev1.SubmitInputRequest{ThreadId: t.threadID, Input: t.input, IfBusy: spindlev1.IfBusy_IF_BUSY_QUEUE})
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

func refusal(err error) error {
	answer := status.Convert(err)
	if answer.Code() == codes.InvalidArgument || answer.Code() == codes.NotFound {
		return exitUsage.wrap(errors.New(withNextStep(answer.Message())))
	}
	return errors.New(answer.Message())
}

func outcome(turn *spindlev1.Turn) error {
	switch turn.GetStatus() {
	case spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		return nil
	case spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED:
		return exitInterrupted.errorf("the turn was %s", turn.GetAbortReason())
	}
	failure := turn.GetError()
	if failure.GetCode() == spindlev1.ErrorCode_ERROR_CODE_CHECK_FAILED {
		return exitCheckFailed.errorf("%s", failure.GetMessage())
	}
	return exitFailed.errorf("%s (%s)", failure.GetMessage(), strings.TrimPrefix(failure.GetCode().String(), "ERROR_CODE_"))
}
