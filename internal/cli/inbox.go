package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const inboxCellBytes = 60

func inboxCommand() *cobra.Command {
	var asJSON bool
	command := serverCommand(serverAction{
		"inbox", "List the questions that wait for an answer, in all threads", cobra.NoArgs,
		func(ctx context.Context, api *client.Client, _ []string) error {
			inbox, err := readInbox(ctx, api)
			if err != nil {
				return err
			} else if asJSON {
				return terminal.JSONLines{Out: os.Stdout}.Write(inbox)
			}
			table := newListing("THREAD", "QUESTION", "TITLE", "ASKS", "ABOUT")
			for _, thread := range inbox.GetThreads() {
				for _, question := range thread.GetQuestions() {
					about := cmp.Or(question.GetCommand().GetCommand(), question.GetMcpTool().GetTool(), question.GetClientTool().GetName(), question.GetReason())
					table.row(thread.GetId(), question.GetId(), abridged(wording.Title(thread)), wording.Asks(question), abridged(about))
				}
			}
			return table.Flush()
		},
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print the threads and their questions as JSON")
	return command
}

func readInbox(ctx context.Context, api *client.Client) (*spindlev1.ListInboxResponse, error) {
	whole, request := &spindlev1.ListInboxResponse{}, &spindlev1.ListInboxRequest{}
	for {
		page, err := api.Threads.ListInbox(ctx, request)
		whole.Threads = append(whole.Threads, page.GetThreads()...)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return whole, err
		}
	}
}

func abridged(cell string) string {
	if len(cell) <= inboxCellBytes {
		return cell
	}
	return text.Head(cell, inboxCellBytes) + "…"
}
