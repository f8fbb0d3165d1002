package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func agentCommand() *cobra.Command {
	return serverGroup(&cobra.Command{
		Use:   "agent",
		Short: "Keep named, versioned agents on a server",
		Long: `An agent is a model, instructions, permissions and an environment, in a TOML file with
the keys of config.toml. Each change is a new version, and a thread keeps the one that it started with.`,
		Example: `  spindle agent put reviewer reviewer.toml
  spindle run --server localhost:7480 --agent reviewer "look at the last commit"`,
	},
		serverAction{"put NAME FILE", "Store the file as the agent's next version", cobra.ExactArgs(2), putAgent},
		serverAction{"get NAME[@VERSION]", "Print an agent as a file", cobra.ExactArgs(1), getAgent},
		serverAction{"list [NAME]", "List the agents, or the versions of one", cobra.MaximumNArgs(1), listAgents},
		serverAction{"delete NAME", "Remove all of an agent's versions; its threads go on", cobra.ExactArgs(1), deleteAgent},
	)
}

func parseAgent(given string) (*spindlev1.AgentChoice, error) {
	name, suffix, pinned := strings.Cut(given, "@")
	version, err := strconv.ParseInt(suffix, 10, 64)
	if name == "" || pinned && (err != nil || version < 1) {
		return nil, exitUsage.errorf("the agent is %q: use NAME or NAME@VERSION, such as reviewer@2", given)
	}
	return &spindlev1.AgentChoice{Name: name, Version: version}, nil
}

func putAgent(ctx context.Context, api *client.Client, args []string) error {
	spec, err := readSettingsFile(args[1], (*settingsfile.Reader).Agent)
	if err != nil {
		return err
	}
	agent, err := api.Agents.PutAgent(ctx, &spindlev1.PutAgentRequest{Name: args[0], Spec: spec})
	if err != nil {
		return err
	}
	return say(ctx, agent, "%s@%d", agent.GetName(), agent.GetVersion())
}

func getAgent(ctx context.Context, api *client.Client, args []string) error {
	choice, err := parseAgent(args[0])
	if err != nil {
		return err
	}
	agent, err := api.Agents.GetAgent(ctx, &spindlev1.GetAgentRequest{Name: choice.GetName(), Version: choice.GetVersion()})
	if err != nil {
		return err
	}
	return printSettingsFile(ctx, agent, fmt.Sprintf("%s@%d", agent.GetName(), agent.GetVersion()), agent.GetSpec())
}

func listAgents(ctx context.Context, api *client.Client, args []string) (err error) {
	var listed *spindlev1.ListAgentsResponse
	if len(args) == 0 {
		listed, err = allPages(ctx, api.Agents.ListAgents, &spindlev1.ListAgentsRequest{}, 0)
	} else {
		listed, err = allPages(ctx, api.Agents.ListAgentVersions, &spindlev1.ListAgentVersionsRequest{Name: args[0]}, 0)
	}
	if err != nil {
		return err
	}
	table := newListing("AGENT", "CREATED", "DESCRIPTION")
	for _, agent := range listed.GetAgents() {
		table.row(fmt.Sprintf("%s@%d", agent.GetName(), agent.GetVersion()), timeText(agent.GetCreateTime()), agent.GetSpec().GetDescription())
	}
	return table.show(ctx, listed)
}

func deleteAgent(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Agents.DeleteAgent(ctx, &spindlev1.DeleteAgentRequest{Name: args[0]})
	return err
}
