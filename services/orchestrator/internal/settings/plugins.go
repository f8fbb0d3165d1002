package settings

import (
	"cmp"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/mcpserver"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

var (
	pluginsField      = fieldAt("plugins")
	pluginSwitchField = fieldAt("features.plugins")
)

func checkPlugins(layer *spindlev1.Settings) (err error) {
	if proto.Size(&spindlev1.Settings{Plugins: layer.GetPlugins()}) > maxMcpServerBytes {
		return fault.Invalid("plugins", "their settings may have %d KiB together", maxMcpServerBytes>>10)
	}
	for _, own := range layer.GetPlugins() {
		err = cmp.Or(err, checkMcpServers(own.GetMcpServers()))
	}
	return err
}

func (e *entry) plugin() *spindlev1.PluginSettings {
	own, _ := e.value.Message().Interface().(*spindlev1.PluginSettings)
	return own
}

func layPlugin(earlier, later *spindlev1.PluginSettings) *spindlev1.PluginSettings {
	laid := &spindlev1.PluginSettings{Enabled: cmp.Or(later.Enabled, earlier.Enabled), McpServers: map[string]*spindlev1.McpServer{}}
	maps.Copy(laid.GetMcpServers(), earlier.GetMcpServers())
	for name, server := range later.GetMcpServers() {
		laid.McpServers[name] = mcpserver.Lay(laid.GetMcpServers()[name], server)
	}
	return laid
}
