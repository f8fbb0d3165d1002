package settingsfile

import (
	"cmp"

	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// olderNames are those that Codex still takes for an enum's value.
var olderNames = map[string]string{"guardian_subagent": "auto_review"}

// codexSearch reads tools.web_search, which is a table of options or, in older files, a switch.
func (r *Reader) codexSearch(table tomlfile.Table, into *spindlev1.Settings) {
	const key = "web_search"
	tools, _ := table.Values()["tools"].(map[string]any)
	switch tools[key].(type) {
	case nil:
	case map[string]any:
		into.WebSearchOptions = cmp.Or(into.GetWebSearchOptions(), &spindlev1.WebSearchOptions{})
		r.message(r.enter(r.enter(table, "tools"), key), into.GetWebSearchOptions())
	default:
		mode := spindlev1.WebSearchMode_WEB_SEARCH_MODE_DISABLED
		if r.enter(table, "tools").Bool(key) {
			mode = spindlev1.WebSearchMode_WEB_SEARCH_MODE_LIVE
		}
		into.WebSearch = cmp.Or(into.GetWebSearch(), mode)
	}
}
