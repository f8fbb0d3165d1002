package codex_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

func TestInstructionsModesAndFoldersTakeEffect(t *testing.T) {
	w := newStoppedWorld(t)
	w.dev = w.Dev("--allow-dir", w.Cwd, "--config", w.Write("config.toml", "allowed_hosts = ['*']\n[requirements]\nallowed_sandbox_modes = ['workspace-write']\n"))
	w.script("write", scripted.Reply{scripted.Command("touch made")})
	p := w.connect()
	started := p.call("thread/start", object{"cwd": w.Cwd, "baseInstructions": "BASE", "developerInstructions": "DEVELOPER", "config": object{"timezone": "Asia/Tokyo"}})
	thread := started.Get("thread.id").Str
	equal(t, "the operator's network", started.Get("sandbox.networkAccess").Bool(), true)
	inMode := func(mode string) {
		p.answer(p.call("turn/start", object{
			"threadId": thread, "input": words("write"), "cwd": w.Mkdir("work/sub"), "sandboxPolicy": object{"type": "workspaceWrite"},
			"collaborationMode": object{"mode": mode, "settings": object{"model": started.Get("model").Str}},
		}).Get("turn.id").Str)
	}
	inMode("plan")
	p.await("thread/settings/updated", "threadSettings.collaborationMode.mode", "plan")
	equal(t, "whether a plan wrote", w.exists("work/sub/made"), false)
	equal(t, "the base instructions", w.lastRequest("write").Instructions(), "BASE")
	for _, text := range []string{"DEVELOPER", "Asia/Tokyo", "There is no network"} {
		contains(t, "the request", string(w.lastRequest("write").Body), text)
	}
	p.call("thread/shellCommand", object{"threadId": thread, "command": "touch own"})
	p.await("item/completed", "item.source", "userShell")
	equal(t, "whether the user's own command wrote", w.exists("work/sub/own"), true)
	p.call("thread/settings/update", object{"threadId": thread, "config": object{"model_context_window": 200000}})
	p.refused("thread/settings/update", object{"threadId": thread, "config": object{"timezone": 3}}, "config.timezone must be text")
	p.refused("thread/settings/update", object{"threadId": thread, "permissions": ":danger-full-access"}, "requirement allowed_sandbox_modes")
}

func TestARevertDropsATurnAndThoseAfterIt(t *testing.T) {
	w := newWorld(t)
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd})
	kept := p.startTurn(thread, "kept")
	p.answer(kept)
	dropped := p.startTurn(thread, "dropped")
	p.answer(dropped)
	reverted := p.call("thread/revert", object{"threadId": thread, "beforeTurnId": dropped})
	p.await("thread/reverted", "threadId", thread)
	turns := p.call("thread/turns/list", object{"threadId": thread, "sortDirection": "desc", "cursor": reverted.Get("turnsBackwardsCursor").Str})
	equal(t, "the turns", turns.Get("data.#.id").Raw, `["`+kept+`"]`)
	p.ask(thread, "next")
	equal(t, "whether the model sees the dropped turn", strings.Contains(string(w.lastRequest("next").Body), "dropped"), false)
}
