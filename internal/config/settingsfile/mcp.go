package settingsfile

import (
	"math"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/mcpserver"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const millisecondsInSecond = 1000

// McpServers reads a table of servers by their names, such as [mcp_servers].
func (r *Reader) McpServers(all tomlfile.Table) map[string]*spindlev1.McpServer {
	servers := map[string]*spindlev1.McpServer{}
	for _, name := range all.Keys() {
		servers[name] = r.mcpServer(r.enter(all, name))
		check(all, name, &spindlev1.Settings{McpServers: servers})
	}
	return servers
}

// plugins reads [plugins."ID"].
func (r *Reader) plugins(parent tomlfile.Table, into *spindlev1.Settings) {
	all := parent.Table("plugins")
	into.Plugins = map[string]*spindlev1.PluginSettings{}
	for _, id := range all.Keys() {
		table, own := r.enter(all, id), &spindlev1.PluginSettings{}
		r.message(table, own, "mcp_servers")
		own.McpServers, into.Plugins[id] = r.McpServers(table.Table("mcp_servers")), own
	}
	check(parent, "plugins", into, into.ProtoReflect().Descriptor().Fields().ByName("plugins"))
}

func (r *Reader) mcpServer(table tomlfile.Table) *spindlev1.McpServer {
	server := &spindlev1.McpServer{}
	r.message(table, server, "env_vars")
	if table.Has("env_vars") {
		server.EnvVars = variableNames(table)
	}
	if table.Has("bearer_token") {
		table.Fail("bearer_token", "cannot be set: store the token as a secret, and name that in bearer_token_env_var")
	}
	if milliseconds := table.Int("startup_timeout_ms", 0, math.MaxInt32); !table.Has("startup_timeout_sec") {
		server.StartupTimeoutSec = float64(milliseconds) / millisecondsInSecond
	}
	if table.Has("enabled_tools") && len(server.GetEnabledTools()) == 0 { // The API cannot tell an empty list from none.
		server.DisabledTools = []string{"*"}
	}
	if key, err := mcpserver.Check(server); err != nil {
		table.Fail(key, "%v", err)
	}
	return server
}

// variableNames reads a list of names, or of tables with a name. A table's `source` chooses between two machines, and a sandbox is the only one here.
func variableNames(table tomlfile.Table) (names []string) {
	const key = "env_vars"
	for _, element := range table.List(key) {
		if named, is := element.(map[string]any); is {
			element = named["name"]
		}
		name, is := element.(string)
		if !is {
			table.Fail(key, `must be a list of names, ["LIKE", "THIS"]`)
		}
		names = append(names, name)
	}
	return names
}
