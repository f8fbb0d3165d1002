package work

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/task"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type answerFlags struct {
	decision, reason string
	replies          map[string]string
}

func answerCommand() *cobra.Command {
	f := new(answerFlags)
	command := remote.Command("answer THREAD [QUESTION]", "Answer a question that the inbox lists", cobra.RangeArgs(1, 2), f.run)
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
		return cmdline.NeedFlag(command, "decision", "reason", "reply")
	}
	return command
}

func (f *answerFlags) run(ctx context.Context, api *client.Client, args []string) (err error) {
	request := &spindlev1.AnswerQuestionRequest{ThreadId: args[0], QuestionId: cmdline.Arg(args, 1), Answer: &spindlev1.Answer{Reason: f.reason}}
	for prompt, text := range f.replies {
		request.Answer.Replies = append(request.Answer.Replies, &spindlev1.Reply{PromptId: prompt, Values: []string{text}})
	}
	if f.decision == "" {
		err = askPerson(ctx, api, request)
	} else {
		request.Answer.Decision, err = cmdline.Enum[spindlev1.Decision]("--decision", f.decision)
	}
	if err == nil {
		_, err = api.Threads.AnswerQuestion(ctx, request)
	}
	return err
}

// askPerson fills in the answer to the request's question or, if it names none, to the thread's oldest.
func askPerson(ctx context.Context, api *client.Client, request *spindlev1.AnswerQuestionRequest) error {
	asker, isPerson := task.NewAsker(false)
	if !isPerson {
		return exit.Usage.Errorf("nobody can be asked here: give the question's id and --decision, or run at a terminal")
	}
	thread, err := remote.Thread(ctx, api, request.GetThreadId())
	if err != nil {
		return err
	}
	i := slices.IndexFunc(thread.GetQuestions(), func(q *spindlev1.Question) bool {
		return request.GetQuestionId() == "" || q.GetId() == request.GetQuestionId()
	})
	if i < 0 {
		return exit.Failed.Errorf("no such question waits for an answer: see `spindle inbox`")
	}
	question := thread.GetQuestions()[i]
	return action.Attended(ctx, func(user action.Attention) error {
		request.QuestionId, request.Answer = question.GetId(), asker.Ask(user.Interrupted, question, thread.GetSettings())
		return user.Interrupted.Err()
	})
}
