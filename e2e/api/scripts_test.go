package api_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

const (
	codeModel = "gpt-6.2-sol"
	// dot is a PNG of one pixel.
	dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
	// longAppend is a call with one effect, which runs until the test lets it finish.
	longAppend = `tools.exec_command({cmd: "` + appendAndWait + `", yield_time_ms: 30000})`
)

// evaluate runs the user's message as a script or, if that starts with "{", as the arguments of wait. It answers with the result.
func evaluate(r *scripted.Request) reply {
	switch {
	case asksForSummary(r):
		return reply{scripted.Text("a summary")}
	case r.Step() > 0:
		return reply{scripted.Text(r.LastOutput())}
	case strings.HasPrefix(r.UserText(), "{"):
		return reply{scripted.Call("wait", r.UserText())}
	}
	return reply{scripted.CustomCall("exec", r.UserText())}
}

func (c caller) scripting(dir string, with ...func(*spindlev1.Settings)) chat {
	settings := &spindlev1.Settings{Model: codeModel}
	for _, change := range with {
		change(settings)
	}
	return c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: settings})
}

// nested returns the calls that scripts have made, each with the status of its result.
func (c chat) nested() (calls []string) {
	c.tb.Helper()
	places := map[string]int{}
	for _, item := range c.items() {
		if call := item.GetToolCall(); call.GetParentCallId() != "" {
			places[item.GetId()], calls = len(calls), append(calls, call.GetName())
		} else if i, isNested := places[item.GetToolResult().GetCallId()]; isNested {
			calls[i] += " " + strings.TrimPrefix(item.GetToolResult().GetStatus().String(), "TOOL_STATUS_")
		}
	}
	return calls
}

func toolNames(r *scripted.Request) (names []string) {
	for _, tool := range r.Tools() {
		names = append(names, tool.Name)
	}
	return names
}

var wallTime = regexp.MustCompile(`Wall time [\d.]+ seconds\nOutput:\n`)

func TestScripts(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, evaluate)

	t.Run("say what they put out", func(t *testing.T) {
		thread := c.scripting(c.folder())
		for _, row := range [][2]string{
			{`text("a"); text({b: [1]}); text(undefined); notify(2); text(new Error("e"))`, "a\n{\"b\":[1]}\nundefined\n2\nError: e\n"},
			{`async function* g() { yield 1; yield 2 } for await (const n of g()) text(n); text(await Array.fromAsync(g()))`, "1\n2\n[1,2]\n"},
			{`text(Object.groupBy([1, 2, 3], n => n % 2 ? "odd" : "even")); text([3, 1].toSorted().at(-1)); text(/(?<x>é)/v.exec("é").groups?.x ?? 0)`, "{\"odd\":[1,3],\"even\":[2]}\n3\né\n"},
			{`text((1234.5).toLocaleString()); text(new Intl.DateTimeFormat("en-US").format(0))`, "1,234.5\n1/1/1970\n"},
			{`const late = setTimeout(text, 1, "no"); clearTimeout(late); setTimeout(text, 0, "first"); await new Promise(r => setTimeout(r, 5)); setTimeout(text, 9e9)`, "first\n"},
			{`try { text(1); exit() } catch { text(2) } finally { text(3) }`, "1\n"},
			{`text([typeof require, typeof process, typeof console, typeof fetch, typeof std, typeof os, typeof host].join())`, strings.Repeat("undefined,", 6) + "undefined\n"},
			{`text(ALL_TOOLS.find(t => t.name == "exec_command").description.includes("cmd: string")); text(["exec", "wait"].some(n => n in tools))`, "true\nfalse\n"},
			{`text("\0\ud800")`, "\x00\uFFFD\n"},
			{`store("kept", {n: 1}); store("gone", 1); text(load("kept"))`, "{\"n\":1}\n"},
			{`store("gone", undefined); text(load("kept").n)`, "1\n"},
			{`text(load("gone")); audio("data:audio/wav;base64,AA==")`, "undefined\n[Audio was left out: the model cannot be given any.]\n"},
		} {
			equal(t, row[0], wallTime.ReplaceAllString(thread.ask(row[0]).GetAnswer(), ""), "Script completed\n"+row[1])
		}
		thread.run(compaction, completed)
		fork := must(c.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: thread.id}))(t)
		contains(t, chat{c.caller, fork.GetId()}.ask(`text(load("kept"))`).GetAnswer(), `{"n":1}`)
	})

	t.Run("fail alone", func(t *testing.T) {
		thread := c.scripting(c.folder(), func(s *spindlev1.Settings) { s.CodeMode = &spindlev1.CodeModeLimits{MaxHeapMib: 64} })
		for _, row := range [][]string{
			{"text('before')\nnull.x", "Script failed", "before\nScript error:\nTypeError", ":2"},
			{"const a = ;", "Script failed", "SyntaxError"},
			{`import fs from "node:fs"`, "Script failed", "node:fs"},
			{`throw {code: 7}`, "Script failed", `{"code":7}`},
			{`setTimeout(() => { throw new Error("late") }); await new Promise(() => {})`, "Script failed", "late"},
			{`await new Promise(() => {})`, "nothing can settle"},
			{`(function f() { f() })()`, "stack overflow"},
			{`const all = []; for (;;) all.push(new Uint8Array(1 << 20))`, "Script failed", "64 MiB"},
			{`await tools.nope()`, "Script failed", "TypeError"},
			{`await tools.exec_command({})`, "Script failed", `"cmd" is required`},
			{`await tools.exec_command({cmd: "x".repeat(1 << 20)})`, "at most 1024 KiB"},
			{`text("x".repeat(16 << 20))`, "at most 16 MiB"},
			{`store("k", "x".repeat(1 << 20))`, "may hold 1024 KiB"},
			{`for (let i = 0; i < 10001; i++) last = tools.update_plan(); var last; await last`, "at most 10000 calls"},
			{`image("https://example.com/a.png")`, "data: URL"},
			{`image("data:image/png;base64,AAAA")`, "Script completed", "An image was left out"},
			{"// @exec: {\"timeout\": 1}\ntext(1)", "was not run", "timeout"},
		} {
			source, wants := row[0], row[1:]
			contains(t, thread.ask(source).GetAnswer(), wants...)
		}
		flood := thread.ask(`text("START"); for (let i = 0; i < 50; i++) text("y".repeat(1 << 20)); text("END")`).GetAnswer()
		if contains(t, flood, "START", "tokens truncated", "END"); len(flood) > 41_000 {
			t.Errorf("the model got %d bytes", len(flood))
		}
		spinning := c.scripting(c.folder(), func(s *spindlev1.Settings) { s.CodeMode = &spindlev1.CodeModeLimits{MaxComputeSeconds: 1} })
		contains(t, spinning.ask(`for (;;) try { for (;;) await 0 } catch {}`).GetAnswer(), "Script failed", "limit of 1s")
	})

	t.Run("call tools", func(t *testing.T) {
		dir := c.folder("dot.png", string(must(base64.StdEncoding.DecodeString(dot))(t)))
		thread := c.scripting(dir)
		turn := thread.ask(`
			await tools.apply_patch("*** Begin Patch\n*** Add File: a\n+patched\n*** End Patch");
			const meet = (mine, other) => tools.exec_command({cmd: "touch /tmp/" + mine + "; until [ -e /tmp/" + other + " ]; do sleep 0.01; done; cat a; exit 3", yield_time_ms: 30000});
			for (const r of await Promise.all([meet("x", "y"), meet("y", "x")])) text(r.exit_code + " " + r.output.trim());
			try { await tools.exec_command({cmd: "true", sandbox_permissions: "require_escalated"}) } catch (e) { text(e.message) }
			text((await tools.exec_command({cmd: "seq 20000", max_output_tokens: 1e5})).output.length);
			image(await tools.view_image({path: "dot.png"}))`)
		contains(t, turn.GetAnswer(), "Script completed", "3 patched\n3 patched\ndeclined", "\n108894\n")
		contains(t, turn.GetDiffs()[0].GetPatch(), "+patched")
		equal(t, "nested calls", thread.nested(), []string{
			"apply_patch COMPLETED", "exec_command COMPLETED", "exec_command COMPLETED", "exec_command DECLINED", "exec_command COMPLETED", "view_image COMPLETED",
		})
		request := c.lastRequest()
		equal(t, "outputs that the model got", len(request.Outputs()), 1)
		contains(t, string(request.Body), "data:image/png;base64,")
		if names := toolNames(request); names[0] != "exec" || names[1] != "wait" || slices.Contains(names, "exec_command") {
			t.Errorf("the model has %q", names)
		}
		contains(t, request.Tools()[0].Description, "tools.exec_command(args: {", "tools.apply_patch(input: string)", "*** Begin Patch")

		many := thread.ask(`text((await Promise.all(Array.from({length: 40}, (_, i) => tools.exec_command({cmd: "printf " + i, login: false})))).map(r => +r.output).every((n, i) => n == i))`)
		contains(t, many.GetAnswer(), "Output:\ntrue\n")
	})

	t.Run("follow the tool mode", func(t *testing.T) {
		c.scripting(c.folder(), func(s *spindlev1.Settings) { s.Model, s.ToolMode = "unknown", spindlev1.ToolMode_TOOL_MODE_CODE_MODE }).ask(`text(1)`)
		request := c.lastRequest()
		equal(t, "the first tools", toolNames(request)[:3], []string{"exec", "wait", "exec_command"})
		equal(t, "exec, for a model that takes no free text", request.Tools()[0].Type, "function")
		c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Model: codeModel}, NoEnvironment: true}).ask("1")
		if names := toolNames(c.lastRequest()); slices.Contains(names, "exec") || !slices.Contains(names, "update_plan") {
			t.Errorf("with nowhere to run a script, the model has %q", names)
		}
	})

	t.Run("outlive their turn", func(t *testing.T) {
		thread := c.scripting(c.folder())
		const sleeper = `text("one"); yield_control(); await new Promise(r => setTimeout(r, 1e7))`
		for cell := 1; cell <= 8; cell++ {
			contains(t, thread.ask(sleeper).GetAnswer(), fmt.Sprintf("Script running with cell ID %d\n", cell), "one")
		}
		contains(t, thread.ask(sleeper).GetAnswer(), "8 scripts are running")
		equal(t, "a wait", wallTime.ReplaceAllString(thread.ask(`{"cell_id": "1", "yield_time_ms": 1}`).GetAnswer(), ""), "Script running with cell ID 1\n")
		contains(t, thread.ask(`{"cell_id": 1, "terminate": true}`).GetAnswer(), "Script terminated")
		contains(t, thread.ask(`{"cell_id": "1"}`).GetAnswer(), "there is no cell")

		contains(t, thread.ask(`yield_control(); await new Promise(r => setTimeout(r, 300)); text((await tools.exec_command({cmd: "echo later"})).output)`).GetAnswer(), "cell ID 9")
		contains(t, thread.ask(`{"cell_id": "9", "yield_time_ms": 60000}`).GetAnswer(), "Script completed", "later")
	})

	t.Run("take their calls with them", func(t *testing.T) {
		dir := c.folder()
		thread := c.scripting(dir)
		turn := thread.ask(longAppend + `; await tools.exec_command({cmd: "until [ -e log ]; do sleep 0.01; done", yield_time_ms: 30000})`)
		contains(t, turn.GetAnswer(), "Script completed")
		equal(t, "nested calls", thread.nested(), []string{"exec_command ABORTED", "exec_command COMPLETED"})

		dir = c.folder()
		thread = c.scripting(dir)
		thread.ask(`yield_control(); await new Promise(r => setTimeout(r, 1e7))`)
		turnID := thread.send(`await ` + longAppend)
		awaitFile(t, dir, "log")
		thread.interrupt(turnID)
		thread.await(turnID, interrupted)
		equal(t, "nested calls", thread.nested(), []string{"exec_command ABORTED"})
		contains(t, thread.ask(`{"cell_id": "1"}`).GetAnswer(), "Script terminated")
		contains(t, thread.ask(`text((await tools.exec_command({cmd: "grep -l 'slee[p] 0.02' /proc/*/cmdline | wc -l"})).output)`).GetAnswer(), "Output:\n0\n")
	})
	equal(t, "refused requests", c.refusals(), 0)
}

func TestAScriptGoesOnWhileTheModelIsSampled(t *testing.T) {
	t.Parallel()
	thinking, stopThinking := gate()
	c := newCluster(t, steps(
		reply{scripted.CustomCall("exec", "// @exec: {\"yield_time_ms\": 1}\nawait "+longAppend+`; await tools.exec_command({cmd: "touch second; until [ -e last ]; do sleep 0.01; done", yield_time_ms: 30000})`)},
		reply{scripted.Hold(thinking), scripted.Text("done")},
	))
	dir := c.folder()
	thread := c.scripting(dir)
	turnID := thread.send("go")
	contains(t, c.request(1).LastOutput(), "Script running with cell ID 1")
	letFinish(t, dir)
	awaitFile(t, dir, "second")
	stopThinking()
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetStepCompleted().GetStep() == 2 })
	writeFile(t, dir, "last", "")
	equal(t, "answer", thread.await(turnID, completed).GetAnswer(), "done")
	equal(t, "nested calls, for which the turn's end waits", thread.nested(), []string{"exec_command COMPLETED", "exec_command COMPLETED"})
	c.checkPrompts()
}

func TestAScriptSurvivesItsOrchestratorAndIsLostWithItsExecutor(t *testing.T) {
	t.Parallel()
	c := newCluster(t, evaluate, options{orchestrator: func(config *orchestrator.Config) { config.ParkAfter = 50 * time.Millisecond }})
	const source = `await tools.exec_command({cmd: "echo first >> effects"}); text((await ` + longAppend + `).output); await tools.exec_command({cmd: "echo last >> effects"})`
	dir := c.folder()
	thread := c.scripting(dir)
	turnID := thread.send(source)
	awaitFile(t, dir, "log")
	c.orchestrator.stop()
	letFinish(t, dir)
	c.restart(c.orchestrator)
	contains(t, thread.await(turnID, completed).GetAnswer(), "Script completed", "finished")
	equal(t, "effects", readFile(t, dir, "effects")+readFile(t, dir, "log"), "first\nlast\nran\n")
	equal(t, "nested calls", thread.nested(), slices.Repeat([]string{"exec_command COMPLETED"}, 3))

	// While a person thinks, the turn is parked, and the model is not asked to wait.
	dir = c.folder()
	thread = c.scripting(dir, func(s *spindlev1.Settings) { s.Approvals = untrusted })
	turnID = thread.send(`const n = 7; const r = tools.exec_command({cmd: "echo approved | tee -a log"}); text(n + (await r).output)`)
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
	c.restart(c.orchestrator)
	thread.decide(accept)
	contains(t, thread.await(turnID, completed).GetAnswer(), "Script completed", "7approved")
	equal(t, "effects", readFile(t, dir, "log"), "approved\n")

	dir = c.folder()
	thread = c.scripting(dir)
	turnID = thread.send(source)
	awaitFile(t, dir, "log")
	c.executor.crash()
	c.executor.start()
	contains(t, thread.await(turnID, completed).GetAnswer(), "the script was lost", "It made 2 calls", `echo first >> effects"} => {`, "it was not run again")
	equal(t, "effects", readFile(t, dir, "effects")+readFile(t, dir, "log"), "first\nran\n")
	equal(t, "nested calls", thread.nested(), []string{"exec_command COMPLETED", "exec_command UNKNOWN_OUTCOME"})
	contains(t, thread.ask(`text("fresh")`).GetAnswer(), "Script completed")
}
