package api_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func viaMCP(event spindlev1.HookEvent, tool, input string) *spindlev1.Hook {
	return &spindlev1.Hook{Event: event, Handler: &spindlev1.Hook_McpTool{McpTool: &spindlev1.McpHook{Server: "fix", Tool: tool, Input: input}}}
}

func TestHooksAndScriptsReachMCPServers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, hookedModel)
	const pre = hook.PreToolUse

	t.Run("a tool is a hook", func(t *testing.T) {
		hanging := viaMCP(pre, "hang", "")
		hanging.TimeoutSeconds = 1
		thread, dir := c.serving(t, &spindlev1.Settings{McpServers: servers{"fix": requiredServer(fixture())}})
		under := func(hooks ...*spindlev1.Hook) string {
			return thread.run(&spindlev1.Input{Text: "echo out", Settings: &spindlev1.Settings{Hooks: hooks}}, completed).GetAnswer()
		}
		contains(t, under(viaMCP(hook.UserPromptSubmit, "count", "")), "Output:\nout\n")
		equal(t, "context", c.told("counted"), 1)
		contains(t, under(viaMCP(pre, "say", `{"text": "{\"decision\": \"block\", \"reason\": \"not ${tool_input.command}\"}"}`)), "blocked it: not echo out")
		contains(t, under(viaMCP(pre, "fail", "")), "blocked it", "no such ticket")
		contains(t, under(hanging), "blocked it", "timed out after 1s")
		eventually(t, "the server to hear of the timeout", func() bool { return strings.Contains(readFile(t, dir, "log"), "cancelled") })
	})

	t.Run("a script calls tools, past hooks", func(t *testing.T) {
		allow := on(hook.PermissionRequest, record+"; "+specific(hook.PermissionRequest, `"decision": {"behavior": "allow"}`))
		thread, dir := c.serving(t, &spindlev1.Settings{
			Model: codeModel, Approvals: onRequest, McpServers: servers{"fix": requiredServer(fixture("many", "300"))},
			Hooks: []*spindlev1.Hook{allow, on(hook.PostToolUse, record, matching("^mcp__fix__count"))},
		})
		contains(t, thread.ask(`text((await tools.mcp__fix__count({})).content[0].text); text((await tools.mcp__fix__fail({})).isError)
			text(ALL_TOOLS.some(t => t.name == "mcp__fix__report_7")); image((await tools.mcp__fix__album({})).content[0])`).GetAnswer(), "counted\ntrue\ntrue\n")
		equal(t, "images", len(c.lastRequest().Outputs()[0].Images), 1)
		equal(t, "events", recorded(t, dir, `[hook_event_name,tool_name,tool_response.content.0.text]`), []string{
			`["PermissionRequest","mcp__fix__count"]`, `["PostToolUse","mcp__fix__count","counted"]`,
		})
		lacks(t, c.lastRequest().Tools()[0].Description, "report_7(")
		contains(t, thread.ask(`text(await tools.tool_search({query: "r7", limit: 1}))`).GetAnswer(), "mcp__fix__report_7")
		contains(t, c.lastRequest().Tools()[0].Description, "tools.mcp__fix__report_7(args: {")
	})
	equal(t, "refused requests", c.refusals(), 0)
}

func TestASubAgentHasItsOwnHooks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() != "lead" || r.Step() > 1 {
			return reply{scripted.Text("done")}
		}
		return []reply{
			{scripted.CallIn("collaboration", "spawn_agent", args{"task_name": "a", "message": "work", "fork_turns": "none"})},
			{scripted.CallIn("collaboration", "wait_agent", args{"timeout_ms": 600_000})},
		}[r.Step()]
	})
	dir := c.folder()
	thread := c.scripting(dir, func(s *spindlev1.Settings) {
		s.Features = &spindlev1.Features{MultiAgentV2: new(true)}
		s.Hooks = []*spindlev1.Hook{
			on(hook.SessionStart, record), on(hook.PreToolUse, record, matching("Agent")), on(hook.SubagentStart, record), on(hook.Stop, record),
			on(hook.SubagentStop, `tee -a events | grep -q '"stop_hook_active":true' || { echo again >&2; exit 2; }`),
		}
	})
	thread.ask("lead")
	equal(t, "events", recorded(t, dir, `[hook_event_name,agent_type,stop_hook_active]`), []string{
		`["SessionStart"]`, `["PreToolUse"]`, `["SubagentStart","default"]`, `["SubagentStop","default",false]`, `["SubagentStop","default",true]`, `["Stop",false]`,
	})
	equal(t, "a sub-agent's session", recorded(t, dir, "session_id")[2], thread.id)
}
