package codex_test

import (
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

const commandApproval = "item/commandExecution/requestApproval"

func TestCommandsAreApproved(t *testing.T) {
	w := newWorld(t)
	w.script("write", escalated("echo ran >> count"))
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd, "sandbox": "read-only"})
	decide := func(reply object) (turnStatus, itemStatus string) {
		turn := p.startTurn(thread, "write")
		request := p.await(commandApproval, "turnId", turn)
		contains(t, "the request", request.Get("params.[command,reason]").Raw, `["bash -lc 'echo ran >> count'","It needs to write.`)
		p.await("thread/status/changed", "status.activeFlags.0", "waitingOnApproval")
		reply["id"] = request.Get("id").Value()
		p.send(reply)
		p.await("serverRequest/resolved", "requestId", request.Get("id").Str)
		return p.end(turn).Get("status").Str, p.item(turn, "commandExecution").Get("status").Str
	}
	for name, reply := range map[string]object{
		"a decline": {"result": object{"decision": "decline"}},
		"an error":  {"error": object{"code": -32000, "message": "not supported"}},
		"nonsense":  {"result": object{"decision": 7}},
	} {
		turn, item := decide(reply)
		equal(t, "the outcome of "+name, turn+" "+item, "completed declined")
	}
	turn, _ := decide(object{"result": object{"decision": "cancel"}})
	equal(t, "the outcome of a cancel", turn, "interrupted")
	equal(t, "whether the command ran", w.exists("work/count"), false)

	for _, decision := range []string{"accept", "acceptForSession"} {
		turn, item := decide(object{"result": object{"decision": decision}})
		equal(t, "the outcome of "+decision, turn+" "+item, "completed completed")
	}
	p.ask(thread, "write")
	equal(t, "the runs", w.Read("work/count"), "ran\nran\nran\n")
}

func TestAQuestionOutlivesItsClient(t *testing.T) {
	w := newWorld(t)
	w.script("edit", scripted.Reply{scripted.Patch(changeA)})
	first := w.connect()
	thread := first.startThread(object{"cwd": w.Cwd, "approvalPolicy": "untrusted"})
	const patchApproval = "item/fileChange/requestApproval"

	turn := first.startTurn(thread, "edit")
	first.await(patchApproval)
	first.call("turn/interrupt", object{"threadId": thread, "turnId": turn})
	first.await("serverRequest/resolved")
	first.end(turn)

	turn = first.startTurn(thread, "edit")
	asked := first.await(patchApproval)
	second := w.connect()
	resumed := second.call("thread/resume", object{"threadId": thread, "excludeTurns": true})
	equal(t, "the flag", resumed.Get("thread.status.activeFlags.0").Str, "waitingOnApproval")
	contains(t, "the change", second.await("item/started", "item.type", "fileChange").Get("params.item.changes").Raw, "+two")
	second.reply(second.await(patchApproval), object{"decision": "accept"})
	first.await("serverRequest/resolved", "requestId", asked.Get("id").Str)
	first.reply(asked, object{"decision": "decline"})
	for _, p := range []*peer{first, second} {
		equal(t, "the patch's status", p.item(turn, "fileChange").Get("status").Str, "completed")
		p.answer(turn)
	}
	equal(t, "a.txt", w.Read("work/a.txt"), "two\n")
}

func TestTheModelAsksForInputAndPermissions(t *testing.T) {
	w := newWorld(t)
	w.script("choose", askColour)
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd})
	turn := p.startTurn(thread, "choose")
	request := p.await("item/tool/requestUserInput", "questions.0.options.1.label", "Blue")
	p.await("thread/status/changed", "status.activeFlags.0", "waitingOnUserInput")
	p.reply(request, object{"answers": object{"colour": object{"answers": []string{"Teal"}}}})
	contains(t, "the answer", p.answer(turn), "Teal")

	given, kept := w.Mkdir("work/given"), w.Mkdir("work/kept")
	w.script("widen",
		scripted.Reply{scripted.Call("request_permissions", object{"reason": "To build.", "permissions": object{"file_system": object{"write": []string{given, kept}}}})},
		scripted.Reply{scripted.Command("touch given/file kept/file")})
	turn = p.startTurn(p.startThread(object{"cwd": w.Cwd, "sandbox": "read-only"}), "widen")
	request = p.await("item/permissions/requestApproval", "permissions.fileSystem.write.#", "2")
	p.reply(request, object{"scope": "turn", "permissions": object{"fileSystem": object{"write": []string{given}}}})
	p.answer(turn)
	equal(t, "whether the granted path was written", w.exists("work/given/file"), true)
	equal(t, "whether the other was", w.exists("work/kept/file"), false)
}

func TestAPrefixIsAcceptedForLaterCommands(t *testing.T) {
	w := newWorld(t)
	w.script("first", scripted.Reply{scripted.Call("exec_command", object{"cmd": "touch a", "sandbox_permissions": "require_escalated", "prefix_rule": []string{"touch"}})})
	w.script("second", escalated("touch b"))
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd, "sandbox": "read-only"})
	turn := p.startTurn(thread, "first")
	request := p.await(commandApproval, "turnId", turn)
	equal(t, "the prefix", request.Get("params.proposedExecpolicyAmendment").Raw, `["touch"]`)
	p.send(object{"id": request.Get("id").Value(), "result": object{"decision": request.Get("params.availableDecisions.1").Value()}})
	p.end(turn)
	p.ask(thread, "second")
	equal(t, "whether both ran", w.exists("work/a") && w.exists("work/b"), true)
}
