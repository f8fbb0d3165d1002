package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type threadCreateFlags struct {
	request   spindlev1.CreateThreadRequest
	input     inputFlags
	settings  settingsFlags
	workspace workspaceFlags
	shared    []string
	agent     string
}

func threadCreateCommand() *cobra.Command {
	f := new(threadCreateFlags)
	command := serverCommand(serverAction{"create [TASK]", "Make a thread, start its task if there is one, and print its id", cobra.ArbitraryArgs, f.run})
	command.Long = command.Short + ".\nWith no flag for its workspace, it gets its agent's, or else an empty one. A TASK of \"-\" is read from standard input."
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.request.Name, "name", "", "call it `NAME`")
	flags.StringVar(&f.request.Key, "key", "", "if a thread has this `KEY` already, print that one's id and do nothing")
	flags.StringToStringVar(&f.request.Labels, "label", nil, "give it the label `NAME=VALUE` (repeatable)")
	flags.StringVar(&f.agent, "agent", "", "run the agent `NAME[@VERSION]`")
	flags.StringArrayVar(&f.shared, "environment", nil, "work in the shared environment with this `ID` (repeatable)")
	f.workspace.register(command)
	f.input.register(command)
	f.settings.register(command)
	return command
}

func (f *threadCreateFlags) run(ctx context.Context, api *client.Client, args []string) (err error) {
	cwd, err := realWorkingDir()
	if err != nil {
		return err
	}
	if f.request.Settings, err = f.settings.parse(cwd); err != nil {
		return err
	}
	makeRelative(f.request.GetSettings().GetPermissions().GetWritablePaths(), cwd)
	if len(args) > 0 {
		f.request.Input, err = f.input.parse(args)
	} else if len(f.input.images)+len(f.input.files)+len(f.input.schema) > 0 {
		err = exitUsage.errorf("--image, --file and --output-schema need a task")
	}
	if err == nil && f.agent != "" {
		f.request.Agent, err = parseAgent(f.agent)
	}
	if err != nil {
		return err
	}
	own, err := f.choose(ctx, api)
	if err != nil {
		return err
	}
	stop := showCreation(api, own)
	created, err := api.Threads.CreateThread(ctx, &f.request)
	if stop(); err != nil {
		return showOutput(refusal(err))
	}
	return say(ctx, created, "%s", created.GetThread().GetId())
}

// choose gives the request its environments, and returns the one that is to be made, if any is.
func (f *threadCreateFlags) choose(ctx context.Context, api *client.Client) (*spindlev1.EnvironmentSpec, error) {
	own, err := f.workspace.parse(ctx)
	if own != nil && f.request.GetAgent() != nil {
		own, err = layOverAgents(ctx, api, f.request.GetAgent(), own)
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
	input                    inputFlags
	ifBusy                   string
	command, review, compact bool
}

func threadSendCommand() *cobra.Command {
	f := new(threadSendFlags)
	command := serverCommand(serverAction{"send THREAD [TEXT]", "Start a turn or steer the running one, and print its id", cobra.MinimumNArgs(1), f.run})
	flags := command.Flags()
	flags.StringVar(&f.ifBusy, "if-busy", "", "if a turn is running, take this `ACTION`: steer (default), queue or refuse")
	flags.BoolVar(&f.command, "command", false, "run the text as your own shell command, with no model")
	flags.BoolVar(&f.review, "review", false, "have the model review what the text says, or else what is not committed")
	flags.BoolVar(&f.compact, "compact", false, "have the history summarised")
	f.input.register(command)
	for _, attachment := range []string{"image", "file", "output-schema"} {
		command.MarkFlagsMutuallyExclusive("command", "review", "compact", attachment)
	}
	return command
}

func (f *threadSendFlags) parse(words []string) (*spindlev1.Input, error) {
	switch {
	case f.compact && len(words) > 0:
		return nil, exitUsage.errorf("--compact takes no text")
	case f.compact:
		return &spindlev1.Input{Task: &spindlev1.Input_Compact{Compact: &spindlev1.Compact{}}}, nil
	case f.review && len(words) == 0:
		return &spindlev1.Input{Task: &spindlev1.Input_Review{Review: &spindlev1.Review{}}}, nil
	}
	input, err := f.input.parse(words)
	if f.command {
		input = &spindlev1.Input{Task: &spindlev1.Input_Command{Command: input.GetText()}}
	} else if f.review {
		input = &spindlev1.Input{Task: &spindlev1.Input_Review{Review: &spindlev1.Review{Target: &spindlev1.Review_Instructions{Instructions: input.GetText()}}}}
	}
	return input, err
}

func (f *threadSendFlags) run(ctx context.Context, api *client.Client, args []string) (err error) {
	request := &spindlev1.SubmitInputRequest{ThreadId: args[0]}
	if request.IfBusy, err = parseEnum[spindlev1.IfBusy]("--if-busy", f.ifBusy); err != nil {
		return err
	}
	if request.Input, err = f.parse(args[1:]); err != nil {
		return err
	}
	routing, err := api.Threads.SubmitInput(ctx, request)
	if err != nil {
		return err
	} else if routing.GetRoute() == spindlev1.Route_ROUTE_REFUSED {
		return exitFailed.errorf("the input was refused (%s), since turn %s is running: send it with --if-busy queue", enum.Name(routing.GetRefusal()), routing.GetTurnId())
	}
	remark(terminal.Dim, enum.Name(routing.GetRoute())+":", "follow it with: spindle thread follow "+args[0])
	return say(ctx, routing, "%s", routing.GetTurnId())
}

func threadInterruptCommand() *cobra.Command {
	return serverCommand(serverAction{"interrupt THREAD [TURN]", "Stop the running turn, or withdraw a queued one", cobra.RangeArgs(1, 2), interruptTurn})
}

func interruptTurn(ctx context.Context, api *client.Client, args []string) error {
	stopped, err := api.Threads.InterruptTurn(ctx, &spindlev1.InterruptTurnRequest{ThreadId: args[0], TurnId: optional(args, 1)})
	if err != nil {
		return err
	} else if stopped.GetTurnId() == "" {
		return say(ctx, stopped, "There was no turn to stop.")
	}
	return say(ctx, stopped, "Stopping turn %s.", stopped.GetTurnId())
}

type answerFlags struct {
	decision, reason string
	replies          map[string]string
}

func answerCommand() *cobra.Command {
	f := new(answerFlags)
	command := serverCommand(serverAction{"answer THREAD [QUESTION]", "Answer a question that the inbox lists", cobra.RangeArgs(1, 2), f.run})
	command.Long = command.Short + ".\nAt a terminal it shows the question, and asks. With --decision, name the question, so that you answer no other than the one that you saw."
	command.Example = `  spindle answer "$THREAD"
  spindle answer "$THREAD" "$QUESTION" --decision decline --reason "use the staging database"`
	command.Flags().StringVar(&f.decision, "decision", "", "give this `ANSWER`: accept, accept-for-thread, accept-prefix, decline or cancel")
	command.Flags().StringVar(&f.reason, "reason", "", "with a refusal, tell the model this `TEXT`")
	command.Flags().StringToStringVar(&f.replies, "reply", nil, "answer one of the agent's own questions, as `PROMPT_ID=TEXT` (repeatable)")
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if f.decision != "" && len(args) < 2 {
			return errors.New("--decision needs the question's id, from `spindle inbox`")
		}
		return needFlag(command, "decision", "reason", "reply")
	}
	return command
}

func (f *answerFlags) run(ctx context.Context, api *client.Client, args []string) (err error) {
	request := &spindlev1.AnswerQuestionRequest{ThreadId: args[0], QuestionId: optional(args, 1), Answer: &spindlev1.Answer{Reason: f.reason}}
	for prompt, text := range f.replies {
		request.Answer.Replies = append(request.Answer.Replies, &spindlev1.Reply{PromptId: prompt, Values: []string{text}})
	}
	if f.decision == "" {
		err = askPerson(ctx, api, request)
	} else {
		request.Answer.Decision, err = parseEnum[spindlev1.Decision]("--decision", f.decision)
	}
	if err == nil {
		_, err = api.Threads.AnswerQuestion(ctx, request)
	}
	return err
}

// askPerson fills in the answer to the request's question or, if it names none, to the thread's oldest.
func askPerson(ctx context.Context, api *client.Client, request *spindlev1.AnswerQuestionRequest) error {
	asker, isPerson := newAsker(nil)
	if !isPerson {
		return exitUsage.errorf("nobody can be asked here: give the question's id and --decision, or run at a terminal")
	}
	thread, err := getThread(ctx, api, request.GetThreadId())
	if err != nil {
		return err
	}
	i := slices.IndexFunc(thread.GetQuestions(), func(q *spindlev1.Question) bool {
		return request.GetQuestionId() == "" || q.GetId() == request.GetQuestionId()
	})
	if i < 0 {
		return exitFailed.errorf("no such question waits for an answer: see `spindle inbox`")
	}
	question := thread.GetQuestions()[i]
	return attended(ctx, func(user attention) error {
		request.QuestionId, request.Answer = question.GetId(), asker.Ask(user.interrupted, question, thread.GetSettings())
		return user.interrupted.Err()
	})
}
