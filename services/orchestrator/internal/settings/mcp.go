package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/mcpserver"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const maxMcpServerBytes = 512 << 10

var mcpServersField = fieldAt("mcp_servers")

func checkMcpServers(servers map[string]*spindlev1.McpServer) error {
	if proto.Size(&spindlev1.Settings{McpServers: servers}) > maxMcpServerBytes {
		return fault.Invalid("mcp_servers", "they may have %d KiB together", maxMcpServerBytes>>10)
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if field, err := mcpserver.Check(servers[name]); err != nil {
			return fault.Invalid("mcp_servers."+name+"."+field, "it %v", err)
		}
	}
	return nil
}

func (e *entry) mcpServer() *spindlev1.McpServer {
	server, _ := e.value.Message().Interface().(*spindlev1.McpServer)
	return server
}

// over returns the value that an entry has once it is laid over an earlier one.
func (e *entry) over(earlier *entry) protoreflect.Value {
	switch e.field {
	case mcpServersField:
		return protoreflect.ValueOfMessage(mcpserver.Lay(earlier.mcpServer(), e.mcpServer()).ProtoReflect())
	case pluginsField:
		return protoreflect.ValueOfMessage(layPlugin(earlier.plugin(), e.plugin()).ProtoReflect())
	}
	return e.value
}

// hostsOf returns those that a server opens.
func hostsOf(server *spindlev1.McpServer) []string {
	hosts := slices.Clone(server.GetAllowedHosts())
	for _, address := range []string{server.GetUrl(), server.GetOauth().GetTokenUrl()} {
		if target, err := mcpserver.Target(address); err == nil {
			hosts = append(hosts, target.String())
		}
	}
	return hosts
}

// vetMcpServer lets a project switch a server off, or add one that can do no more than its commands can unasked.
func (c *composition) vetMcpServer(e *entry) string {
	server, without := e.mcpServer(), c.project.without
	earlier := c.holding(mcpServersField, e.key)
	switch {
	case proto.Equal(server, &spindlev1.McpServer{Enabled: new(false)}):
		return ""
	case earlier != nil && earlier.layer != spindlev1.Layer_LAYER_PROJECT, earlier == nil && !mcpserver.IsWhole(server):
		return "a project can only switch off a server that is not its own"
	case permission.Mode(without.GetPermissions()) != permission.FullAccess && !permission.HostsCover(without.GetPermissions().GetAllowedHosts(), hostsOf(server)):
		return "a project's server can reach only the hosts that commands may"
	case mcpserver.Oauth(e.key, server) != nil:
		return "a project's server cannot use OAuth"
	}
	return unless(!permission.AskingOf(without.GetApprovals()).Always, "every command needs approval, so a project cannot start a server")
}

// CheckMcpServer says why a turn may not use a server, if it may not.
func CheckMcpServer(name string, server *spindlev1.McpServer, requirements []*spindlev1.Requirements) error {
	for _, r := range requirements {
		identity := r.GetMcpServers()[name].GetIdentity()
		if len(r.GetMcpServers()) > 0 && (identity.GetCommand() != server.GetCommand() || identity.GetUrl() != server.GetUrl()) {
			return fmt.Errorf("the requirement mcp_servers does not allow %q under this name", cmp.Or(server.GetCommand(), server.GetUrl()))
		}
	}
	if broken, is := firstBroken(requirements, func(r *spindlev1.Requirements) string { return againstHosts(r, hostsOf(server)) }); is {
		return fmt.Errorf("the %s forbids its hosts", broken.describe(requirements))
	}
	return nil
}
