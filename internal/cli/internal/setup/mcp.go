package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/skill"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func mcpCommand() *cobra.Command {
	return remote.Group(&cobra.Command{
		Use: "mcp", Short: "Look at a thread's MCP servers, and at the connectors on offer",
		Long: "MCP servers are settings, under [mcp_servers.NAME]. These actions reach them as a thread's next turn would.",
	},
		remote.Command("list THREAD", "Start a thread's servers, and say how each stands", cobra.ExactArgs(1), listMcpServers),
		remote.Command("tools THREAD", "List the tools of a thread's servers", cobra.ExactArgs(1), listMcpTools),
		remote.Command("call THREAD SERVER TOOL [JSON]", "Call a tool, and print its result", cobra.RangeArgs(3, 4), callMcpTool),
		remote.Command("read THREAD SERVER URI", "Print a resource", cobra.ExactArgs(3), readMcpResource),
		remote.Command("reset THREAD", "Have a thread's next turn start its servers anew, and list their tools again", cobra.ExactArgs(1), resetMcpServers),
		remote.Command("connectors", "List the connectors on offer, and the secrets that each still needs", cobra.NoArgs, listConnectors),
		mcpLoginCommand(),
	)
}

func listMcpServers(ctx context.Context, api *client.Client, args []string) error {
	listed, err := api.Mcp.ListMcpServers(ctx, &spindlev1.ListMcpServersRequest{ThreadId: args[0]})
	if err != nil {
		return err
	}
	table := output.NewTable("SERVER", "STATE", "TOOLS", "AT", "ERROR")
	for _, server := range listed.GetServers() {
		at := cmp.Or(server.GetDefinition().GetUrl(), server.GetDefinition().GetCommand())
		table.Row(server.GetName(), enum.Name(server.GetState()), strconv.Itoa(len(server.GetCatalog().GetTools())), at, server.GetError())
	}
	return table.Show(ctx, listed)
}

func listMcpTools(ctx context.Context, api *client.Client, args []string) error {
	listed, err := api.Mcp.ListMcpServers(ctx, &spindlev1.ListMcpServersRequest{ThreadId: args[0]})
	if err != nil {
		return err
	}
	table := output.NewTable("SERVER", "TOOL", "DESCRIPTION")
	for _, server := range listed.GetServers() {
		for _, tool := range server.GetCatalog().GetTools() {
			table.Row(server.GetName(), tool.GetName(), skill.Shorten(tool.GetDescription(), listedDescriptionChars))
		}
	}
	return table.Show(ctx, listed)
}

func callMcpTool(ctx context.Context, api *client.Client, args []string) error {
	request := &spindlev1.CallMcpToolRequest{ThreadId: args[0], Server: args[1], Tool: args[2], Arguments: &structpb.Struct{}}
	if err := protojson.Unmarshal([]byte(append(args, "{}")[3]), request.GetArguments()); err != nil {
		return exit.Usage.Errorf("the arguments must be a JSON object: %w", err)
	}
	return printMcpResponse(ctx)(api.Mcp.CallMcpTool(ctx, request))
}

func readMcpResource(ctx context.Context, api *client.Client, args []string) error {
	return printMcpResponse(ctx)(api.Mcp.ReadMcpResource(ctx, &spindlev1.ReadMcpResourceRequest{ThreadId: args[0], Server: args[1], Uri: args[2]}))
}

func printMcpResponse(ctx context.Context) func(*spindlev1.McpResponse, error) error {
	return func(response *spindlev1.McpResponse, err error) error {
		if err != nil {
			return err
		}
		encoded, err := json.MarshalIndent(response.GetResult().AsMap(), "", "  ")
		if err != nil {
			return err
		}
		return output.Say(ctx, response, "%s", encoded)
	}
}

func resetMcpServers(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Mcp.ResetMcpServers(ctx, &spindlev1.ResetMcpServersRequest{ThreadId: args[0]})
	return err
}

func listConnectors(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Mcp.ListConnectors(ctx, &spindlev1.ListConnectorsRequest{})
	if err != nil {
		return err
	}
	table := output.NewTable("CONNECTOR", "URL", "MISSING SECRETS", "DESCRIPTION")
	for _, connector := range listed.GetConnectors() {
		table.Row(connector.GetName(), connector.GetUrl(), strings.Join(connector.GetMissingSecrets(), ", "), connector.GetDescription())
	}
	return table.Show(ctx, listed)
}
