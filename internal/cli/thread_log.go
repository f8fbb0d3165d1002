package cli

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// turnNamed returns the second argument, or else the last turn of the thread that the first names.
func turnNamed(ctx context.Context, api *client.Client, args []string) (*spindlev1.Turn, error) {
	turnID := optional(args, 1)
	if turnID == "" {
		thread, err := getThread(ctx, api, args[0])
		if err != nil {
			return nil, err
		} else if turnID = thread.GetLastTurnId(); turnID == "" {
			return nil, exitUsage.errorf("the thread has had no turn yet")
		}
	}
	return api.Threads.GetTurn(ctx, &spindlev1.GetTurnRequest{ThreadId: args[0], TurnId: turnID})
}

func viewFor(ctx context.Context) terminal.View {
	if wantsJSON(ctx) {
		return terminal.JSONLines{Out: os.Stdout}
	}
	return terminal.NewTranscript(os.Stdout, terminal.LookOf(os.Stdout))
}

func threadFollowCommand() *cobra.Command {
	command := serverCommand(serverAction{"follow THREAD [TURN]", "Show a thread's last turn, or another, from its start to its end", cobra.RangeArgs(1, 2), followTurn})
	command.Long = command.Short + ".\nIt exits as \"spindle run\" does. It answers no question, and Ctrl-C leaves the turn running."
	return command
}

func followTurn(ctx context.Context, api *client.Client, args []string) error {
	turn, err := turnNamed(ctx, api, args)
	if err != nil {
		return err
	}
	watch := terminal.Watch{Client: api, ThreadID: args[0], TurnID: turn.GetId(), View: viewFor(ctx)}
	if turn, err = watch.Run(ctx); err != nil {
		return err
	}
	return outcome(turn)
}

func costText(spend *spindlev1.Spend) (tokens, money string) {
	return wording.Count(spend.GetTokens()), wording.Dollars(spend.GetNanoUsd())
}

func threadTurnsCommand() *cobra.Command {
	var limit uint
	command := serverCommand(serverAction{"turns THREAD", "List a thread's turns, newest first", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
		listed, err := allPages(ctx, api.Threads.ListTurns, &spindlev1.ListTurnsRequest{ThreadId: args[0], NewestFirst: true}, limit)
		if err != nil {
			return err
		}
		table := newListing("TURN", "STATUS", "STARTED", "TOOK", "TOKENS", "COST", "RESULT")
		for _, turn := range listed.GetTurns() {
			tokens, money := costText(turn.GetSpend())
			table.row(turn.GetId(), enum.Name(turn.GetStatus()), timeText(turn.GetStartTime()), wording.Duration(turn.GetProfile().GetDurationMs()),
				tokens, money, abridged(cmp.Or(turn.GetError().GetMessage(), turn.GetAnswer())))
		}
		return table.show(ctx, listed)
	}})
	registerLimit(command, &limit)
	return command
}

func showTurn(ctx context.Context, api *client.Client, args []string) error {
	turn, err := turnNamed(ctx, api, args)
	if err != nil {
		return err
	}
	table := newListing("turn", turn.GetId())
	table.fields("status", enum.Name(turn.GetStatus()), "model", turn.GetSettings().GetModel(), "started", timeText(turn.GetStartTime()), "trace", turn.GetTraceId())
	if turn.GetEndTime() != nil {
		tokens, money := costText(turn.GetSpend())
		table.fields("took", wording.Duration(turn.GetProfile().GetDurationMs()), "tokens", tokens, "cost", money,
			"changes", wording.Changes(turn.GetDiffs()), "error", turn.GetError().GetMessage(), "answer", turn.GetAnswer())
	}
	return table.show(ctx, turn)
}

func threadItemsCommand() *cobra.Command {
	var limit uint
	command := serverCommand(serverAction{"items THREAD [TURN]", "List the messages, calls and results, newest first", cobra.RangeArgs(1, 2), func(ctx context.Context, api *client.Client, args []string) error {
		listed, err := allPages(ctx, api.Threads.ListItems, &spindlev1.ListItemsRequest{ThreadId: args[0], TurnId: optional(args, 1), NewestFirst: true}, limit)
		if err != nil {
			return err
		}
		table := newListing("TIME", "KIND", "TEXT")
		for _, item := range listed.GetItems() {
			kind, gist := gistOf(item)
			table.row(timeText(item.GetEndTime()), kind, abridged(gist))
		}
		return table.show(ctx, listed)
	}})
	registerLimit(command, &limit)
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
	return "reasoning", optional(item.GetReasoning().GetSummary(), 0)
}

func factCommand() *cobra.Command {
	var limit uint
	group := serverGroup(&cobra.Command{Use: "fact", Short: "Read the records of finished turns", Long: "A fact has a turn's outcome, time and cost, and outlives its thread."},
		serverAction{"list [THREAD]", "List the tenant's facts, or a thread's, newest first", cobra.MaximumNArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			listed, err := allPages(ctx, api.Facts.ListFacts, &spindlev1.ListFactsRequest{ThreadId: optional(args, 0)}, limit)
			if err != nil {
				return err
			}
			return factTable(listed.GetFacts()...).show(ctx, listed)
		}},
		serverAction{"get TURN", "Show a turn's fact", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			fact, err := api.Facts.GetFact(ctx, &spindlev1.GetFactRequest{TurnId: args[0]})
			if err != nil {
				return err
			}
			return factTable(fact).show(ctx, fact)
		}},
	)
	registerLimit(actionNamed(group, "list"), &limit)
	return group
}

func factTable(facts ...*spindlev1.TurnFact) listing {
	table := newListing("TURN", "ENDED", "STATUS", "MODEL", "TOOK", "TOKENS", "COST", "LABELS")
	for _, fact := range facts {
		tokens, money := costText(fact.GetSpend())
		table.row(fact.GetTurnId(), timeText(fact.GetEndTime()), enum.Name(fact.GetStatus()), fact.GetModel(),
			wording.Duration(fact.GetProfile().GetDurationMs()), tokens, money, labelsText(fact.GetLabels()))
	}
	return table
}

func modelsCommand() *cobra.Command {
	return serverCommand(serverAction{"models [PROVIDER]", "List the models of the default provider, or of another", cobra.MaximumNArgs(1), listModels})
}

func listModels(ctx context.Context, api *client.Client, args []string) error {
	listed, err := api.Models.ListModels(ctx, &spindlev1.ListModelsRequest{ModelProvider: optional(args, 0)})
	if err != nil {
		return err
	}
	table := newListing("MODEL", "DEFAULT", "CONTEXT", "IMAGES", "EFFORTS")
	for _, model := range listed.GetModels() {
		if isDefault := model.GetName() == listed.GetDefaults().GetModel(); isDefault || !model.GetHidden() {
			table.row(model.GetName(), strconv.FormatBool(isDefault), wording.Count(model.GetContextWindow()), strconv.FormatBool(model.GetAcceptsImages()), strings.Join(model.GetReasoningEfforts(), ","))
		}
	}
	return table.show(ctx, listed)
}
