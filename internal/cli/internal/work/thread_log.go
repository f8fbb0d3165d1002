package work

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func viewFor(ctx context.Context) terminal.View {
	if output.WantsJSON(ctx) {
		return terminal.JSONLines{Out: os.Stdout}
	}
	return terminal.NewTranscript(os.Stdout, terminal.LookOf(os.Stdout))
}

func threadFollowCommand() *cobra.Command {
	command := remote.Command("follow THREAD [TURN]", "Show a thread's last turn, or another, from its start to its end", cobra.RangeArgs(1, 2), followTurn)
	command.Long = command.Short + ".\nIt exits as \"spindle run\" does. It answers no question, and Ctrl-C leaves the turn running."
	return command
}

func followTurn(ctx context.Context, api *client.Client, args []string) error {
	turn, err := remote.Turn(ctx, api, args)
	if err != nil {
		return err
	}
	watch := terminal.Watch{Client: api, ThreadID: args[0], TurnID: turn.GetId(), View: viewFor(ctx)}
	if turn, err = watch.Run(ctx); err != nil {
		return err
	}
	return task.Outcome(turn)
}

func threadTurnsCommand() *cobra.Command {
	var limit uint
	command := remote.Command("turns THREAD", "List a thread's turns, newest first", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
		listed, err := remote.AllPages(ctx, api.Threads.ListTurns, &spindlev1.ListTurnsRequest{ThreadId: args[0], NewestFirst: true}, limit)
		if err != nil {
			return err
		}
		table := output.NewTable("TURN", "STATUS", "STARTED", "TOOK", "TOKENS", "COST", "RESULT")
		for _, turn := range listed.GetTurns() {
			table.Row(turn.GetId(), enum.Name(turn.GetStatus()), output.Time(turn.GetStartTime()), wording.Duration(turn.GetProfile().GetDurationMs()),
				wording.Count(turn.GetSpend().GetTokens()), wording.Dollars(turn.GetSpend().GetNanoUsd()), output.Abridged(cmp.Or(turn.GetError().GetMessage(), turn.GetAnswer())))
		}
		return table.Show(ctx, listed)
	})
	remote.RegisterLimit(command, &limit)
	return command
}

func showTurn(ctx context.Context, api *client.Client, args []string) error {
	turn, err := remote.Turn(ctx, api, args)
	if err != nil {
		return err
	}
	table := output.NewTable("turn", turn.GetId())
	table.Fields("status", enum.Name(turn.GetStatus()), "model", turn.GetSettings().GetModel(), "started", output.Time(turn.GetStartTime()), "trace", turn.GetTraceId())
	if turn.GetEndTime() != nil {
		table.Fields("took", wording.Duration(turn.GetProfile().GetDurationMs()), "tokens", wording.Count(turn.GetSpend().GetTokens()), "cost", wording.Dollars(turn.GetSpend().GetNanoUsd()),
			"changes", wording.Changes(turn.GetDiffs()), "error", turn.GetError().GetMessage(), "answer", turn.GetAnswer())
	}
	return table.Show(ctx, turn)
}

func threadItemsCommand() *cobra.Command {
	var limit uint
	command := remote.Command("items THREAD [TURN]", "List the messages, calls and results, newest first", cobra.RangeArgs(1, 2), func(ctx context.Context, api *client.Client, args []string) error {
		listed, err := remote.AllPages(ctx, api.Threads.ListItems, &spindlev1.ListItemsRequest{ThreadId: args[0], TurnId: cmdline.Arg(args, 1), NewestFirst: true}, limit)
		if err != nil {
			return err
		}
		table := output.NewTable("TIME", "KIND", "TEXT")
		for _, item := range listed.GetItems() {
			kind, gist := gistOf(item)
			table.Row(output.Time(item.GetEndTime()), kind, output.Abridged(gist))
		}
		return table.Show(ctx, listed)
	})
	remote.RegisterLimit(command, &limit)
	return command
}

func gistOf(item *spindlev1.Item) (kind, gist string) {
	firstText := func(parts []*spindlev1.Part) (text string) {
		for _, part := range parts {
			text = cmp.Or(text, part.GetText())
		}
		return text
	}
	switch content := item.GetKind().(type) {
	case *spindlev1.Item_UserMessage:
		return "user", firstText(content.UserMessage.GetParts())
	case *spindlev1.Item_AgentMessage:
		return "agent", content.AgentMessage.GetText()
	case *spindlev1.Item_ToolCall:
		title, _ := wording.Call(content.ToolCall)
		return "call", title
	case *spindlev1.Item_ToolResult:
		return "result", cmp.Or(content.ToolResult.GetCommand().GetOutput(), firstText(content.ToolResult.GetParts()))
	case *spindlev1.Item_ContextMessage:
		return "context", content.ContextMessage.GetKind()
	case *spindlev1.Item_Compaction:
		return "compaction", content.Compaction.GetSummary()
	}
	return "reasoning", cmdline.Arg(item.GetReasoning().GetSummary(), 0)
}
