package binary_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/scripted"
)

// tracker is an MCP server with one ticket. Like all else in the story, it notes each time that it has an effect.
const tracker = `
const answers = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "tracker", version: "1" } }),
  "tools/list": () => ({ tools: [{ name: "read_ticket", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] }),
  "tools/call": ({ arguments: { id } }) => {
    require("fs").appendFileSync("effects", "ticket\n");
    return { content: [{ type: "text", text: id + ": sum.sh subtracts" }] };
  },
};
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const outcome = answers[method] ? { result: answers[method](params) } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
});`

// storyteller is a model that takes each step only once it has been shown what the last one should have brought.
func storyteller(reviewing func(), killed <-chan struct{}) func(*scripted.Request) scripted.Reply {
	const patch = "*** Begin Patch\n*** Update File: sum.sh\n@@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n*** End Patch"
	story := []struct {
		cue   string
		reply scripted.Reply
	}{
		{"Read the ticket first", scripted.Reply{scripted.CallIn("mcp__tracker", "read_ticket", `{"id": "T-7"}`)}},
		{"T-7: sum.sh subtracts", scripted.Reply{
			scripted.CallIn("collaboration", "spawn_agent", `{"task_name": "scout", "message": "Find the fault.", "fork_turns": "none"}`),
			scripted.CallIn("collaboration", "wait_agent", `{"timeout_ms": 600000}`),
		}},
		{"The fault is in line 1:", scripted.Reply{scripted.Patch(patch)}},
		{"Patches need a commit", scripted.Reply{scripted.Call("exec_command", map[string]any{
			"cmd":                 "git -c user.name=a -c user.email=a@example.com commit -qam Add && echo commit >> effects && until [ -e go ]; do sleep 0.02; done && git log --format=%s",
			"sandbox_permissions": "require_escalated", "justification": "It writes to .git.", "yield_time_ms": 30000,
		})}},
		{`Output:\nAdd`, scripted.Reply{scripted.Command("sh test.sh")}},
		{"1 test passed", scripted.Reply{scripted.Text("T-7 is fixed.")}},
	}
	return func(r *scripted.Request) scripted.Reply {
		calls := 0
		for _, item := range r.Input() {
			if item.IsCall() && item.Name != "wait_agent" {
				calls++
			}
		}
		switch kind := r.Header.Get("X-Openai-Subagent"); {
		case kind == "guardian":
			reviewing()
			return scripted.Reply{scripted.Hold(killed), scripted.Text(`{"outcome": "allow", "risk_level": "low", "rationale": "The user asked for a commit."}`)}
		case kind != "" && calls == 0:
			return scripted.Reply{scripted.Command("echo scout >> effects; grep -n -- - sum.sh")}
		case kind != "":
			_, found, _ := strings.Cut(r.LastOutput(), "Output:\n")
			return scripted.Reply{scripted.Text("The fault is in line " + found)}
		case !strings.Contains(string(r.Body), story[calls].cue):
			return scripted.Reply{scripted.Fail(400, "lost", fmt.Sprintf("Step %d lacks %q, after %q.", calls, story[calls].cue, r.LastOutput()))}
		}
		return story[calls].reply
	}
}

func TestATicketIsFixedOnceThoughTheOrchestratorIsKilledTwice(t *testing.T) {
	t.Parallel()
	s, underReview, killed := newSite(t), make(chan struct{}), make(chan struct{})
	s.UseModel(&scripted.Server{Respond: storyteller(sync.OnceFunc(func() { close(underReview) }), killed)})
	for name, content := range map[string]string{
		"sum.sh": "echo $(($1 - $2))\n", "test.sh": `echo test >> effects; [ "$(sh sum.sh 2 3)" = 5 ] && echo "$((0 + 1)) test passed"`, ".gitignore": "effects\ngo\n",
	} {
		must(t, os.WriteFile(filepath.Join(s.Cwd, name), []byte(content), 0o644))
	}
	s.Commit()
	effects := func() string {
		noted, _ := os.ReadFile(filepath.Join(s.Cwd, "effects"))
		return strings.Join(strings.Fields(string(noted)), " ")
	}
	s.Write("tickets/.codex-plugin/plugin.json", `{"name": "tickets"}`)
	s.Write("tickets/skills/fix/SKILL.md", "---\nname: fix\ndescription: Fixes a ticket.\n---\nRead the ticket first.\n")
	s.Write("tickets/tracker.cjs", tracker)
	s.Write("tickets/.mcp.json", `{"tracker": {"command": "node", "args": ["${PLUGIN_ROOT}/tracker.cjs"], "required": true}}`)
	s.Write("tickets/hook.sh", `echo hook >> effects; echo '{"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "Patches need a commit."}}'`)
	s.Write("tickets/hooks/hooks.json", `{"hooks": {"PostToolUse": [{"matcher": "apply_patch", "hooks": [{"type": "command", "command": "sh ${PLUGIN_ROOT}/hook.sh"}]}]}}`)

	s.Env["SPINDLE_ALLOW_DIR"] = s.Cwd
	orchestrator, api := s.start(postgresFor(t, s.User))
	s.executor("executor")
	kill := func() {
		orchestrator.Signal(syscall.SIGKILL)
		orchestrator.Wait()
		orchestrator, _ = s.orchestrator(0)
	}
	expect(t, s.Run("plugin", "install", s.Path("tickets"), "--trust-hooks", "--server", api.address), 0, "installed tickets@local")
	run := s.Start("run", "--bind", "--server", api.address, "-c", "approvals_reviewer=auto_review", "-c", "features.multi_agent_v2=true", "Use $tickets:fix on T-7, and commit it.")

	receive(t, underReview)
	kill()
	close(killed)
	eventually(t, "the commit", func() bool { return strings.Contains(effects(), "commit") })
	kill()
	must(t, os.WriteFile(filepath.Join(s.Cwd, "go"), nil, 0o644))

	expect(t, run.Wait(), 0, "Spawn scout", "Guardian is reviewing", "approved by Guardian: The user asked for a commit.", "1 test passed", "T-7 is fixed.")
	if got, want := effects(), "ticket scout hook commit test"; got != want {
		t.Errorf("the effects are %q, want %q", got, want)
	}
	counts := map[string]int{}
	root := chat{api, api.call("GET", "/v1/threads", "").Get("threads.0.id").Str}
	for _, id := range append(root.call("GET", root.path()+"/agents", "").Get("agents.#.thread_id").Array(), gjson.Result{Str: root.id}) {
		counts["threads"]++
		for line := range strings.Lines(chat{api, id.Str}.events()) {
			event := gjson.Parse(strings.TrimPrefix(line, "data: "))
			for _, path := range []string{"item_completed.tool_result.patch", "approval_reviewed.end_time", "errand_charged", "question_asked", "turn_ended"} {
				if event.Get(path).Type != gjson.Null {
					counts[path]++
				}
			}
		}
	}
	const want = "map[approval_reviewed.end_time:1 errand_charged:1 item_completed.tool_result.patch:1 question_asked:1 threads:2 turn_ended:2]"
	if got := fmt.Sprint(counts); got != want {
		t.Errorf("the logs have %s, want %s", got, want)
	}
}
