package translate

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// hookSources has the nearest of the protocol's words.
var hookSources = map[spindlev1.HookSource]string{
	spindlev1.HookSource_HOOK_SOURCE_OPERATOR: "system",
	spindlev1.HookSource_HOOK_SOURCE_TENANT:   "cloudManagedConfig",
	spindlev1.HookSource_HOOK_SOURCE_AGENT:    "cloudManagedConfig",
	spindlev1.HookSource_HOOK_SOURCE_PROFILE:  "cloudManagedConfig",
	spindlev1.HookSource_HOOK_SOURCE_PROJECT:  "project",
	spindlev1.HookSource_HOOK_SOURCE_THREAD:   "sessionFlags",
	spindlev1.HookSource_HOOK_SOURCE_PLUGIN:   "plugin",
}

var reasonKinds = map[spindlev1.HookStatus]string{
	spindlev1.HookStatus_HOOK_STATUS_FAILED: "error", spindlev1.HookStatus_HOOK_STATUS_BLOCKED: "feedback", spindlev1.HookStatus_HOOK_STATUS_STOPPED: "stop",
}

// placeInFile is the end of a hook's key.
var placeInFile = regexp.MustCompile(`:\w+:\d+:\d+$`)

// hookOrigin makes a path up for a hook that has no file, since a client wants one.
func hookOrigin(event spindlev1.HookEvent, source spindlev1.HookSource, key, statusMessage string, mcp bool) wire.HookOrigin {
	name := hook.EventName(event)
	origin := wire.HookOrigin{
		EventName: strings.ToLower(name[:1]) + name[1:], HandlerType: "command", StatusMessage: statusMessage, Source: cmp.Or(hookSources[source], "unknown"),
		SourcePath: path.Join("/", cmp.Or(placeInFile.ReplaceAllString(key, ""), "<"+enum.Name(source)+">")),
	}
	if mcp {
		origin.HandlerType = "mcpTool"
	}
	return origin
}

// Hooks returns those of one folder.
func Hooks(cwd string, listed *spindlev1.ListHooksResponse) wire.FolderHooks {
	folder := wire.FolderHooks{Cwd: cwd, Warnings: listed.GetWarnings()}
	for i, one := range listed.GetHooks() {
		h := one.GetHook()
		told := wire.Hook{
			HookOrigin: hookOrigin(h.GetEvent(), h.GetSource(), h.GetKey(), h.GetStatusMessage(), h.GetMcpTool() != nil),
			Matcher:    h.GetMatcher(), Command: h.GetCommand(), Async: h.GetAsync(), Server: h.GetMcpTool().GetServer(), Tool: h.GetMcpTool().GetTool(),
			TimeoutSec: h.GetTimeoutSeconds(), AdditionalContextLimit: h.AdditionalContextLimit,
			Enabled: one.GetEnabled(), IsManaged: h.GetKey() == "", CurrentHash: one.GetHash(), TrustStatus: enum.Name(one.GetTrust()),
		}
		told.DisplayOrder, told.Key = i, cmp.Or(h.GetKey(), fmt.Sprintf("%s:%s:%d:0", told.SourcePath, hook.Label(h.GetEvent()), i))
		folder.Hooks = append(folder.Hooks, told)
	}
	return folder
}

// hookRun tells of a run's start or end. An async one may never be seen to end, so it is told only then.
func (t *turn) hookRun(out Listener, run *spindlev1.HookRun) {
	told := wire.HookRun{
		HookOrigin: hookOrigin(run.GetEvent(), run.GetSource(), run.GetKey(), run.GetStatusMessage(), run.GetMcp()),
		ID:         run.GetId(), ExecutionMode: "sync", Scope: "turn", Status: "running", StartedAt: run.GetStartTime().GetSeconds(),
	}
	if run.GetEvent() == hook.SessionStart || run.GetEvent() == hook.SubagentStart {
		told.Scope = "thread"
	}
	if run.GetAsync() {
		told.ExecutionMode = "async"
	}
	if ended := run.GetEndTime() != nil; ended == run.GetAsync() {
		out.Notify("hook/started", wire.HookChanged{TurnRef: t.ref, Run: told})
	}
	if run.GetEndTime() == nil {
		return
	}
	told.Status, told.CompletedAt, told.DurationMS = enum.Name(run.GetStatus()), new(run.GetEndTime().GetSeconds()), new(max(0, millis(run.GetEndTime())-millis(run.GetStartTime())))
	for _, entry := range []wire.HookEntry{
		{Kind: "warning", Text: run.GetSystemMessage()}, {Kind: "context", Text: run.GetContext()}, {Kind: reasonKinds[run.GetStatus()], Text: run.GetReason()},
	} {
		if entry.Text != "" {
			told.Entries = append(told.Entries, entry)
		}
	}
	out.Notify("hook/completed", wire.HookChanged{TurnRef: t.ref, Run: told})
}
