package work

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/cli/internal/taskflags"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type threadCreateFlags struct {
	request   spindlev1.CreateThreadRequest
	input     taskflags.Input
	settings  taskflags.Settings
	workspace taskflags.Workspace
	shared    []string
	agent     string
}

func threadCreateCommand() *cobra.Command {
	f := new(threadCreateFlags)
	command := remote.Command("create [TASK]", "Make a thread, start its task if there is one, and print its id", cobra.ArbitraryArgs, f.run)
	command.Long = command.Short + ".\nWith no flag for its workspace, it gets its agent's, or else an empty one. A TASK of \"-\" is read from standard input."
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.request.Name, "name", "", "call it `NAME`")
	flags.StringVar(&f.request.Key, "key", "", "if a thread has this `KEY` already, print that one's id and do nothing")
	flags.StringToStringVar(&f.request.Labels, "label", nil, "give it the label `NAME=VALUE` (repeatable)")
	flags.StringVar(&f.agent, "agent", "", "run the agent `NAME[@VERSION]`")
	flags.StringArrayVar(&f.shared, "environment", nil, "work in the shared environment with this `ID` (repeatable)")
	f.workspace.Register(command)
	f.input.Register(command)
	f.settings.Register(command)
	return command
}

func (f *threadCreateFlags) run(ctx context.Context, api *client.Client, args []string) (err error) {
	cwd, err := worktree.WorkingDir()
	if err != nil {
		return err
	}
	parse := f.settings.Parse
	if f.workspace.Clones() {
		parse = f.settings.ParseForElsewhere
	}
	if f.request.Settings, err = parse(cwd); err != nil {
		return err
	}
	worktree.MakeRelative(f.request.GetSettings().GetPermissions().GetWritablePaths(), cwd)
	if len(args) > 0 {
		f.request.Input, err = f.input.Parse(args)
	} else if f.input.Given() {
		err = exit.Usage.Errorf("--image, --file and --output-schema need a task")
	}
	if err == nil && f.agent != "" {
		f.request.Agent, err = cmdline.Agent(f.agent)
	}
	if err != nil {
		return err
	}
	own, err := f.choose(ctx, api)
	if err != nil {
		return err
	}
	stop := task.ShowCreation(api, own)
	created, err := api.Threads.CreateThread(ctx, &f.request)
	if stop(); err != nil {
		return output.Quoted(exit.Refusal(err))
	}
	return output.Say(ctx, created, "%s", created.GetThread().GetId())
}

// choose gives the request its environments, and returns the one that is to be made, if any is.
func (f *threadCreateFlags) choose(ctx context.Context, api *client.Client) (*spindlev1.EnvironmentSpec, error) {
	own, err := f.workspace.Parse(ctx)
	if own != nil && f.request.GetAgent() != nil {
		own, err = task.LayOverAgent(ctx, api, f.request.GetAgent(), own)
	}
	if own != nil {
		f.request.Environments = []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: own}}}
	}
	for _, id := range f.shared {
		f.request.Environments = append(f.request.Environments, &spindlev1.EnvironmentChoice{Choice: &spindlev1.EnvironmentChoice_Id{Id: id}})
	}
	return own, err
}

type threadSendFlags struct {
	input                    taskflags.Input
	ifBusy                   string
	command, review, compact bool
}

func threadSendCommand() *cobra.Command {
	f := new(threadSendFlags)
	command := remote.Command("send THREAD [TEXT]", "Start a turn or steer the running one, and print its id", cobra.MinimumNArgs(1), f.run)
	flags := command.Flags()
	flags.StringVar(&f.ifBusy, "if-busy", "", "if a turn is running, take this `ACTION`: steer (default), queue or refuse")
	flags.BoolVar(&f.command, "command", false, "run the text as your own shell command, with no model")
	flags.BoolVar(&f.review, "review", false, "have the model review what the text says, or else what is not committed")
	flags.BoolVar(&f.compact, "compact", false, "have the history summarised")
	f.input.Register(command)
	for _, attachment := range []string{"image", "file", "output-schema"} {
		command.MarkFlagsMutuallyExclusive("command", "review", "compact", attachment)
	}
	return command
}

func (f *threadSendFlags) parse(words []string) (*spindlev1.Input, error) {
	switch {
	case f.compact && len(words) > 0:
		return nil, exit.Usage.Errorf("--compact takes no text")
	case f.compact:
		return &spindlev1.Input{Task: &spindlev1.Input_Compact{Compact: &spindlev1.Compact{}}}, nil
	case f.review && len(words) == 0:
		return &spindlev1.Input{Task: &spindlev1.Input_Review{Review: &spindlev1.Review{}}}, nil
	}
	input, err := f.input.Parse(words)
	if f.command {
		input = &spindlev1.Input{Task: &spindlev1.Input_Command{Command: input.GetText()}}
	} else if f.review {
		input = &spindlev1.Input{Task: &spindlev1.Input_Review{Review: &spindlev1.Review{Target: &spindlev1.Review_Instructions{Instructions: input.GetText()}}}}
	}
	return input, err
}

func (f *threadSendFlags) run(ctx context.Context, api *client.Client, args []string) (err error) {
	request := &spindlev1.SubmitInputRequest{ThreadId: args[0]}
	if request.IfBusy, err = cmdline.Enum[spindlev1.IfBusy]("--if-busy", f.ifBusy); err != nil {
		return err
	}
	if request.Input, err = f.parse(args[1:]); err != nil {
		return err
	}
	routing, err := api.Threads.SubmitInput(ctx, request)
	if err != nil {
		return err
	} else if routing.GetRoute() == spindlev1.Route_ROUTE_REFUSED {
		return exit.Failed.Errorf("the input was refused (%s), since turn %s is running: send it with --if-busy queue", enum.Name(routing.GetRefusal()), routing.GetTurnId())
	}
	output.Remark(terminal.Dim, enum.Name(routing.GetRoute())+":", "follow it with: spindle thread follow "+args[0])
	return output.Say(ctx, routing, "%s", routing.GetTurnId())
}

func threadInterruptCommand() *cobra.Command {
	return remote.Command("interrupt THREAD [TURN]", "Stop the running turn, or withdraw a queued one", cobra.RangeArgs(1, 2), interruptTurn)
}

func interruptTurn(ctx context.Context, api *client.Client, args []string) error {
	stopped, err := api.Threads.InterruptTurn(ctx, &spindlev1.InterruptTurnRequest{ThreadId: args[0], TurnId: cmdline.Arg(args, 1)})
	if err != nil {
		return err
	} else if stopped.GetTurnId() == "" {
		return output.Say(ctx, stopped, "There was no turn to stop.")
	}
	return output.Say(ctx, stopped, "Stopping turn %s.", stopped.GetTurnId())
}
