package settingsfile

import (
	"cmp"

	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// codexSwitches reads those of Codex's [features] that are other settings here.
func codexSwitches(features tomlfile.Table, into *spindlev1.Settings) {
	if features.Has("codex_hooks") { // Older files have it.
		into.Features.Hooks = new(features.Bool("codex_hooks"))
	}
	if features.Bool("web_search_cached") {
		into.WebSearch = cmp.Or(into.GetWebSearch(), spindlev1.WebSearchMode_WEB_SEARCH_MODE_CACHED)
	}
	if features.Bool("web_search_request") {
		into.WebSearch = cmp.Or(into.GetWebSearch(), spindlev1.WebSearchMode_WEB_SEARCH_MODE_LIVE)
	}
	code, only := features.Bool("code_mode"), features.Bool("code_mode_only")
	if only {
		into.ToolMode = cmp.Or(into.GetToolMode(), spindlev1.ToolMode_TOOL_MODE_CODE_MODE_ONLY)
	} else if code {
		into.ToolMode = cmp.Or(into.GetToolMode(), spindlev1.ToolMode_TOOL_MODE_CODE_MODE)
	}
}

// ToolMode reads a table's tool_mode.
func ToolMode(table tomlfile.Table) spindlev1.ToolMode {
	const key = "tool_mode"
	field := (*spindlev1.Settings)(nil).ProtoReflect().Descriptor().Fields().ByName(key)
	return spindlev1.ToolMode(fromText(table, key, field, table.Text(key)).Enum())
}
