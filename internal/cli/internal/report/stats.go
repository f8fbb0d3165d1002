package report

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type statsFlags struct {
	request                  spindlev1.GetStatsRequest
	since, until, month, per string
	csv, json                bool
}

func statsCommand() *cobra.Command {
	f := &statsFlags{}
	command := remote.Command("stats", "Show where turns' time, tokens and money went", cobra.NoArgs, f.run)
	command.Example = `  spindle stats --since 24h
  spindle stats --by model --per day --where outcome=failed
  spindle stats --everyone --month 2026-01 --by tenant,label:team --csv`
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.since, "since", "", "begin at `TIME`: 2026-01-31, an RFC 3339 time, or a duration ago such as 2h (default 30d)")
	flags.StringVar(&f.until, "until", "", "end before `TIME`")
	flags.StringVar(&f.month, "month", "", "cover the month `YYYY-MM`, in UTC")
	flags.StringSliceVar(&f.request.GroupBy, "by", nil, "group by `DIMENSIONS`, with commas: tenant, agent, model, provider, outcome, error, tool or label:NAME")
	flags.StringVar(&f.per, "per", "", "split by `INTERVAL`: minute, hour, day, week or month")
	flags.StringArrayVar(&f.request.Where, "where", nil, "count only the turns with `DIMENSION=VALUE` (repeatable)")
	flags.StringVar(&f.request.Tenant, "tenant", "", "as an operator, cover the tenant `NAME` in place of your own")
	flags.BoolVar(&f.request.Everyone, "everyone", false, "as an operator, cover all tenants")
	flags.BoolVar(&f.csv, "csv", false, "print every figure as CSV")
	flags.BoolVar(&f.json, "json", false, "print the answer as JSON")
	for _, pair := range [][]string{{"month", "since"}, {"month", "until"}, {"tenant", "everyone"}, {"csv", "json"}} {
		command.MarkFlagsMutuallyExclusive(pair...)
	}
	return command
}

func (f *statsFlags) period() (since, until *timestamppb.Timestamp, _ error) {
	if f.month != "" {
		start, err := time.Parse("2006-01", f.month)
		if err != nil {
			return nil, nil, exit.Usage.Errorf("--month is %q: use a year and a month, such as 2026-01", f.month)
		}
		return timestamppb.New(start), timestamppb.New(start.AddDate(0, 1, 0)), nil
	}
	since, badSince := cmdline.Time("--since", f.since)
	until, badUntil := cmdline.Time("--until", f.until)
	return cmp.Or(since, timestamppb.New(cmp.Or(until, timestamppb.Now()).AsTime().AddDate(0, 0, -30))), until, cmp.Or(badSince, badUntil)
}

func (f *statsFlags) run(ctx context.Context, api *client.Client, _ []string) error {
	var badPeriod, badInterval error
	f.request.Since, f.request.Until, badPeriod = f.period()
	f.request.Interval, badInterval = cmdline.Enum[spindlev1.StatsInterval]("--per", f.per)
	if err := cmp.Or(badPeriod, badInterval); err != nil {
		return err
	}
	stats, err := api.Stats.GetStats(ctx, &f.request)
	switch {
	case err != nil:
		return err
	case f.csv:
		return terminal.StatsCSV(os.Stdout, &f.request, stats)
	case f.json:
		return terminal.JSONLines{Out: os.Stdout}.Write(stats)
	}
	return terminal.Stats(os.Stdout, terminal.LookOf(os.Stdout), &f.request, stats)
}
