package translate

import (
	"maps"
	"slices"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func marketplaceOf(p *spindlev1.Plugin) string { return strings.TrimPrefix(p.GetId(), p.GetName()+"@") }

// plugin calls it enabled, which is for each thread's settings to say, and remote, since its files are not on the client's machine.
func plugin(p *spindlev1.Plugin) wire.Plugin {
	return wire.Plugin{
		ID: p.GetId(), Name: p.GetName(), LocalVersion: p.GetVersion(), Keywords: p.GetKeywords(), Source: wire.PluginSource{Type: "remote"},
		Installed: true, Enabled: true, InstallPolicy: "AVAILABLE", AuthPolicy: "ON_USE",
		Interface: wire.PluginInterface{DisplayName: p.GetDisplayName(), ShortDescription: p.GetDescription()},
	}
}

// Marketplaces groups plugins by where they came from.
func Marketplaces(plugins []*spindlev1.Plugin) (all wire.Marketplaces) {
	grouped := map[string][]wire.Plugin{}
	for _, p := range plugins {
		grouped[marketplaceOf(p)] = append(grouped[marketplaceOf(p)], plugin(p))
	}
	for _, name := range slices.Sorted(maps.Keys(grouped)) {
		all.Marketplaces = append(all.Marketplaces, wire.Marketplace{Name: name, Plugins: grouped[name]})
	}
	return all
}

// PluginDetail answers plugin/read.
func PluginDetail(p *spindlev1.Plugin) wire.PluginDetail {
	detail := wire.PluginDetail{
		Summary: plugin(p), MarketplaceName: marketplaceOf(p), Description: p.GetDescription(),
		Skills: Skills("", p.GetSkills(), nil).Skills, McpServers: slices.Sorted(maps.Keys(p.GetMcpServers())),
	}
	for _, h := range p.GetHooks() {
		detail.Hooks = append(detail.Hooks, wire.PluginHook{Key: h.GetKey(), EventName: hookOrigin(h.GetEvent(), h.GetSource(), "", "", false).EventName})
	}
	return detail
}
