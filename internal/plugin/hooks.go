package plugin

import (
	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// addHooks gives each the key that it has in Codex.
func (r *reader) addHooks(m *manifest, trusted bool) error {
	parts, err := r.partsOf("hooks", m.Hooks, "hooks/hooks.json")
	if err != nil {
		return err
	}
	for _, p := range parts {
		if !gjson.GetBytes(p.source, "hooks").Exists() && r.file(p.name) == nil { // A manifest may hold the events alone.
			p.source = []byte(`{"hooks":` + string(p.source) + `}`)
		}
		hooks, warnings, err := settingsfile.ParseHooks(r.GetId()+":"+p.name, p.source)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			r.warn("%s", warning)
		}
		for _, h := range hooks {
			h.Source, h.Env, h.InstalledAsTrusted = spindlev1.HookSource_HOOK_SOURCE_PLUGIN, r.variables(), trusted
		}
		r.Hooks = append(r.Hooks, hooks...)
	}
	return nil
}
