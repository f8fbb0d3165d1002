package session

import (
	"context"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (x *exchange) listPlugins(ctx context.Context, _ *struct{}) (any, error) {
	listed, err := x.api.Plugins.ListPlugins(ctx, &spindlev1.ListPluginsRequest{})
	return translate.Marketplaces(listed.GetPlugins()), err
}

type readPluginParams struct {
	PluginName            string `json:"pluginName"`
	RemoteMarketplaceName string `json:"remoteMarketplaceName"`
}

// readPlugin looks in the list, which spares it the plugin's files.
func (x *exchange) readPlugin(ctx context.Context, params *readPluginParams) (any, error) {
	listed, err := x.api.Plugins.ListPlugins(ctx, &spindlev1.ListPluginsRequest{})
	if err != nil {
		return nil, err
	}
	for _, p := range listed.GetPlugins() {
		if p.GetId() == params.PluginName+"@"+params.RemoteMarketplaceName || p.GetName() == params.PluginName && params.RemoteMarketplaceName == "" {
			return map[string]any{"plugin": translate.PluginDetail(p)}, nil
		}
	}
	return nil, refusal("no plugin %q is installed", params.PluginName)
}

type uninstallPluginParams struct {
	PluginID string `json:"pluginId"`
}

func (x *exchange) uninstallPlugin(ctx context.Context, params *uninstallPluginParams) (any, error) {
	_, err := x.api.Plugins.UninstallPlugin(ctx, &spindlev1.UninstallPluginRequest{PluginId: params.PluginID})
	if err == nil {
		x.outdateSkills()
	}
	return wire.Empty{}, err
}

func (*exchange) installPlugin(context.Context, *struct{}) (any, error) {
	return nil, refusal("the server keeps no marketplaces: an admin installs a plugin with `spindle plugin install`")
}
