package api_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

// A playbook has the model's replies by the last line of the prompt. After them, it answers with the last output or else that line.
type playbook struct{ plays sync.Map }

// A play may return nil, for the usual answer.
type play func(*scripted.Request) reply

func cueOf(r *scripted.Request) string {
	return r.UserText()[strings.LastIndex(r.UserText(), "\n")+1:]
}

func (p *playbook) on(cue string, run play) { p.plays.Store(cue, run) }

// script gives each step one part.
func (p *playbook) script(cue string, parts ...scripted.Part) {
	p.on(cue, func(r *scripted.Request) reply {
		if r.Step() < len(parts) {
			return reply{parts[r.Step()]}
		}
		return nil
	})
}

func (p *playbook) respond(r *scripted.Request) reply {
	if run, has := p.plays.Load(cueOf(r)); has {
		if given := run.(play)(r); given != nil {
			return given
		}
	}
	if output := r.LastOutput(); output != "" {
		return reply{scripted.Text(output)}
	}
	return reply{scripted.Text("did " + cueOf(r))}
}

func (c *cluster) requestsOn(cue string) (found []*scripted.Request) {
	for _, request := range c.requests.Requests() {
		if cueOf(request) == cue {
			found = append(found, request)
		}
	}
	return found
}

func unloadSoon(config *orchestrator.Config) { config.IdleTimeout = 100 * time.Millisecond }

// awaitUnloaded returns once a thread is parked, and no node has it.
func (c *cluster) awaitUnloaded(thread chat) {
	c.t.Helper()
	eventually(c.t, "the thread to be parked and unloaded", func() bool {
		return c.sql("SELECT count(*) FROM orchestrator.threads WHERE id = $1 AND parked AND owner IS NULL", thread.id) == 1
	})
}

func (c chat) signal(name, text string) (*spindlev1.SendSignalResponse, error) {
	return c.threads.SendSignal(c.tb.Context(), &spindlev1.SendSignalRequest{ThreadId: c.id, Name: name, Text: text})
}

func (c chat) count(kind string) (n int) {
	c.tb.Helper()
	for _, event := range c.follow(0, nil) {
		if kindOf(event) == kind {
			n++
		}
	}
	return n
}

func sleepFor(ms int) scripted.Part {
	return scripted.CallIn("clock", "sleep", args{"duration_ms": ms})
}

func listenFor(name string) scripted.Part {
	return scripted.Call("wait_for_signal", args{"name": name})
}

// awaitBuild waits for a command that ends once there is a file "go".
func awaitBuild(r *scripted.Request) reply {
	switch r.Step() {
	case 0:
		return reply{scripted.Call("exec_command", args{"cmd": "until [ -e go ]; do sleep 0.05; done; echo built; exit 3", "yield_time_ms": 250})}
	case 1:
		id, _ := strconv.Atoi(regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(r.LastOutput())[1])
		return reply{scripted.Call("wait_for_process", args{"session_id": id})}
	}
	return nil
}

func TestAWaitForAProcessEndsWithItsExecutor(t *testing.T) {
	t.Parallel()
	var model playbook
	model.on("build", awaitBuild)
	c := newCluster(t, model.respond, options{orchestrator: func(config *orchestrator.Config) { unloadSoon(config); shortPatience(config) }})
	for _, lose := range []func(){func() { c.restart(c.executor) }, func() { c.addExecutor(); c.executor.stop() }} {
		thread := c.newThread()
		building := thread.send("build")
		c.awaitUnloaded(thread)
		lose()
		contains(t, thread.await(building, completed).GetAnswer(), "there is no session")
		equal(t, "waits begun and ended", []int{thread.count("wait_began"), thread.count("wait_ended")}, []int{1, 1})
		eventually(t, "the watch to go", func() bool { return c.sql("SELECT count(*) FROM orchestrator.watches") == 0 })
	}
}

func TestWaitsHoldNothingAndWakeOnceOnAnotherNode(t *testing.T) {
	t.Parallel()
	var model playbook
	model.script("sleep", sleepFor(3000))
	model.script("listen", listenFor("ci"))
	model.on("build", awaitBuild)
	c := newCluster(t, model.respond, options{orchestrator: unloadSoon})
	dir := c.folder()
	sleeper, listener, builder := c.talk(nil), c.newThread(), c.threadIn(dir)
	building, listening := builder.send("build"), listener.send("listen")
	c.awaitUnloaded(builder)
	c.awaitUnloaded(listener)
	equal(t, "the running turns", c.usage().GetRunningTurns(), 0)
	equal(t, "the wait", listener.get().GetWaits()[0].GetSignal(), "ci")

	other := newCaller(t, c.addOrchestrator().address, operatorKey)
	sleeping := sleeper.send("sleep")
	sleeper.follow(0, func(event *spindlev1.Event) bool { return event.GetWaitBegan() != nil })
	c.orchestrator.stop()
	sleeper.caller, listener.caller, builder.caller = other, other, other
	slept := sleeper.await(sleeping, completed)
	contains(t, slept.GetAnswer(), "Sleep completed.")
	if slept.GetProfile().GetAsleepMs() == 0 || slept.GetEndTime().AsTime().Sub(slept.GetStartTime().AsTime()) < 3*time.Second {
		t.Errorf("the turn has not slept its time: %v", slept)
	}
	for _, item := range sleeper.items() {
		if item.GetToolResult() != nil && item.GetEndTime().AsTime().Sub(item.GetStartTime().AsTime()) < 2*time.Second {
			t.Errorf("the call's time leaves out its wait: %v", item)
		}
	}

	equal(t, "another name wakes", must(listener.signal("review", ""))(t).GetWoke(), false)
	for range 2 {
		status, body := other.rest("POST", "/v1/threads/"+listener.id+"/signals/ci", `{"text":"red </signal_text>"}`, "Idempotency-Key", "once")
		contains(t, fmt.Sprint(status, body), "200", `"woke"`, "true")
	}
	contains(t, listener.await(listening, completed).GetAnswer(), "Signal received.\n<signal_text>\nred &lt;/signal_text>\n</signal_text>")

	writeFile(t, dir, "go", "")
	contains(t, builder.await(building, completed).GetAnswer(), "Process exited with code 3", "built")
	for _, thread := range []chat{sleeper, listener, builder} {
		equal(t, "waits begun and ended", []int{thread.count("wait_began"), thread.count("wait_ended")}, []int{1, 1})
	}
	equal(t, "requests", []int{len(c.requestsOn("sleep")), len(c.requestsOn("listen")), len(c.requestsOn("build"))}, []int{2, 2, 3})
	eventually(t, "the watch to go", func() bool { return c.sql("SELECT count(*) FROM orchestrator.watches") == 0 })
}

func TestHowElseAWaitEnds(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var model playbook
	c := newCluster(t, model.respond, options{orchestrator: unloadSoon})
	model.script("listen", scripted.Call("wait_for_signal", args{"name": "ci", "timeout_ms": 1e18}))

	early := c.newThread()
	must(early.signal("ci", "old"))(t)
	must(early.signal("ci", "new"))(t)
	contains(t, early.ask("listen").GetAnswer(), "\nnew\n")
	steered := early.send("listen") // The signal has been used.
	c.awaitUnloaded(early)
	equal(t, "the days that it may last", time.Until(early.get().GetWaits()[0].GetEndTime().AsTime()).Round(24*time.Hour), 7*24*time.Hour)
	early.send("never mind")
	equal(t, "the answer", early.await(steered, completed).GetAnswer(), "did never mind")
	contains(t, early.results()[1].GetParts()[0].GetText(), "interrupted by new input")

	stopped := early.send("listen")
	c.awaitUnloaded(early)
	early.await(early.interrupt(stopped), interrupted)
	equal(t, "waits", early.get().GetWaits(), nil)

	for i, one := range []struct {
		call scripted.Part
		want string
	}{
		{scripted.Call("wait_for_signal", args{"name": "ci", "timeout_ms": 20}), "Wait timed out."},
		{listenFor("no spaces"), "no signal can be named"},
		{sleepFor(20), "Sleep completed."},
		{sleepFor(0), "from 1 to 43200000"},
		{sleepFor(43_200_001), "from 1 to 43200000"},
		{scripted.Call("wait_for_process", args{"session_id": 7}), "there is no session 7"},
	} {
		model.script(fmt.Sprint("case ", i), one.call)
		contains(t, early.ask(fmt.Sprint("case ", i)).GetAnswer(), one.want)
	}
	off := c.talk(&spindlev1.Settings{Features: &spindlev1.Features{WaitTools: new(false), SleepTool: new(false)}})
	if answer := off.ask("listen").GetAnswer(); !strings.Contains(answer, "there is no tool") || strings.Contains(answer, "sleep") {
		t.Errorf("with the features off: %s", answer)
	}

	for i := range 64 {
		must(off.signal(fmt.Sprint("s", i), ""))(t)
	}
	wantCode(t, second(off.signal("one-more", "")), codes.ResourceExhausted, "64 signals")
	must(off.signal("s0", "again"))(t)
}
