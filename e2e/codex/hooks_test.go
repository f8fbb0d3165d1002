package codex_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/scripted"
)

const variedHooks = `{"description": "one of each kind", "hooks": {
	"PreToolUse": [
		{"matcher": "Bash", "hooks": [
			{"type": "command", "command": "grep -q forbidden && echo 'no <é> & \"no\"' >&2 && exit 2; true", "commandWindows": "rem", "statusMessage": "Checking"}]},
		{"matcher": "^mcp__", "hooks": [
			{"type": "command", "command": "true", "timeout": 5, "async": true, "additionalContextLimit": 100},
			{"type": "mcp_tool", "server": "audit", "tool": "note", "input": {"what": "${tool_name}", "n": [1, {"b": true, "a": 1.5}]}}]}],
	"PermissionRequest": [{"hooks": [{"type": "command", "command": "echo '{\"hookSpecificOutput\": {\"hookEventName\": \"PermissionRequest\", \"decision\": {\"behavior\": \"allow\"}}}'"}]}],
	"Stop": [{"matcher": "ignored", "hooks": [{"type": "command", "command": "echo '{\"systemMessage\": \"bye\"}'", "timeout": 0, "additionalContextLimit": 7}]}],
	"SessionEnd": [{"hooks": [{"type": "command", "command": "true", "timeout": 30}]}]
}}`

// stockHooks returns what the stock server makes of a hooks.json.
func stockHooks(t *testing.T, file string) gjson.Result {
	t.Helper()
	home := t.TempDir()
	env, stop, err := isolate(home)
	defer stop()
	must(t, err)
	must(t, os.WriteFile(home+"/hooks.json", []byte(file), 0o600))
	server := exec.CommandContext(t.Context(), stockClient, "app-server")
	server.Dir, server.Env = home, []string{"HOME=" + home}
	for name, value := range env {
		server.Env = append(server.Env, name+"="+value)
	}
	requests, err := server.StdinPipe()
	must(t, err)
	responses, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	defer server.Wait() //nolint:errcheck // It ends with its input.
	defer requests.Close()
	fmt.Fprintln(requests, `{"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}`+"\n"+`{"id": 2, "method": "hooks/list", "params": {}}`)
	for lines := bufio.NewScanner(responses); lines.Scan(); {
		if response := gjson.Parse(lines.Text()); response.Get("id").Int() == 2 {
			return response.Get("result")
		}
	}
	t.Fatal("the stock server did not list its hooks")
	return gjson.Result{}
}

func TestHooksAndScriptsReachTheClient(t *testing.T) {
	w := newStoppedWorld(t)
	w.Write("conf/hooks.json", variedHooks)
	w.dev = w.Dev("--allow-dir", w.Cwd, "--config", w.Write("conf/config.toml", ""))
	w.script("go", scripted.Reply{scripted.CustomCall("exec", `
		text((await tools.exec_command({cmd: "echo nested"})).output);
		await tools.exec_command({cmd: "echo forbidden"}).catch(text)`)})
	p := w.connect()
	definitions := func(listed gjson.Result) (hooks []string) {
		for _, one := range listed.Get("data.0.hooks.#.[eventName,handlerType,timeoutSec,currentHash]").Array() {
			hooks = append(hooks, one.Raw)
		}
		return slices.Sorted(slices.Values(hooks))
	}
	ours := definitions(p.call("hooks/list", object{"cwds": []string{w.Cwd}}))
	equal(t, "the number of hooks", len(ours), 6)
	equal(t, "hooks, as the stock server has them", strings.Join(ours, "\n"), strings.Join(definitions(stockHooks(t, variedHooks)), "\n"))

	thread := p.startThread(object{"cwd": w.Cwd, "approvalPolicy": "untrusted"})
	since, turn := len(p.heard), p.startTurn(thread, "go")
	contains(t, "the answer", p.answer(turn), "nested")
	p.await("hook/started", "run.statusMessage", "Checking")
	contains(t, "the block", p.await("hook/completed", "run.status", "blocked").Get("params.run.entries.0.[kind,text]").Raw, `["feedback","no `)
	p.await("hook/completed", "run.entries.0.text", "bye")
	equal(t, "the nested command", p.item(turn, "commandExecution").Get("aggregatedOutput").Str, "nested\n")
	if story := p.story(since); strings.Contains(story, "requestApproval") || strings.Contains(story, "dynamicToolCall") {
		t.Errorf("the client was asked what a hook had approved, or shown the script itself:\n%s", story)
	}
}
