package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const inboxCellBytes = 60

func inboxCommand() *cobra.Command {
	return serverCommand(serverAction{
		"inbox", "List the questions that wait for an answer, in all threads", cobra.NoArgs,
		func(ctx context.Context, api *client.Client, _ []string) error {
			inbox, err := allPages(ctx, api.Threads.ListInbox, &spindlev1.ListInboxRequest{}, 0)
			if err != nil {
				return err
			}
			table := newListing("THREAD", "QUESTION", "TITLE", "ASKS", "ABOUT")
			for _, thread := range inbox.GetThreads() {
				for _, question := range thread.GetQuestions() {
					about := cmp.Or(question.GetCommand().GetCommand(), question.GetMcpTool().GetTool(), question.GetClientTool().GetName(), question.GetReason())
					table.row(thread.GetId(), question.GetId(), abridged(wording.Title(thread)), wording.Asks(question), abridged(about))
				}
			}
			return table.show(ctx, inbox)
		},
	})
}

func abridged(cell string) string { return text.Clip(cell, inboxCellBytes) }
