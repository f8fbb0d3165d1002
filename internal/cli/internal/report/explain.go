package report

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type explainFlags struct {
	request    spindlev1.ExplainStepRequest
	server     *string
	body, json bool
}

func explainCommand() *cobra.Command {
	var f explainFlags
	command := &cobra.Command{
		Use:   "explain THREAD",
		Short: "Show what the model was sent in a step, and why",
		Long: `Shows which layer set each setting, which instruction files were used, cut or skipped,
the tokens of each part of the prompt, and where the cached prefix broke.

The key of the server is in SPINDLE_TOKEN.`,
		Example: `  spindle explain $THREAD --find "never use tabs"
  spindle explain $THREAD --step 12 --request | jq .`,
		Args: cobra.ExactArgs(1),
		RunE: action.Of(f.run),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Int64Var(&f.request.Step, "step", 0, "explain step `N`, counting over all the thread's turns (default the last)")
	flags.StringVar(&f.request.Find, "find", "", "say where the prompt has this `TEXT`, or that it has not")
	flags.BoolVar(&f.body, "request", false, "print the request's body, exactly as it was sent")
	flags.BoolVar(&f.json, "json", false, "print the explanation as JSON")
	f.server = remote.Flag(flags)
	command.MarkFlagsMutuallyExclusive("request", "json")
	command.MarkFlagsMutuallyExclusive("request", "find")
	return command
}

func (f *explainFlags) run(ctx context.Context, args []string) error {
	api, err := remote.Dial(ctx, *f.server)
	if err != nil {
		return err
	}
	defer api.Close()
	f.request.ThreadId, f.request.IncludeBody = args[0], f.body
	explanation, err := api.Threads.ExplainStep(ctx, &f.request)
	if err != nil {
		return exit.Refusal(err)
	}
	switch look := terminal.LookOf(os.Stdout); {
	case f.json:
		return terminal.JSONLines{Out: os.Stdout}.Write(explanation)
	case !f.body:
		return terminal.Explain(os.Stdout, look, explanation, f.request.GetFind())
	case look.Width > 0:
		_, err = os.Stdout.WriteString(terminal.Harmless(string(explanation.GetBody())) + "\n")
	default:
		_, err = os.Stdout.Write(explanation.GetBody())
	}
	return err
}
