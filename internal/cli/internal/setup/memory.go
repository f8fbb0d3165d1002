package setup

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func memoryCommand() *cobra.Command {
	return remote.Group(&cobra.Command{
		Use:   "memory",
		Short: "Read and delete what agents remember",
		Long: `With features.memories, an agent's threads become notes, which are merged into a handbook and a summary.
The threads that run no agent share their memories, under the name "-".`,
		Example: `  spindle memory list reviewer
  spindle memory reset -`,
	},
		remote.Command("list [AGENT]", "List the tenant's memories, or one agent's, newest first", cobra.MaximumNArgs(1), listMemories),
		remote.Command("get ID", "Print a memory", cobra.ExactArgs(1), getMemory),
		remote.Command("delete ID", "Delete a memory and, with a note, all that was merged from it", cobra.ExactArgs(1), deleteMemory),
		remote.Command("reset AGENT", "Delete all of an agent's memories", cobra.ExactArgs(1), resetMemories),
	)
}

func memoryAgent(given string) (string, error) {
	switch given {
	case "":
		return "", exit.Usage.Errorf(`the agent's name is empty: use "-" for the threads that run none`)
	case "-":
		return "", nil
	}
	return given, nil
}

func listMemories(ctx context.Context, api *client.Client, args []string) error {
	request := &spindlev1.ListMemoriesRequest{}
	if len(args) > 0 {
		agent, err := memoryAgent(args[0])
		if err != nil {
			return err
		}
		request.Agent = &agent
	}
	listed, err := remote.AllPages(ctx, api.Memories.ListMemories, request, 0)
	if err != nil {
		return err
	}
	table := output.NewTable("ID", "AGENT", "KIND", "CREATED", "TITLE")
	for _, each := range listed.GetMemories() {
		table.Row(each.GetId(), each.GetAgent(), enum.Name(each.GetKind()), output.Time(each.GetCreateTime()), each.GetTitle())
	}
	return table.Show(ctx, listed)
}

func getMemory(ctx context.Context, api *client.Client, args []string) error {
	found, err := api.Memories.GetMemory(ctx, &spindlev1.GetMemoryRequest{MemoryId: args[0]})
	if err != nil {
		return err
	}
	return output.File(ctx, found, found.GetTitle(), []byte("\n"+found.GetText()+"\n"))
}

func deleteMemory(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Memories.DeleteMemory(ctx, &spindlev1.DeleteMemoryRequest{MemoryId: args[0]})
	return err
}

func resetMemories(ctx context.Context, api *client.Client, args []string) error {
	agent, err := memoryAgent(args[0])
	if err != nil {
		return err
	}
	reset, err := api.Memories.ResetMemories(ctx, &spindlev1.ResetMemoriesRequest{Agent: agent})
	if err != nil {
		return err
	}
	return output.Say(ctx, reset, "deleted %d", reset.GetDeleted())
}
