package codex_test

import (
	"testing"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestPluginsAreListedReadAndUninstalled(t *testing.T) {
	w := newWorld(t)
	admin, _ := w.as("extended", spindlev1.AccessRole_ACCESS_ROLE_ADMIN)
	w.Write("kit/skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\n")
	w.Write("kit/.codex-plugin/plugin.json", `{"mcpServers": {"desk": {"command": "true"}}, "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}`)
	w.Env["SPINDLE_TOKEN"] = admin.dev.Key
	equal(t, "the status of the installation", w.Run("plugin", "install", w.Dir+"/kit", "--server", w.dev.Address).Code, 0)

	p, kit := admin.connect(), object{"pluginName": "kit", "remoteMarketplaceName": "local"}
	for _, method := range []string{"plugin/list", "plugin/installed"} {
		equal(t, method, p.call(method, object{}).Get("marketplaces.#.plugins.#.id").Raw, `[["kit@local"]]`)
	}
	equal(t, "its parts", p.call("plugin/read", kit).Get("plugin.[skills.0.name,mcpServers.0,hooks.0.eventName]").Raw, `["kit:tidy","desk","stop"]`)
	w.peerAs("unextended", spindlev1.AccessRole_ACCESS_ROLE_ADMIN).refused("plugin/read", kit, "no plugin")
	w.peerAs("extended", spindlev1.AccessRole_ACCESS_ROLE_MEMBER).refused("plugin/uninstall", object{"pluginId": "kit@local"}, "needs the role admin")
	p.refused("plugin/install", kit, "spindle plugin install")
	p.call("plugin/uninstall", object{"pluginId": "kit@local"})
	equal(t, "what is left", p.call("plugin/list", object{}).Get("marketplaces").Raw, "[]")
}
