package codex_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spindle/spindle/internal/scripted"
)

func TestATurnIsToldInOrder(t *testing.T) {
	w := newWorld(t)
	w.script("work",
		scripted.Reply{scripted.Reasoning("Looking."), scripted.Command("echo 'out'; exit 3")},
		scripted.Reply{scripted.Patch(changeA)},
		scripted.Reply{scripted.Call("update_plan", object{"plan": []object{{"step": "Finish", "status": "in_progress"}}})},
		scripted.Reply{scripted.Call("no_such_tool", "not JSON")},
		scripted.Reply{scripted.Phase("final_answer"), scripted.TextIn(5, "All done.")})
	p := w.connect("thread/tokenUsage/updated", "item/commandExecution/outputDelta")
	thread := p.startThread(object{"cwd": w.Cwd})
	p.await("thread/started", "thread.id", thread)
	since := len(p.heard)
	turn := p.call("turn/start", object{
		"threadId": thread, "input": words("work"), "clientUserMessageId": "mine", "responsesapiClientMetadata": object{"ticket": "T-17"},
	}).Get("turn.id").Str
	equal(t, "the answer", p.answer(turn), "All done.")

	if diff := cmp.Diff(`response
thread/status/changed active
turn/started
item/started userMessage
item/completed userMessage
item/started reasoning
item/reasoning/summaryTextDelta
item/completed reasoning
item/started commandExecution
item/completed commandExecution
item/started fileChange
item/completed fileChange
turn/plan/updated
item/started dynamicToolCall
item/completed dynamicToolCall
item/started agentMessage
item/agentMessage/delta
item/completed agentMessage
turn/diff/updated
thread/status/changed idle
turn/completed`, p.story(since)); diff != "" {
		t.Error(diff)
	}
	equal(t, "the message's client id", p.item(turn, "userMessage").Get("clientId").Str, "mine")
	equal(t, "the command", p.item(turn, "commandExecution").Get("[status,exitCode,aggregatedOutput,cwd]").Raw, `["failed",3,"out\n","`+w.Cwd+`"]`)
	changes := p.item(turn, "fileChange").Get("changes")
	contains(t, "the update", changes.Get(`#(path=="`+w.Path("work/a.txt")+`").diff`).Str, "-one\n+two\n")
	equal(t, "the added file", changes.Get(`#(kind.type=="add").diff`).Str, "new\n")
	contains(t, "the turn's diff", p.await("turn/diff/updated").Get("params.diff").Str, "+two")
	equal(t, "a.txt", w.Read("work/a.txt"), "two\n")
	request := w.lastRequest("work")
	contains(t, "the model's request", string(request.Body)+request.Header.Get("X-Codex-Turn-Metadata"), "T-17")
}

func TestSteerAndInterrupt(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	w.script("wait", scripted.Reply{scripted.Delta("Waiting"), scripted.Hold(release), scripted.Text(".")})
	w.script("sleep", scripted.Reply{scripted.Command("echo begun; sleep 600")})
	p := w.connect()
	thread := p.startThread(object{})
	steer := func(turn, text string) object {
		return object{"threadId": thread, "expectedTurnId": turn, "input": words(text)}
	}

	turn := p.startTurn(thread, "wait")
	p.await("item/agentMessage/delta")
	equal(t, "the turn that turn/start steers", p.startTurn(thread, "first"), turn)
	equal(t, "the turn that turn/steer steers", p.call("turn/steer", steer(turn, "second")).Get("turnId").Str, turn)
	p.refused("turn/steer", steer(thread, "stray"), "but found `"+turn+"`")
	close(release)
	equal(t, "the answer", p.answer(turn), "Heard: second")
	p.await("item/completed", "item.content.0.text", "first")
	p.refused("turn/steer", steer(turn, "late"), "no active turn to steer")
	if usage := p.await("thread/tokenUsage/updated").Get("params.tokenUsage"); usage.Get("last.totalTokens").Int() == 0 || usage.Get("modelContextWindow").Int() == 0 {
		t.Errorf("the usage is %s", usage.Raw)
	}

	turn = p.startTurn(thread, "sleep")
	p.await("item/commandExecution/outputDelta", "delta", "begun\n")
	p.call("turn/interrupt", object{"threadId": thread, "turnId": turn})
	equal(t, "the status", p.end(turn).Get("status").Str, "interrupted")
	equal(t, "the command's status", p.item(turn, "commandExecution").Get("status").Str, "failed")
}

func TestAClientThatReconnectsSeesTheRest(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	w.script("work",
		scripted.Reply{scripted.Command("echo begun; until [ -e go ]; do sleep 0.05; done; echo ended")},
		scripted.Reply{scripted.Delta("Before, "), scripted.Hold(release), scripted.Text("and after.")})
	first := w.connect()
	thread := first.startThread(object{"cwd": w.Cwd})
	turn := first.startTurn(thread, "work")
	first.await("item/commandExecution/outputDelta")
	first.leave()

	second := w.connect()
	resumed := second.call("thread/resume", object{"threadId": thread}).Get("thread")
	equal(t, "the resumed thread", resumed.Get("[status.type,turns.0.status,turns.0.items.1.status]").Raw, `["active","inProgress","inProgress"]`)
	second.await("item/commandExecution/outputDelta", "delta", "begun\n")
	w.Write("work/go", "")
	equal(t, "the output", second.item(turn, "commandExecution").Get("aggregatedOutput").Str, "begun\nended\n")
	second.await("item/agentMessage/delta")
	second.leave()

	third := w.connect()
	third.call("thread/resume", object{"threadId": thread, "excludeTurns": true})
	third.await("item/agentMessage/delta", "delta", "Before, ")
	close(release)
	equal(t, "the answer", third.answer(turn), "Before, and after.")
}

func TestFailuresAreTold(t *testing.T) {
	w := newWorld(t)
	w.script("fail", scripted.Reply{scripted.Fail(400, "invalid_prompt", "That is not allowed.")})
	w.script("stumble", scripted.Reply{scripted.Delta("Lost"), scripted.Cut()})
	p := w.connect()
	thread := p.startThread(object{})
	failed := p.end(p.startTurn(thread, "fail"))
	equal(t, "the status", failed.Get("status").Str, "failed")
	contains(t, "the error", failed.Get("error.message").Str, "That is not allowed.")
	p.await("error", "willRetry", "false")

	turn := p.startTurn(thread, "stumble")
	p.await("error", "willRetry", "true")
	w.script("stumble", scripted.Reply{scripted.Text("Found.")})
	equal(t, "the answer", p.answer(turn), "Found.")
}

func TestImagesComeAsData(t *testing.T) {
	w := newWorld(t)
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	p := w.connect()
	thread := p.startThread(object{})
	with := func(piece object) object { return object{"threadId": thread, "input": append(words("look"), piece)} }

	url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(picture.Bytes())
	turn := p.call("turn/start", with(object{"type": "image", "url": url})).Get("turn.id").Str
	p.answer(turn)
	contains(t, "the model's request", string(w.requests.Requests()[0].Body), "data:image/")
	contains(t, "the image's item", p.item(turn, "userMessage").Get("content.1.url").Str, "/v1/threads/"+thread+"/blobs/")

	p.refused("turn/start", with(object{"type": "localImage", "path": w.Write("work/p.png", picture.String())}), "client's disk")
	p.refused("turn/start", with(object{"type": "image", "url": w.Env["OPENAI_BASE_URL"]}), "data: URL")
	p.refused("turn/start", with(object{"type": "audio"}), "not supported")
}

func TestTasksHaveTurnsOfTheirOwn(t *testing.T) {
	w := newWorld(t)
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd, "sandbox": "read-only"})
	p.ask(thread, "hello")
	p.await("turn/started")
	next := func() string { return p.await("turn/started").Get("params.turn.id").Str }

	p.call("thread/shellCommand", object{"threadId": thread, "command": "echo begun; until [ -e go ]; do sleep 0.05; done; echo mine > c.txt"})
	turn := next()
	p.await("item/commandExecution/outputDelta")
	failure := p.refused("turn/steer", object{"threadId": thread, "expectedTurnId": turn, "input": words("stray")}, "cannot be steered")
	must(t, validate("#/definitions/v2/TurnError", failure.Get("data").Raw))
	w.Write("work/go", "")
	p.answer(turn)
	equal(t, "the user's command", p.item(turn, "commandExecution").Get("[source,status]").Raw, `["userShell","completed"]`)
	equal(t, "c.txt", w.Read("work/c.txt"), "mine\n")
	equal(t, "the thread's own sandbox", p.call("thread/resume", object{"threadId": thread}).Get("sandbox.type").Str, "readOnly")

	review := p.call("review/start", object{"threadId": thread, "delivery": "inline", "target": object{"type": "custom", "instructions": "the spelling"}})
	turn = next()
	equal(t, "the review's turn", review.Get("turn.id").Str, turn)
	findings := p.answer(turn)
	equal(t, "the review's subject", p.item(turn, "enteredReviewMode").Get("review").Str, "the spelling")
	equal(t, "the review's findings", p.item(turn, "exitedReviewMode").Get("review").Str, findings)

	p.call("thread/compact/start", object{"threadId": thread})
	turn = next()
	p.item(turn, "contextCompaction")
	p.answer(turn)
	equal(t, "the answer after all that", p.ask(thread, "again"), "Heard: again")
}

func TestCommandsOutsideTurns(t *testing.T) {
	w := newWorld(t)
	p := w.connect()
	p.refused("command/exec", object{"command": []string{"true"}, "cwd": w.Cwd}, "start or resume")
	thread := p.startThread(object{"cwd": w.Cwd})
	p.startThread(object{})
	p.startThread(object{"environments": []object{}})
	run := func(params object) string { return p.call("command/exec", params).Get("[exitCode,stdout,stderr]").Raw }

	equal(t, "the result", run(object{
		"command": []string{"sh", "-c", `cat a.txt; echo "$1 $ODD ${HOME-unset}"; echo oops >&2; exit 4`, "sh", "it's $(id)"},
		"cwd":     w.Cwd, "env": object{"ODD": "'; x", "HOME": nil},
	}), `[4,"one\nit's $(id) '; x unset\n","oops\n"]`)
	equal(t, "the latest workspace", run(object{"command": []string{"ls"}, "cwd": "/workspace"}), `[0,"",""]`)
	contains(t, "a write", run(object{"command": []string{"touch", "c.txt"}, "cwd": w.Cwd}), "Read-only")
	contains(t, "a timeout", run(object{"command": []string{"sleep", "600"}, "timeoutMs": 100}), "[124,")
	p.refused("command/exec", object{"command": []string{"sh"}, "tty": true}, "no terminal")

	w.script("serve", scripted.Reply{scripted.Call("exec_command", object{"cmd": "cat", "tty": true, "login": false, "yield_time_ms": 250})})
	turn := p.startTurn(thread, "serve")
	session := p.item(turn, "commandExecution").Get("processId")
	p.answer(turn)
	equal(t, "the terminals", strings.Join(p.pages("thread/backgroundTerminals/list", object{"threadId": thread}, "processId"), " "), session.Str)
	w.script("type", scripted.Reply{scripted.Call("write_stdin", object{"session_id": session.Int(), "chars": "\x04", "yield_time_ms": 30000})})
	equal(t, "the typing", p.item(p.startTurn(thread, "type"), "commandExecution").Get("[command,exitCode]").Raw, `["bash -lc 'cat'",0]`)
}
