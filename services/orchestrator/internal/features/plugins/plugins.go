// Package plugins gives a turn the MCP servers and the hooks of its tenant's plugins.
// Their files and their skills reach it as the tenant's own skills do.
package plugins

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/mcpserver"
	"github.com/spindle/spindle/internal/plugin"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const patience, askEvery = 5 * time.Minute, 500 * time.Millisecond

var errUnknown = fault.New(fault.KindUnavailable, "the tenant's plugins are not known, because the metadata service does not answer")

// A Source is the plugins of all tenants.
type Source struct{ Library *library.Library }

// Register must come before MCP's extension, whose gate asks for the servers.
func (s Source) Register(registry *extension.Registry) {
	registry.TurnGates = append(registry.TurnGates, s.awaitListing)
	registry.BeforeTurn = append(registry.BeforeTurn, s.warn)
}

// lacks reports whether a turn would have plugins that a set does not know of.
func lacks(set *library.Set, turn *extension.Turn) bool {
	return set.Partial && turn.Tenant.GetHasPlugins() && !plugin.AllOff(turn.Settings)
}

// awaitListing holds a turn back until this node has heard of its plugins, since one of their hooks may be a guard.
func (s Source) awaitListing(ctx context.Context, turn *extension.Turn) (leave func(), _ error) {
	for began := time.Now(); turn.Tenant.GetHasPlugins() && lacks(s.Library.Current(ctx, turn.Key.Tenant.String()), turn); {
		if time.Since(began) > patience {
			return nil, errUnknown
		}
		if err := chore.Sleep(ctx, askEvery); err != nil {
			return nil, err
		}
	}
	return func() {}, nil
}

// installed returns a turn's plugins, switched off or not.
func (s Source) installed(ctx context.Context, turn *extension.Turn) ([]*spindlev1.Plugin, error) {
	set := turn.Shelf(ctx, s.Library)
	if lacks(set, turn) {
		return nil, errUnknown
	}
	return set.Plugins, nil
}

// Servers lets the first plugin that has a name keep it. It offers no program to a thread that could run none.
func (s Source) Servers(ctx context.Context, turn *extension.Turn) (map[string]*spindlev1.McpServer, error) {
	all, err := s.installed(ctx, turn)
	if len(all) == 0 {
		return nil, err
	}
	servers := map[string]*spindlev1.McpServer{}
	for _, p := range slices.Backward(plugin.On(all, turn.Settings)) {
		for name := range p.GetMcpServers() {
			servers[name] = serverOf(p, name, turn.Settings)
		}
	}
	if len(turn.Sandboxes) == 0 {
		maps.DeleteFunc(servers, func(_ string, server *spindlev1.McpServer) bool { return server.GetUrl() == "" })
	}
	return servers, nil
}

func serverOf(p *spindlev1.Plugin, name string, settings *spindlev1.Settings) *spindlev1.McpServer {
	server := p.GetMcpServers()[name]
	if change := settings.GetPlugins()[p.GetId()].GetMcpServers()[name]; change != nil {
		return mcpserver.Lay(server, change)
	}
	return server
}

// Hooks has each that calls its own plugin's server reach that one, whatever else has taken its name.
func (s Source) Hooks(ctx context.Context, turn *extension.Turn) (hooks []*spindlev1.Hook, _ error) {
	all, err := s.installed(ctx, turn)
	if len(all) == 0 {
		return nil, err
	}
	servers, err := s.Servers(ctx, turn)
	for _, p := range plugin.On(all, turn.Settings) {
		for _, h := range p.GetHooks() {
			if name := h.GetMcpTool().GetServer(); p.GetMcpServers()[name] != nil {
				if own := serverOf(p, name, turn.Settings); turn.Settings.GetMcpServers()[name] != nil || !proto.Equal(own, servers[name]) {
					h = proto.CloneOf(h)
					h.Footing = &spindlev1.HookFooting{ShellEnvironmentPolicy: turn.Settings.GetShellEnvironmentPolicy(), McpServer: own}
				}
			}
			hooks = append(hooks, h)
		}
	}
	return hooks, err
}

func (s Source) warn(ctx context.Context, turn *extension.Turn) error {
	all, err := s.installed(ctx, turn)
	if err != nil || len(all)+len(turn.Settings.GetPlugins()) == 0 || plugin.AllOff(turn.Settings) {
		return err
	}
	warnings := slices.Concat(missing(all, turn.Settings), clashes(plugin.On(all, turn.Settings)))
	if len(turn.Sandboxes) > 0 {
		for _, p := range plugin.On(all, turn.Settings) {
			if why, absent := turn.Sandboxes[0].Skills().Absence(p.GetRoot()); absent {
				warnings = append(warnings, fmt.Sprintf("the sandbox lacks the files of the plugin %s: %s", p.GetId(), why))
			}
		}
	}
	return turn.Journal.Stage(func(log *thread.Log) { log.WarnOnce(warnings...) })
}

func missing(installed []*spindlev1.Plugin, settings *spindlev1.Settings) (warnings []string) {
	for _, id := range slices.Sorted(maps.Keys(settings.GetPlugins())) {
		if plugin.IsOn(id, settings) && !slices.ContainsFunc(installed, func(p *spindlev1.Plugin) bool { return p.GetId() == id }) {
			warnings = append(warnings, fmt.Sprintf("the settings name the plugin %s, which is not installed", id))
		}
	}
	return warnings
}

func clashes(plugins []*spindlev1.Plugin) (warnings []string) {
	owners := map[string]string{}
	for _, p := range plugins {
		for _, name := range slices.Sorted(maps.Keys(p.GetMcpServers())) {
			if owner, taken := owners[name]; taken {
				warnings = append(warnings, fmt.Sprintf("the MCP server %s of the plugin %s is left out: %s has one of that name", name, p.GetId(), owner))
			} else {
				owners[name] = p.GetId()
			}
		}
	}
	return warnings
}
