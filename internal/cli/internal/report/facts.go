package report

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func factCommand() *cobra.Command {
	var limit uint
	group := remote.Group(&cobra.Command{Use: "fact", Short: "Read the records of finished turns", Long: "A fact has a turn's outcome, time and cost, and outlives its thread."},
		remote.Command("list [THREAD]", "List the tenant's facts, or a thread's, newest first", cobra.MaximumNArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			listed, err := remote.AllPages(ctx, api.Facts.ListFacts, &spindlev1.ListFactsRequest{ThreadId: cmdline.Arg(args, 0)}, limit)
			if err != nil {
				return err
			}
			return factTable(listed.GetFacts()...).Show(ctx, listed)
		}),
		remote.Command("get TURN", "Show a turn's fact", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			fact, err := api.Facts.GetFact(ctx, &spindlev1.GetFactRequest{TurnId: args[0]})
			if err != nil {
				return err
			}
			return factTable(fact).Show(ctx, fact)
		}),
	)
	remote.RegisterLimit(cmdline.Subcommand(group, "list"), &limit)
	return group
}

func factTable(facts ...*spindlev1.TurnFact) output.Table {
	table := output.NewTable("TURN", "ENDED", "STATUS", "MODEL", "TOOK", "TOKENS", "COST", "LABELS")
	for _, fact := range facts {
		table.Row(fact.GetTurnId(), output.Time(fact.GetEndTime()), enum.Name(fact.GetStatus()), fact.GetModel(),
			wording.Duration(fact.GetProfile().GetDurationMs()), wording.Count(fact.GetSpend().GetTokens()), wording.Dollars(fact.GetSpend().GetNanoUsd()), output.Labels(fact.GetLabels()))
	}
	return table
}
