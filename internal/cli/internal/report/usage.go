package report

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func usageCommand() *cobra.Command {
	var tenant, threadID string
	command := remote.Command(
		"usage", "Show what a tenant or a thread has used, against its limits", cobra.NoArgs,
		func(ctx context.Context, api *client.Client, _ []string) error {
			if threadID != "" {
				return showThreadUsage(ctx, api, threadID)
			}
			return showTenantUsage(ctx, api, tenant)
		},
	)
	command.Flags().StringVar(&tenant, "tenant", "", "as an operator, show the tenant `NAME` in place of your own")
	command.Flags().StringVar(&threadID, "thread", "", "show the budget of the thread `ID`")
	command.MarkFlagsMutuallyExclusive("tenant", "thread")
	return command
}

func showThreadUsage(ctx context.Context, api *client.Client, threadID string) error {
	budget, err := api.Usage.GetThreadUsage(ctx, &spindlev1.GetThreadUsageRequest{ThreadId: threadID})
	if err != nil {
		return err
	}
	return listBudget(budget).Show(ctx, budget)
}

func showTenantUsage(ctx context.Context, api *client.Client, tenant string) error {
	usage, err := api.Usage.GetUsage(ctx, &spindlev1.GetUsageRequest{Tenant: tenant})
	if err != nil {
		return err
	}
	table, quotas := listBudget(usage.GetBudget()), usage.GetQuotas()
	table.Row("storage", wording.Size(usage.GetStorageBytes()), "", limitText(quotas.GetStorageBytes(), wording.Size), "")
	table.Row("running turns", wording.Count(usage.GetRunningTurns()), "", limitText(int64(quotas.GetRunningTurns()), wording.Count), "")
	table.Row("queued turns", wording.Count(usage.GetQueuedTurns()), "", limitText(int64(quotas.GetQueuedTurns()), wording.Count), "")
	table.Row("sandboxes", wording.Count(usage.GetSandboxes()), "", limitText(int64(quotas.GetSandboxes()), wording.Count), "")
	table.Row("requests a minute", "", "", limitText(int64(quotas.GetRequestsPerMinute()), wording.Count), "")
	table.Row("weight", "", "", strconv.Itoa(int(quotas.GetWeight())), "")
	return table.Show(ctx, usage)
}

func listBudget(budget *spindlev1.BudgetUsage) output.Table {
	table := output.NewTable("WHAT", "USED", "RESERVED", "LIMIT", "STARTS AGAIN")
	row := func(what string, of func(*spindlev1.Spend) int64, format func(int64) string) {
		table.Row(what, format(of(budget.GetSpent())), format(of(budget.GetReserved())), limitText(of(budget.GetLimit()), format), output.Time(budget.GetEndTime()))
	}
	row("tokens", (*spindlev1.Spend).GetTokens, wording.Count)
	row("money", (*spindlev1.Spend).GetNanoUsd, wording.Dollars)
	return table
}

func limitText(limit int64, format func(int64) string) string {
	if limit == 0 {
		return "none"
	}
	return format(limit)
}
