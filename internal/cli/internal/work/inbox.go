package work

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func inboxCommand() *cobra.Command {
	return remote.Command(
		"inbox", "List the questions that wait for an answer, in all threads", cobra.NoArgs,
		func(ctx context.Context, api *client.Client, _ []string) error {
			inbox, err := remote.AllPages(ctx, api.Threads.ListInbox, &spindlev1.ListInboxRequest{}, 0)
			if err != nil {
				return err
			}
			table := output.NewTable("THREAD", "QUESTION", "TITLE", "ASKS", "ABOUT")
			for _, thread := range inbox.GetThreads() {
				for _, question := range thread.GetQuestions() {
					about := cmp.Or(question.GetCommand().GetCommand(), question.GetMcpTool().GetTool(), question.GetClientTool().GetName(), question.GetReason())
					table.Row(thread.GetId(), question.GetId(), output.Abridged(wording.Title(thread)), wording.Asks(question), output.Abridged(about))
				}
			}
			return table.Show(ctx, inbox)
		},
	)
}
