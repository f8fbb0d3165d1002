// Package mcp gives the model the tools and resources of MCP servers. The executor holds the
// connections and the credentials. What each server offers is in the thread's log, so every owner
// shows the model the same tools, and a server need not run until it is called.
package mcp

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	family = "mcp"
	// Past either of these, the model is shown a server's tool only once it has searched for it.
	maxShownTools, maxShownBytes = 64, 128 << 10
	// maxUnfitWarnings is how many of a server's tools are named as left out.
	maxUnfitWarnings = 8
)

// A Source offers servers by name, over which the settings' own are laid. It is asked as a turn starts, and again before its first step.
type Source interface {
	Servers(context.Context, *extension.Turn) (map[string]*spindlev1.McpServer, error)
}

type feature struct {
	source    Source
	shelf     *shelf
	resources resourceFunctions
}

// Extension offers the tools of a source's servers and of the settings'.
func Extension(source Source) extension.Extension {
	return (&feature{source: source, shelf: newShelf(), resources: newResourceFunctions()}).register
}

func (f *feature) register(registry *extension.Registry) {
	// The calls that an earlier owner left open need their tools before any step.
	registry.TurnGates = append(registry.TurnGates, func(ctx context.Context, turn *extension.Turn) (func(), error) {
		_, err := f.panelOf(ctx, turn)
		return func() {}, err
	})
	registry.BeforeStep = append(registry.BeforeStep, func(ctx context.Context, turn *extension.Turn) error {
		if p := notedPanel(turn); p != nil && !p.refreshed { // Its sources may have changed while the turn was starting.
			turn.Notes.Delete(panelKey{})
		}
		p, err := f.panelOf(ctx, turn)
		if p == nil {
			return err
		}
		return p.refresh(ctx, turn)
	})
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if p := notedPanel(turn); p != nil {
			p.turn.Store(turn)
			return p.tools
		}
		return nil
	})
}

// A panel is a turn's servers. Only the turn's goroutine changes it.
type panel struct {
	*feature
	// settings are those that it was made for.
	settings *spindlev1.Settings
	members  []*member
	tools    []extension.Tool
	// refreshed is whether a step has begun with it.
	refreshed bool
	// turn is the latest view, for calls.
	turn atomic.Pointer[extension.Turn]
}

// A member is a server, with what the log says of it.
type member struct {
	*server
	status *spindlev1.McpServerStatus
	// catalog is set if it is ready.
	catalog *catalog
	// called is whether it has been since the last step, and compared whether its tools have been checked after a call.
	called   atomic.Bool
	compared bool
}

type panelKey struct{}

func notedPanel(turn *extension.Turn) *panel {
	noted, _ := turn.Notes.Load(panelKey{})
	p, _ := noted.(*panel)
	return p
}

// panelOf returns nil for a turn that has no server. It asks no executor.
func (f *feature) panelOf(ctx context.Context, turn *extension.Turn) (*panel, error) {
	if p := notedPanel(turn); p != nil && p.settings == turn.Settings {
		return p, nil
	}
	servers, err := serversOf(ctx, f.source, turn)
	if len(servers) == 0 {
		turn.Notes.Delete(panelKey{})
		return nil, err
	}
	var statuses map[string]*spindlev1.McpServerStatus
	if err := turn.Journal.Read(func(log *thread.Log) { statuses = log.McpServers }); err != nil {
		return nil, err
	}
	p := &panel{feature: f, settings: turn.Settings}
	for _, s := range servers {
		m := &member{server: s}
		if status := statuses[s.name]; s.barred == nil && (status.GetDefinitionSha256() == s.target.GetDefinitionSha256() || status.GetState() == reset) {
			if err := p.adopt(ctx, turn, m, status); err != nil {
				return nil, err
			}
		}
		p.members = append(p.members, m)
	}
	p.arrange()
	turn.Notes.Store(panelKey{}, p)
	return p, nil
}

func (p *panel) adopt(ctx context.Context, turn *extension.Turn, m *member, status *spindlev1.McpServerStatus) (err error) {
	if m.status, m.catalog = status, nil; status.GetState() == ready {
		m.catalog, err = p.shelf.get(ctx, turn.Thread, m.server, status.GetCatalogSha256())
	}
	return err
}

// arrange makes the tools anew. Calls that are under way keep those that they have.
func (p *panel) arrange() {
	var (
		tools         []extension.Tool
		withResources []*server
		size          int
	)
	for _, m := range p.members {
		if m.catalog == nil {
			continue
		}
		c := caller{panel: p, member: m, listed: m.catalog}
		offered := extension.Tool{Parallel: c.isParallel, OnExecutor: true, Family: family, Returns: returns, Run: c.run}
		tools = slices.Grow(tools, len(m.catalog.tools))
		for _, t := range m.catalog.tools {
			if offered.Spec = t.spec; t.unfit == nil && m.offers(t.GetName()) {
				tools, size = append(tools, offered), size+t.size
			}
		}
		if m.catalog.GetHasResources() {
			withResources = append(withResources, m.server)
		}
	}
	for i := range tools {
		tools[i].Deferred = len(tools) > maxShownTools || size > maxShownBytes
	}
	p.tools = slices.Concat(tools, p.resourceTools(withResources))
}

// unfitWarnings names the tools that the filters let through, and that no model can be shown.
func (m *member) unfitWarnings() (warnings []string) {
	if m.catalog == nil {
		return nil
	}
	for _, t := range m.catalog.tools {
		if t.unfit != nil && m.offers(t.GetName()) && len(warnings) < maxUnfitWarnings {
			warnings = append(warnings, fmt.Sprintf("the tool %.128q of the MCP server %s is left out: %v", t.GetName(), m.name, t.unfit))
		}
	}
	return warnings
}
