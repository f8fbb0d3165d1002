// Package hook says what the definition of a hook means: its event, what it matches, and whether it is trusted.
package hook

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The events.
const (
	SessionStart      = spindlev1.HookEvent_HOOK_EVENT_SESSION_START
	SubagentStart     = spindlev1.HookEvent_HOOK_EVENT_SUBAGENT_START
	UserPromptSubmit  = spindlev1.HookEvent_HOOK_EVENT_USER_PROMPT_SUBMIT
	PreToolUse        = spindlev1.HookEvent_HOOK_EVENT_PRE_TOOL_USE
	PermissionRequest = spindlev1.HookEvent_HOOK_EVENT_PERMISSION_REQUEST
	PostToolUse       = spindlev1.HookEvent_HOOK_EVENT_POST_TOOL_USE
	PreCompact        = spindlev1.HookEvent_HOOK_EVENT_PRE_COMPACT
	PostCompact       = spindlev1.HookEvent_HOOK_EVENT_POST_COMPACT
	Stop              = spindlev1.HookEvent_HOOK_EVENT_STOP
	SubagentStop      = spindlev1.HookEvent_HOOK_EVENT_SUBAGENT_STOP
	Interrupt         = spindlev1.HookEvent_HOOK_EVENT_INTERRUPT
	SessionEnd        = spindlev1.HookEvent_HOOK_EVENT_SESSION_END
)

// DefaultContextTokens is the additional_context_limit of a hook that has none.
const DefaultContextTokens = 2500

// DataVariable names a folder in which a plugin's commands and servers may keep files. MakeDataFolder is the line of shell that comes before each.
const (
	DataVariable   = "PLUGIN_DATA"
	MakeDataFolder = `[ -d "$PLUGIN_DATA" ] || mkdir -p "$PLUGIN_DATA" 2>/dev/null` + "\n"
)

const (
	usualTimeout, longestTimeout = 600, 3600
	// Somebody is waiting for a turn to stop, or for a thread to go.
	usualPartingTimeout, longestPartingTimeout = 1, 3

	maxNameBytes = 120
)

var onlyNames = regexp.MustCompile(`^[A-Za-z0-9_|]+$`)

// Label returns an event as keys and hashes spell it, such as "pre_tool_use".
func Label(event spindlev1.HookEvent) string {
	return strings.ToLower(strings.TrimPrefix(event.String(), "HOOK_EVENT_"))
}

// EventName returns an event as files spell it, such as "PreToolUse".
func EventName(event spindlev1.HookEvent) (name string) {
	for word := range strings.SplitSeq(Label(event), "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

// Guards reports whether an event comes before an action that its hooks can prevent. One that fails there does prevent it.
func Guards(event spindlev1.HookEvent) bool {
	return slices.Contains([]spindlev1.HookEvent{UserPromptSubmit, PreToolUse, PermissionRequest, PreCompact}, event)
}

// IsKeyOfGuard reports whether a key is that of a hook in a file, at an event that guards an action.
func IsKeyOfGuard(key, file string) bool {
	for event := SessionStart; event <= SessionEnd; event++ {
		if Guards(event) && strings.HasPrefix(key, file+":"+Label(event)+":") {
			return true
		}
	}
	return false
}

// TakesContext reports whether an event's hooks can tell the model something.
func TakesContext(event spindlev1.HookEvent) bool {
	return slices.Contains([]spindlev1.HookEvent{SessionStart, SubagentStart, UserPromptSubmit, PreToolUse, PostToolUse}, event)
}

// Name returns a short line by which people know a hook.
func Name(h *spindlev1.Hook) string {
	name := text.OneLine(h.GetCommand())
	if tool := h.GetMcpTool(); tool != nil {
		name = tool.GetServer() + "/" + tool.GetTool()
	}
	return text.Clip(name, maxNameBytes)
}

// TimeoutSeconds returns how long a hook may run.
func TimeoutSeconds(h *spindlev1.Hook) int32 { return min(definedTimeout(h), longestTimeout) }

func definedTimeout(h *spindlev1.Hook) int32 {
	if h.GetEvent() == Interrupt || h.GetEvent() == SessionEnd {
		return min(cmp.Or(h.GetTimeoutSeconds(), usualPartingTimeout), longestPartingTimeout)
	}
	return cmp.Or(h.GetTimeoutSeconds(), usualTimeout)
}

// matcherOf is empty for an event that has nothing to match.
func matcherOf(h *spindlev1.Hook) string {
	if event := h.GetEvent(); event == UserPromptSubmit || event == Stop || event == Interrupt {
		return ""
	}
	return h.GetMatcher()
}

// Matcher returns the test of whether a hook is for a subject, such as a tool's name.
func Matcher(h *spindlev1.Hook) (func(subject string) bool, error) {
	matcher := matcherOf(h)
	if matcher == "" || matcher == "*" {
		return func(string) bool { return true }, nil
	}
	if onlyNames.MatchString(matcher) {
		names := strings.Split(matcher, "|")
		return func(subject string) bool { return slices.Contains(names, subject) }, nil
	}
	pattern, err := regexp.Compile(matcher)
	if err != nil {
		return nil, fmt.Errorf("its matcher cannot be used: %w", err)
	}
	return pattern.MatchString, nil
}

// Check refuses what is wrong with a hook beyond the rules that its proto declares.
func Check(h *spindlev1.Hook) error {
	tool := h.GetMcpTool()
	switch _, err := Matcher(h); {
	case err != nil || tool == nil:
		return err
	case h.GetAsync():
		return errors.New("only a command can be async")
	case h.GetEvent() == SessionEnd:
		return errors.New("only a command can run at SessionEnd")
	case json.Unmarshal([]byte(cmp.Or(tool.GetInput(), "{}")), new(map[string]any)) != nil:
		return errors.New("its input must be a JSON object")
	}
	return nil
}

// Handler returns the entry of a group's `hooks` that defines a hook in a file.
func Handler(h *spindlev1.Hook) map[string]any {
	handler := map[string]any{"type": "command", "command": h.GetCommand()}
	if tool := h.GetMcpTool(); tool != nil {
		input := map[string]any{}
		_ = json.Unmarshal([]byte(tool.GetInput()), &input) // It is an object, or empty.
		handler = map[string]any{"type": "mcp_tool", "server": tool.GetServer(), "tool": tool.GetTool(), "input": input}
	}
	for key, value := range map[string]any{"timeout": h.GetTimeoutSeconds(), "async": h.GetAsync(), "statusMessage": h.GetStatusMessage()} {
		if value != int32(0) && value != false && value != "" {
			handler[key] = value
		}
	}
	if h.AdditionalContextLimit != nil {
		handler["additionalContextLimit"] = h.GetAdditionalContextLimit()
	}
	return handler
}

// Hash identifies a definition however it was written. It is the one that Codex makes, so trust that was given there holds here.
func Hash(h *spindlev1.Hook) string {
	handler := Handler(h)
	if handler["timeout"] = definedTimeout(h); h.GetMcpTool() == nil {
		handler["async"] = h.GetAsync()
	} else {
		handler["input"] = boxNumbers(gjson.Parse(cmp.Or(h.GetMcpTool().GetInput(), "{}")))
	}
	if !TakesContext(h.GetEvent()) || h.GetAdditionalContextLimit() == DefaultContextTokens {
		delete(handler, "additionalContextLimit")
	}
	identity := map[string]any{"event_name": Label(h.GetEvent()), "hooks": []any{handler}}
	if matcher := matcherOf(h); matcher != "" {
		identity["matcher"] = matcher
	}
	var canonical bytes.Buffer
	encoder := json.NewEncoder(&canonical)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(identity) // All of it has come from JSON, or is plain.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(canonical.Bytes())))
}

// boxNumbers returns a value with each number as Codex hashes it.
func boxNumbers(value gjson.Result) any {
	switch {
	case value.Type == gjson.Number:
		return map[string]string{"$serde_json::private::Number": value.Raw}
	case value.IsArray():
		items := []any{}
		for _, item := range value.Array() {
			items = append(items, boxNumbers(item))
		}
		return items
	case value.IsObject():
		members := map[string]any{}
		for key, member := range value.Map() {
			members[key] = boxNumbers(member)
		}
		return members
	}
	return value.Value()
}

// Judge says how a hook stands under some states.
func Judge(h *spindlev1.Hook, states map[string]*spindlev1.HookState) *spindlev1.ListedHook {
	listed := &spindlev1.ListedHook{Hook: proto.CloneOf(h), Hash: Hash(h), Trust: spindlev1.HookTrust_HOOK_TRUST_MANAGED, Enabled: true}
	if listed.Hook.TimeoutSeconds = TimeoutSeconds(h); h.GetKey() == "" {
		return listed
	}
	state := states[h.GetKey()]
	switch listed.Enabled = !Disabled(state); {
	case h.GetInstalledAsTrusted(), state.GetTrustedHash() == listed.GetHash():
		listed.Trust = spindlev1.HookTrust_HOOK_TRUST_TRUSTED
	case state.GetTrustedHash() == "":
		listed.Trust = spindlev1.HookTrust_HOOK_TRUST_UNTRUSTED
	default:
		listed.Trust = spindlev1.HookTrust_HOOK_TRUST_MODIFIED
	}
	return listed
}

// Disabled reports whether a state, which may be nil, switches its hook off.
func Disabled(state *spindlev1.HookState) bool {
	return state != nil && state.Enabled != nil && !state.GetEnabled()
}
