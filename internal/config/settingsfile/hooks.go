package settingsfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// HooksFileName is the file of hooks that may lie beside a config.toml.
const HooksFileName = "hooks.json"

// ParseHooks returns the hooks of a hooks.json, each with a key that starts with the file's name.
func ParseHooks(name string, data []byte) (_ []*spindlev1.Hook, warnings []string, _ error) {
	doc, err := tomlfile.ParseJSON(name, data)
	if err != nil {
		return nil, nil, err
	}
	var r Reader
	settings := &spindlev1.Settings{}
	doc.Text("description")
	r.hooks(doc.Table, settings)
	doc.Text("$schema")
	refuseUnread(doc.Table) // Its events are then likely to be at the top, where they would guard nothing.
	return settings.GetHooks(), r.Ignored(), doc.Err()
}

// AddHooksFile adds the hooks of a hooks.json, which need not exist, to a layer. After an error it has added nothing.
func AddHooksFile(to *spindlev1.Settings, path string) (warnings []string, _ error) {
	data, err := readStart(path, tomlfile.MaxBytes+1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	hooks, warnings, err := ParseHooks(path, data)
	if err == nil {
		to.Hooks = slices.Concat(ownHooks(hooks, to.GetHookStates()), to.GetHooks())
	}
	return warnings, err
}

// ownHooks is for the file of someone who may give settings, and whose hooks so need no trust.
// It leaves out those that the same file switches off, and takes the keys of the rest.
func ownHooks(hooks []*spindlev1.Hook, states map[string]*spindlev1.HookState) []*spindlev1.Hook {
	return slices.DeleteFunc(hooks, func(h *spindlev1.Hook) bool {
		key, _ := filepath.Abs(h.GetKey()) // Without it, no state applies.
		h.Key = ""
		return hook.Disabled(states[key])
	})
}

// hooks reads [hooks]: a list of groups for each event, and [hooks.state].
func (r *Reader) hooks(parent tomlfile.Table, into *spindlev1.Settings) {
	table := r.enter(parent, "hooks")
	for event := hook.SessionStart; event <= hook.SessionEnd; event++ {
		for i, group := range table.Tables(hook.EventName(event)) {
			r.inner = append(r.inner, group)
			for j, handler := range group.Tables("hooks") {
				key := fmt.Sprintf("%s:%s:%d:%d", table.File(), hook.Label(event), i, j)
				if h := (&spindlev1.Hook{Event: event, Matcher: group.Text("matcher"), Key: key}); r.handler(handler, h) {
					into.Hooks = append(into.Hooks, h)
				}
			}
		}
	}
	states := table.Table("state")
	for _, key := range states.Keys() {
		if into.HookStates == nil {
			into.HookStates = map[string]*spindlev1.HookState{}
		}
		into.HookStates[key] = &spindlev1.HookState{}
		r.message(r.enter(states, key), into.GetHookStates()[key])
	}
	if r.Dir != "" {
		into.Hooks = ownHooks(into.GetHooks(), into.GetHookStates())
	}
	fields := into.ProtoReflect().Descriptor().Fields()
	check(parent, "hooks", into, fields.ByName("hooks"), fields.ByName("hook_states"))
}

// handler reports false, and warns, for one that Codex would pass over too.
func (r *Reader) handler(table tomlfile.Table, h *spindlev1.Hook) bool {
	skip := func(why string) bool {
		r.warnings = append(r.warnings, table.Remark("type", "is of a hook that is skipped: %s", why))
		return false
	}
	switch kind := table.Text("type"); kind {
	case "command":
		table.Text("commandWindows")
		table.Text("command_windows")
		if h.Handler = (&spindlev1.Hook_Command{Command: table.Text("command")}); strings.TrimSpace(h.GetCommand()) == "" {
			return skip("it has no command")
		}
	case "mcp_tool":
		tool := &spindlev1.McpHook{Server: table.Text("server"), Tool: table.Text("tool")}
		if h.Handler = (&spindlev1.Hook_McpTool{McpTool: tool}); len(table.Table("input").Values()) > 0 {
			input, err := json.Marshal(table.Table("input").Values())
			if tool.Input = string(input); err != nil {
				table.Fail("input", "cannot be written as JSON: %v", err)
			}
		}
	default:
		return skip(fmt.Sprintf("it is %q, and only command and mcp_tool are run", kind))
	}
	r.inner = append(r.inner, table)
	if h.Async, h.StatusMessage = table.Bool("async"), table.Text("statusMessage"); table.Has("timeout") {
		h.TimeoutSeconds = int32(max(1, table.Int("timeout", 0, math.MaxInt32)))
	}
	if table.Has("additionalContextLimit") {
		h.AdditionalContextLimit = new(int32(table.Int("additionalContextLimit", 0, math.MaxInt32)))
	}
	if err := hook.Check(h); err != nil {
		return skip(err.Error())
	}
	check(table, "type", h)
	return true
}

// hooksTable is the inverse of Reader.hooks.
func hooksTable(settings *spindlev1.Settings) map[string]any {
	table := map[string]any{}
	for _, h := range settings.GetHooks() {
		group := map[string]any{"hooks": []any{hook.Handler(h)}}
		if h.GetMatcher() != "" {
			group["matcher"] = h.GetMatcher()
		}
		groups, _ := table[hook.EventName(h.GetEvent())].([]any)
		table[hook.EventName(h.GetEvent())] = append(groups, group)
	}
	if len(settings.GetHookStates()) > 0 {
		states := settings.ProtoReflect().Descriptor().Fields().ByName("hook_states")
		table["state"] = valueOf(states, settings.ProtoReflect().Get(states))
	}
	return table
}
