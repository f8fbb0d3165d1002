package console_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// send writes to the agent by keyboard alone.
func (b tab) send(message string) {
	b.t.Helper()
	b.await(`!document.querySelector("[aria-busy]")`)
	b.keys(kb.Escape + "/" + message)
	b.keys(kb.Enter, chromedp.ModifierCtrl)
	b.await(`document.querySelector("textarea")?.value === ""`)
}

func (w *world) steer(t *testing.T) {
	m := w.newTeam(t, "steering", nil)
	begin, finish, never := make(chan struct{}), make(chan struct{}), make(chan struct{})
	first := w.script("think aloud", reply{scripted.Hold(begin), scripted.Delta("# Notes\nHalf a **thou"), scripted.Hold(finish), scripted.Text("ght**.")})
	w.script("hang", reply{scripted.CustomCall("exec", `await tools.exec_command({cmd: "echo nested-$((6 * 7))"})`)}, reply{scripted.Hold(never)})

	m.keys("n")
	m.await(`document.activeElement.name === "text"`)
	m.keys(first)
	m.keys(kb.Enter, chromedp.ModifierCtrl)
	m.sees("#thread-head", first, "running")
	m.send("and be brief")
	m.sees(".user.waiting", "and be brief")
	close(begin)
	m.sees(".draft h1", "Notes")
	m.sees(".draft p", "Half a **thou")
	m.inspect("thread running")
	close(finish)
	m.sees(".prose strong", "thought")
	m.sees("#thread-head", "idle")
	m.misses(".draft, .waiting", "")
	m.sees("#waterfall", "step 1", "step 2", "First token", "First message")

	m.send("hang")
	m.sees(".call", "nested-42", "exit 0")
	m.fill("#composer textarea", "later")
	m.press("button", "Queue")
	m.sees(".verdict", "queued")
	m.press("button", "Interrupt")
	m.sees(".verdict", "interrupted")
	m.sees(".turn:nth-child(3)", "later", "done", "completed")
	live := m.text(`document.getElementById("transcript").innerText`)
	parent := m.text("location.pathname")
	m.open(parent)
	if loaded := m.text(`document.getElementById("transcript").innerText`); loaded != live {
		t.Errorf("the live transcript is\n%s\nand the loaded one\n%s", live, loaded)
	}

	m.press(".turn:nth-child(1) button", "Fork")
	m.sees("#about", "Fork of")
	m.await(`document.querySelectorAll(".turn").length === 1`)
	m.press("#waterfall a", "step 2")
	m.sees("main", "Step 2", "whole: this request extends the one before")
	m.keys("/be BRIEF" + kb.Enter)
	m.await(`document.querySelectorAll("#parts tbody tr").length === 1`)
	contains(t, m.text(`fetch(location.pathname + "/request").then((r) => r.text())`), `"and be brief"`)

	m.open(parent)
	m.press(".turn:nth-child(2) button", "Rewind")
	m.await(`document.querySelectorAll(".turn").length === 1`)
	m.press("button", "Archive")
	m.sees("#thread-head", "archived")
	m.keys("gt")
	m.await(`document.querySelectorAll(".rows li").length === 1`)
	m.keys("/nothing like it" + kb.Enter)
	m.sees("main", "No thread matches")
	m.open("/console/threads?q=ALOUD&state=archived")
	m.keys("j" + kb.Enter)
	m.isAt(parent)
	m.press("button", "Restore")
	m.sees("#thread-head", "idle")
}

func (w *world) longTranscript(t *testing.T) {
	m := w.newTeam(t, "long", nil)
	threadID := m.start("", &spindlev1.CreateThreadRequest{NoEnvironment: true})
	lines := func(count int) (all reply) {
		for i := range count {
			all = append(all, scripted.TextIn(1, fmt.Sprint("line ", i+1, ".")))
		}
		return all
	}
	m.ask(threadID, say("the very first"))
	for range 5 {
		m.ask(threadID, say("more"))
	}
	shown := func() int { return must(strconv.Atoi(m.text(`document.querySelectorAll(".entries > *").length`)))(t) }

	m.open(threadPath(threadID))
	m.send(w.script("recite", lines(600)))
	m.sees(".turn:last-child", "line 600.", "completed")
	if shown() > 550 {
		t.Errorf("a page that follows has %d entries", shown())
	}
	m.open(threadPath(threadID))
	m.sees(".turn:last-child", "line 501.", "line 600.")
	if shown() > 150 {
		t.Errorf("a page that is loaded has %d entries", shown())
	}
	m.press(".turn:last-child a", "Earlier in this turn")
	m.sees(".turn:last-child", "line 401.\n\nline 402.", "line 500.\n\nline 501.")
	m.press("a", "Earlier turns")
	m.sees(".turn", "the very first")
	m.misses("a", "Earlier turns")
}
