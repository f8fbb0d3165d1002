package codex_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func TestStockTerminalAsksAndAnswers(t *testing.T) {
	w := newWorld(t)
	w.script("edit", scripted.Reply{scripted.Patch(changeA)}, scripted.Reply{scripted.Text("Edited it.")})
	w.script("write once", escalated("touch accepted"), scripted.Reply{scripted.Text("First over.")})
	w.script("write twice", escalated("touch declined"), scripted.Reply{scripted.Text("Second over.")})
	w.script("choose", askColour)
	s := w.screen()
	s.open("--cd", w.Cwd)
	s.enter("hello")
	s.rests("Heard: hello", "Scripted title")

	s.enter("edit")
	s.shows("-one", `\+two`, "make the following edits")
	s.accept()
	s.rests(`Edited it\.`)
	equal(t, "a.txt", w.Read("work/a.txt"), "two\n")

	s.enter("write once")
	s.shows("run the following command", "It needs to write", "touch accepted")
	s.accept()
	s.rests("First over")
	equal(t, "whether the accepted command ran", w.exists("work/accepted"), true)

	s.enter("write twice")
	s.shows("run the following command", "touch declined")
	s.press("d")
	s.rests("Second over")
	equal(t, "whether the declined command ran", w.exists("work/declined"), false)

	s.enter("choose")
	s.shows("Which colour", "Red", "Blue")
	s.press("Down", "Enter")
	s.rests("Result: .*Blue")
}

func TestStockTerminalSteersInterruptsAndReconnects(t *testing.T) {
	w := newWorld(t)
	steered, reconnected := make(chan struct{}), make(chan struct{})
	w.script("wait", scripted.Reply{scripted.Delta("Waiting.\n\n"), scripted.Hold(steered), scripted.Text("Waited.")})
	w.script("sleep", scripted.Reply{scripted.Command("echo begun-$((1+1)); sleep 600")})
	w.script("doze", scripted.Reply{scripted.Command("echo dozing-$((1+1)); sleep 600")})
	w.script("stream", scripted.Reply{scripted.Delta("Before the cut.\n\n"), scripted.Hold(reconnected), scripted.Text("After the cut.")})
	s := w.screen()
	s.open()
	submit := func(line string) {
		before := s.relay.answered("turn/steer")
		s.enter(line)
		s.until("the steer to be accepted", func() bool { return s.relay.answered("turn/steer") > before })
	}

	s.enter("wait")
	s.shows(`Waiting\.`)
	submit("turn left")
	close(steered)
	s.rests("Waited", "› turn left", "Heard: turn left")

	s.enter("sleep")
	s.shows("begun-2")
	s.press("Escape")
	s.rests("sleep 600", "interrupted")

	s.enter("doze")
	s.shows("dozing-2")
	submit("wake up")
	s.press("Escape")
	s.rests("Heard: wake up")

	s.enter("stream")
	s.shows("Before the cut")
	s.relay.drop()
	s.until("the client to resume", func() bool { return s.relay.answered("thread/resume") > 0 })
	close(reconnected)
	s.rests("Before the cut", "After the cut")
	equal(t, "how often the start of the message is shown", strings.Count(s.text(), "Before the cut"), 1)
}

func TestStockTerminalCommands(t *testing.T) {
	w := newWorld(t)
	s := w.screen()
	s.open("--cd", w.Cwd)
	s.enter("hello")
	s.rests("Heard: hello")

	s.enter("!echo changed-$((1+1)) | tee a.txt")
	s.rests("You ran", "changed-2", "Worked for")
	s.enter("/compact")
	s.rests("Context compacted", "Worked for")

	s.enter("/review")
	s.shows("Review uncommitted changes")
	s.press("Down", "Enter")
	s.rests("Code review started: uncommitted changes", "Heard: Review", "Code review finished", "Worked for")

	s.enter("/model")
	s.shows("Select Model")
	s.press("Enter")
	s.shows("Select Reasoning Level")
	s.press("Up", "Enter")
	s.shows("Model changed to gpt-5.5 low")
	s.enter("think less")
	s.rests("Heard: think less")
	equal(t, "the effort", w.lastRequest("think less").Field("reasoning").Get("effort").Str, "low")

	s.enter("/permissions")
	s.shows("Ask for approval", `Read Only \(current\)`)
	s.press("1")
	s.shows("Permission selection requested")
	w.script("write", scripted.Reply{scripted.Command("touch allowed")})
	s.enter("write")
	s.rests("Result: ")
	equal(t, "whether the command could write", w.exists("work/allowed"), true)

	s.enter("/new")
	s.until("a new thread", func() bool { return !strings.Contains(s.text(), "Heard: think less") })
	s.enter("afresh")
	s.until("the client, which drops an Enter while a thread starts, to send it", func() bool {
		s.press("Enter")
		return strings.Contains(s.text(), "Heard: afresh")
	})
	s.rests("Heard: afresh")
	equal(t, "whether the new thread has the old one's history", strings.Contains(string(w.lastRequest("afresh").Body), "think less"), false)

	searches := s.relay.answered("thread/list")
	s.press("-l", "@Script")
	s.until("the search for threads", func() bool { return s.relay.answered("thread/list") > searches })
	s.shows("Scripted title", "› @Script")
	s.press("C-u")

	s.enter("/diff")
	s.shows("-one", `\+changed-2`)
}

func TestStockTerminalResumesAndForks(t *testing.T) {
	w := newWorld(t)
	w.script("guarded", escalated("touch accepted"), scripted.Reply{scripted.Text("Got through.")})
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd, "sandbox": "read-only"})
	for i := range 7 {
		p.ask(thread, fmt.Sprint("message ", i))
	}
	p.startTurn(thread, "guarded")
	p.await(commandApproval)
	p.leave()

	s := w.screen()
	s.open()
	s.enter("/resume")
	s.shows("Resume a previous session", "message 0")
	s.press("Enter")
	s.shows("Heard: message 6", "run the following command")
	s.accept()
	s.rests("Got through")
	equal(t, "whether the command ran", w.exists("work/accepted"), true)

	s.open("resume", thread)
	s.shows("Heard: message 0", "Heard: message 6", "Ran touch accepted", "Got through")
	s.enter("/fork")
	s.shows("Fork created")
	s.enter("in the fork")
	s.rests("Heard: in the fork")
	contains(t, "the fork's prompt", string(w.lastRequest("in the fork").Body), "Got through.")
	equal(t, "the parent's turns", len(w.connect().pages("thread/turns/list", object{"threadId": thread}, "id")), 8)
}

func TestStockTerminalOutlivesRefusals(t *testing.T) {
	w := newWorld(t)
	w.script("serve", scripted.Reply{scripted.Call("exec_command", object{"cmd": "sleep 600", "login": false, "yield_time_ms": 250})})
	p := w.connect()
	thread := p.startThread(object{"cwd": w.Cwd})
	p.ask(thread, "serve")
	s := w.screen()
	s.open("resume", thread)
	s.enter("/stop")
	for deadline := time.Now().Add(rig.Patience); len(p.pages("thread/backgroundTerminals/list", object{"threadId": thread}, "processId")) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("/stop left the terminal running")
		}
	}

	s.press("-l", "/review ")
	s.tmux("load-buffer", w.Write("long", strings.Repeat("x", 70_000)), ";", "paste-buffer", "-p")
	s.shows("Pasted Content")
	s.press("Enter")
	s.rests("at most 65536 bytes")
	s.enter("hello")
	s.rests("Heard: hello")
}
