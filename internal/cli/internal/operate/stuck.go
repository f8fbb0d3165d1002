package operate

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/recordfile"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const stuckPageSize = 500

type stuckFlags struct {
	request spindlev1.ListStuckTurnsRequest
	silence string
	json    bool
}

func stuckCommand() *cobra.Command {
	f := &stuckFlags{}
	command := remote.Command("stuck", "List the running turns that have gone silent, and why", cobra.NoArgs, f.run)
	command.Example = `  spindle stuck
  spindle stuck --for 2d --waiting --tenant search`
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.silence, "for", "10m", "list those that have logged nothing for `DURATION`")
	flags.BoolVar(&f.request.Waiting, "waiting", false, "also list those that wait for an answer, a signal, a time or another agent")
	flags.StringVar(&f.request.Tenant, "tenant", "", "list only those of the tenant `NAME`")
	flags.BoolVar(&f.json, "json", false, "print the answer as JSON")
	return command
}

func (f *stuckFlags) run(ctx context.Context, api *client.Client, _ []string) error {
	silence, err := recordfile.ParseDuration(f.silence)
	if err != nil {
		return exit.Usage.Errorf("--for is %q: use a duration such as 10m or 2d", f.silence)
	}
	f.request.SilentFor, f.request.PageSize = durationpb.New(silence), stuckPageSize
	var turns []*spindlev1.StuckTurn
	for more := true; more; more = f.request.GetPageToken() != "" {
		page, err := api.StuckTurns.ListStuckTurns(ctx, &f.request)
		if err != nil {
			return err
		}
		turns, f.request.PageToken = append(turns, page.GetTurns()...), page.GetNextPageToken()
	}
	slices.SortFunc(turns, func(a, b *spindlev1.StuckTurn) int {
		return a.GetSilentSince().AsTime().Compare(b.GetSilentSince().AsTime())
	})
	if f.json {
		return terminal.JSONLines{Out: os.Stdout}.Write(&spindlev1.ListStuckTurnsResponse{Turns: turns})
	}
	table := output.NewTable("SILENT", "TENANT", "THREAD", "TURN", "CAUSE", "DETAIL")
	for _, turn := range turns {
		silent := time.Since(turn.GetSilentSince().AsTime()).Round(time.Second)
		table.Row(silent.String(), turn.GetTenant(), turn.GetThreadId(), turn.GetTurnId(), enum.Name(turn.GetCause()), turn.GetDetail())
	}
	return table.Flush()
}
