package codex_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

func TestWorkspaces(t *testing.T) {
	w := newWorld(t)
	w.script("list", scripted.Reply{scripted.Command("ls | wc -l")})
	p := w.connect()
	bound := p.call("thread/start", object{"cwd": w.Cwd})
	equal(t, "the bound thread", bound.Get("[cwd,approvalPolicy,sandbox.type]").Raw, `["`+w.Cwd+`","on-request","workspaceWrite"]`)
	contains(t, "the bound workspace", p.ask(bound.Get("thread.id").Str, "list"), "Output:\n1\n")
	contains(t, "the managed workspace", p.ask(p.startThread(object{}), "list"), "Output:\n0\n")

	p.refused("thread/start", object{"cwd": w.Path("home")}, "--allow-dir")
	p.refused("thread/start", object{"cwd": "work"}, "relative")
	p.refused("thread/start", object{"cwd": w.Path("work/missing")}, "missing")
	p.refused("thread/start", object{"dynamicTools": []object{{"type": "function", "name": "mcp"}}}, "is reserved")
	p.refused("turn/start", object{"threadId": bound.Get("thread.id").Str, "input": words("move"), "cwd": w.Path("home")}, "cannot move")
	p.startThread(object{"personality": "friendly", "config": object{"hide_agent_reasoning": true, "features.apps": false}})
	contains(t, "the warning", p.await("warning").Get("params.message").Str, "personality, config.hide_agent_reasoning.")

	title := p.startThread(object{
		"ephemeral": true, "cwd": w.Cwd, "environments": []object{}, "permissions": ":read-only",
		"config": object{"tools.experimental_request_user_input.enabled": false},
	})
	turn := p.call("turn/start", object{"threadId": title, "input": words("name it"), "outputSchema": object{
		"type": "object", "properties": object{"title": object{"type": "string"}}, "required": []string{"title"}, "additionalProperties": false,
	}}).Get("turn.id").Str
	equal(t, "the title", p.answer(turn), `{"title":"Scripted title"}`)
	for _, tool := range w.lastRequest("name it").Tools() {
		if tool.Name == "exec_command" || tool.Name == "request_user_input" {
			t.Errorf("the title's thread has %s", tool.Name)
		}
	}
	equal(t, "whether the title's thread is listed", slices.Contains(p.pages("thread/list", object{}, "id"), title), false)
}

func TestOverridesPersist(t *testing.T) {
	w := newWorld(t)
	w.script("write", scripted.Reply{scripted.Command("touch made")})
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd, "sandbox": "read-only", "approvalPolicy": "never"})
	p.ask(thread, "write")
	equal(t, "whether a read-only thread wrote", w.exists("work/made"), false)

	other := p.call("model/list", object{"includeHidden": true}).Get("data.#(isDefault==false)")
	effort := other.Get("supportedReasoningEfforts.0.reasoningEffort").Str
	overrides := object{
		"threadId": thread, "input": words("write"), "cwd": w.Cwd, "model": other.Get("model").Str, "effort": effort,
		"approvalPolicy": object{"granular": object{"sandbox_approval": true, "rules": false, "mcp_elicitations": false}},
		"sandboxPolicy":  object{"type": "workspaceWrite", "networkAccess": true, "writableRoots": []string{w.Path("work/.git")}},
	}
	for range 2 {
		p.answer(p.call("turn/start", overrides).Get("turn.id").Str)
	}
	equal(t, "whether the thread wrote", w.exists("work/made"), true)
	equal(t, "the changes of settings", strings.Count(p.story(0), "thread/settings/updated"), 1)
	p.ask(thread, "plain")
	request := w.lastRequest("plain")
	equal(t, "the model and effort", request.Field("model").Str+" "+request.Field("reasoning").Get("effort").Str, other.Get("model").Str+" "+effort)
	resumed := w.connect().call("thread/resume", object{"threadId": thread, "excludeTurns": true})
	equal(t, "the policies", resumed.Get("[approvalPolicy.granular.sandbox_approval,sandbox.networkAccess,sandbox.writableRoots.0]").Raw,
		`[true,true,"`+w.Path("work/.git")+`"]`)

	p.call("thread/settings/update", object{"threadId": thread, "permissions": ":danger-full-access"})
	p.await("thread/settings/updated", "threadSettings.sandboxPolicy.type", "dangerFullAccess")
	for reason, change := range map[string]object{
		"collaboration mode": {"collaborationMode": object{"mode": "pair", "settings": object{"model": "any"}}},
		"externalSandbox":    {"sandboxPolicy": object{"type": "externalSandbox", "networkAccess": "enabled"}},
		":read-only":         {"permissions": "custom"},
		"on-failure":         {"approvalPolicy": "on-failure"},
		"takes one of":       {"effort": "heroic"},
	} {
		change["threadId"] = thread
		p.refused("thread/settings/update", change, reason)
	}
}

func TestHistoryIsPaged(t *testing.T) {
	w := newWorld(t)
	w.script("work", scripted.Reply{scripted.Command("echo a"), scripted.Command("echo b"), scripted.Command("echo c")})
	p := w.connect()
	thread := p.startThread(object{})
	var turns, items []string
	for range 7 {
		turns = append(turns, p.startTurn(thread, "work"))
		p.answer(turns[len(turns)-1])
	}
	for _, message := range p.heard {
		if message.Get("method").Str == "item/started" {
			items = append(items, message.Get("params.item.id").Str)
		}
	}
	same := func(what string, got, want []string) { equal(t, what, strings.Join(got, " "), strings.Join(want, " ")) }
	backwards := func(list []string) []string { slices.Reverse(list); return list }

	later := w.connect()
	resumed := later.call("thread/resume", object{"threadId": thread, "excludeTurns": true, "initialTurnsPage": object{"limit": 2}})
	equal(t, "the turns that came along", resumed.Get("[thread.turns.#,initialTurnsPage.data.#,initialTurnsPage.data.0.items.#]").Raw, "[0,2,2]")
	same("the turns", backwards(later.pages("thread/turns/list",
		object{"threadId": thread, "limit": 5, "itemsView": "notLoaded", "cursor": resumed.Get("turnsBackwardsCursor").Str}, "id")), turns)
	p.ask(thread, "newer than the cursor")
	for _, limit := range []int{1, 2, 3, 100} {
		query := object{"threadId": thread, "limit": limit, "sortDirection": "desc", "cursor": resumed.Get("itemsBackwardsCursor").Str}
		same(fmt.Sprint("the items by ", limit), backwards(later.pages("thread/items/list", maps.Clone(query), "item.id")), items)
		same(fmt.Sprint("a turn's statuses by ", limit), later.pages("thread/items/list", object{"threadId": thread, "turnId": turns[3], "limit": limit}, "item.status"),
			[]string{"", "completed", "completed", "completed", ""})
	}
	whole := later.call("thread/read", object{"threadId": thread, "includeTurns": true}).Get("thread.turns")
	equal(t, "the whole history", whole.Get("[#,0.items.#,0.items.2.aggregatedOutput]").Raw, `[8,5,"b\n"]`)
}

func TestThreadsAreForkedListedAndPutAway(t *testing.T) {
	w := newWorld(t)
	p := w.connect()
	parent, other := p.startThread(object{"cwd": w.Cwd}), p.startThread(object{})
	p.ask(other, "elsewhere")
	p.ask(parent, "first")
	second := p.startTurn(parent, "second")
	p.answer(second)
	list := func(query object) string { return strings.Join(p.pages("thread/list", query, "id"), " ") }
	equal(t, "the list by creation", list(object{"limit": 1}), other+" "+parent)
	equal(t, "the list by update", list(object{"limit": 1, "sortKey": "updated_at", "sourceKinds": []string{"cli", "vscode"}}), parent+" "+other)
	equal(t, "the search", list(object{"searchTerm": "ELSE"}), other)
	equal(t, "the folder's list", list(object{"cwd": w.Cwd, "limit": 1}), parent)
	equal(t, "the list of sub-agents", list(object{"sourceKinds": []string{"subAgent"}}), "")

	fork := p.call("thread/fork", object{"threadId": parent}).Get("thread")
	equal(t, "the fork", fork.Get("[forkedFromId,turns.#]").Raw, `["`+parent+`",2]`)
	p.ask(fork.Get("id").Str, "third")
	contains(t, "the fork's prompt", string(w.lastRequest("third").Body), "Heard: second")
	equal(t, "an earlier fork's turns", p.call("thread/fork", object{"threadId": parent, "beforeTurnId": second}).Get("thread.turns.#").Int(), 1)

	ref := object{"threadId": other}
	equal(t, "the goal", p.call("thread/goal/get", ref).Raw, `{"goal":null}`)
	p.call("thread/name/set", object{"threadId": other, "name": "Named"})
	p.await("thread/name/updated", "threadName", "Named")
	for _, want := range []string{"unsubscribed", "notSubscribed"} {
		equal(t, "the subscription", p.call("thread/unsubscribe", ref).Get("status").Str, want)
	}
	equal(t, "whether it is loaded", slices.Contains(p.pages("thread/loaded/list", object{}, "@this"), other), false)
	p.call("thread/archive", ref)
	p.await("thread/archived", "threadId", other)
	equal(t, "the archive", list(object{"archived": true}), other)
	equal(t, "the restored thread", p.call("thread/unarchive", ref).Get("thread.name").Str, "Named")
	equal(t, "an answer without a resume", p.ask(other, "back"), "Heard: back")
	w.connect().call("thread/delete", ref)
	p.await("thread/deleted", "threadId", other)
}
