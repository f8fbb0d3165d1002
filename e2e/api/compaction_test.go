package api_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	contextLimit = spindlev1.CompactionReason_COMPACTION_REASON_CONTEXT_LIMIT
	overflow     = spindlev1.CompactionReason_COMPACTION_REASON_OVERFLOW
	// smallWindow has room for the instructions and the tools, and for a few steps.
	smallWindow = 12_000
)

func asIs(scripted.Format, *config.Provider) {}

func metadataOf(r *scripted.Request) gjson.Result {
	return gjson.Parse(r.Header.Get("x-codex-turn-metadata"))
}

func asksForSummary(r *scripted.Request) bool {
	return r.Compacts() || strings.Contains(r.UserText(), "Your context is about to be cleared")
}

// summarising answers requests for a summary, and leaves the others to `work`.
func summarising(work func(*scripted.Request) reply) func(*scripted.Request) reply {
	return func(r *scripted.Request) reply {
		switch {
		case r.Compacts():
			return reply{scripted.Compaction("the provider's notes")}
		case asksForSummary(r):
			return reply{scripted.Text("my notes")}
		}
		return work(r)
	}
}

// ponder is a step that fills the context by about so many tokens, and needs no sandbox.
func ponder(tokens int) reply {
	return reply{scripted.Call("update_plan", args{"explanation": strings.Repeat("so, ", tokens), "plan": []args{{"step": "work", "status": "in_progress"}}})}
}

// pondering ponders so many times in all, and then answers.
func pondering(times int64, more ...scripted.Part) func(*scripted.Request) reply {
	var count atomic.Int64
	return summarising(func(*scripted.Request) reply {
		if count.Add(1) > times {
			return done
		}
		return append(ponder(1000), more...)
	})
}

func shown(r *scripted.Request) string {
	texts := []string{r.Instructions()}
	for _, item := range r.Input() {
		texts = append(texts, item.Text)
	}
	return strings.Join(texts, "\n")
}

func (c chat) compactions() (compactions []*spindlev1.Compaction) {
	c.tb.Helper()
	for _, item := range c.items() {
		if item.GetCompaction() != nil {
			compactions = append(compactions, item.GetCompaction())
		}
	}
	return compactions
}

func (c chat) warnings() string {
	c.tb.Helper()
	var messages []string
	for _, event := range c.follow(0, nil) {
		messages = append(messages, event.GetWarning().GetMessage())
	}
	return strings.Join(messages, "")
}

func (c *cluster) refusals() (refused int) {
	for _, request := range c.requests.Requests() {
		if request.Refusal != nil {
			refused++
		}
	}
	return refused
}

func (c caller) threadUnder(settings *spindlev1.Settings) chat {
	return c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true, Settings: settings})
}

func eachFormat(t *testing.T, test func(t *testing.T, provider string)) {
	t.Helper()
	for _, format := range scripted.Formats {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			test(t, string(format))
		})
	}
}

func TestFiveHundredStepsRunThroughCompactionsAndChangesOfProvider(t *testing.T) {
	t.Parallel()
	const perTurn = 100
	var count atomic.Int64
	c := newCluster(t, summarising(func(*scripted.Request) reply {
		switch n := count.Add(1); {
		case n%(perTurn+1) == 0:
			return done
		case n%10 == 0:
			return reply{scripted.Reasoning("hm"), scripted.Command("echo >> count; seq 300")}
		case n%10 == 5:
			return reply{addFile(fmt.Sprint("file", n))}
		}
		return append(reply{scripted.Reasoning("hm")}, ponder(150)...)
	}), options{contextWindow: smallWindow, everyFormat: func(format scripted.Format, p *config.Provider) {
		p.RemoteCompaction = format == scripted.ResponsesSocket
	}})
	dir := c.folder("AGENTS.md", "RULE-OF-THE-PROJECT")
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{
		ModelContextWindow: smallWindow, BaseInstructions: "RULE-OF-THE-BASE", DeveloperInstructions: "RULE-OF-THE-DEVELOPER",
	}})
	for _, format := range scripted.Formats {
		first := len(c.requests.Requests())
		thread.run(&spindlev1.Input{Text: "the task for " + string(format), Settings: &spindlev1.Settings{ModelProvider: string(format)}}, completed)
		for i, request := range c.requests.Requests()[first:] {
			if request.Refusal != nil {
				t.Fatalf("request %d was refused: %s", first+i, request.Refusal.Message)
			}
			for _, rule := range []string{"RULE-OF-THE-PROJECT", "RULE-OF-THE-BASE", "RULE-OF-THE-DEVELOPER"} {
				if times := strings.Count(shown(request), rule); times != 1 {
					t.Fatalf("request %d has %s %d times", first+i, rule, times)
				}
			}
			if !asksForSummary(request) && request.UserText() != "the task for "+string(format) {
				t.Fatalf("request %d has the task %q", first+i, request.UserText())
			}
		}
	}
	equal(t, "steps that did work", count.Load(), 5*(perTurn+1))
	equal(t, "commands", len(readFile(t, dir, "count")), 50)
	compactions := thread.compactions()
	if len(compactions) < 10 || !slices.ContainsFunc(compactions, func(made *spindlev1.Compaction) bool { return made.GetOpaque() != nil }) {
		t.Errorf("there were %d compactions, or none by the provider", len(compactions))
	}
	equal(t, "the last window", metadataOf(c.lastRequest()).Get("window_number").Int(), int64(len(compactions)))
	equal(t, "warnings", thread.warnings(), "")
}

func TestAnOverflowIsCompactedAtOnceAndTheTurnGoesOn(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, provider string) {
		c := newCluster(t, pondering(15), options{contextWindow: smallWindow, everyFormat: asIs})
		thread := c.threadUnder(&spindlev1.Settings{ModelProvider: provider})
		equal(t, "the answer", thread.ask("the task").GetAnswer(), "done")
		first := thread.compactions()[0]
		equal(t, "reason", first.GetReason(), overflow)
		if first.GetUnreadItems() == 0 {
			t.Error("a history that did not fit was summarised whole")
		}
		contains(t, shown(c.lastRequest()), "the task", "my notes", "<environment_context>")
		for _, request := range c.requests.Requests() {
			if request.Refusal != nil && request.Refusal.Code != "context_length_exceeded" {
				t.Errorf("a request was refused: %v", request.Refusal)
			}
		}
	})
}

func TestCompactionsThatGainNothingStopAndUsageNeedNotBeReported(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, provider string) {
		stubborn, silent := pondering(1000, scripted.Usage(scripted.Tokens{Input: smallWindow})), pondering(15, scripted.NoUsage())
		c := newCluster(t, func(r *scripted.Request) reply {
			if strings.Contains(shown(r), "be stubborn") {
				return stubborn(r)
			}
			return silent(r)
		}, options{contextWindow: smallWindow, everyFormat: asIs})
		settings := &spindlev1.Settings{ModelProvider: provider, ModelContextWindow: smallWindow}
		thread := c.threadUnder(settings)
		failure := thread.run(say("be stubborn"), failed).GetError()
		equal(t, "code", failure.GetCode(), spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW)
		contains(t, failure.GetMessage(), "3 compactions in a row")
		equal(t, "compactions", len(thread.compactions()), 3)

		thread = c.threadUnder(settings)
		thread.ask("be silent")
		equal(t, "reason", thread.compactions()[0].GetReason(), contextLimit)
		equal(t, "refusals", c.refusals(), 0)
	})
}

func TestAFailedCompactionLeavesTheHistoryAsItWas(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	c := newCluster(t, func(r *scripted.Request) reply {
		if asksForSummary(r) && broken.Load() {
			return reply{scripted.Fail(400, "context_length_exceeded", "Too long.")}
		}
		return summarising(steps(ponder(2000)))(r)
	})
	thread := c.threadUnder(nil)
	thread.ask("first")
	before := c.lastRequest().Field("input").Raw
	broken.Store(true)
	thread.run(&spindlev1.Input{Text: "second", Settings: &spindlev1.Settings{ModelAutoCompactTokenLimit: 2000}}, failed)
	equal(t, "compactions", len(thread.compactions()), 0)
	thread.ask("third")
	contains(t, c.lastRequest().Field("input").Raw, strings.TrimSuffix(before, "]"), "second", "third")
}

func TestCompactionComesBeforeATurnsInputAndUsesTheModelThatHasRoom(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pondering(12), options{provider: func(p *config.Provider) {
		p.Models = map[string]config.Model{"small": {ContextWindow: smallWindow}}
	}})
	thread := c.threadUnder(nil)
	thread.ask("the old task")
	first := len(c.requests.Requests())
	thread.run(&spindlev1.Input{Text: "the new task", Settings: &spindlev1.Settings{Model: "small", CompactPrompt: "Your context is about to be cleared, so be brief."}}, completed)

	summary, step := c.request(first), c.request(first+1)
	equal(t, "models", []string{summary.Field("model").Str, step.Field("model").Str}, []string{"gpt-5.5", "small"})
	equal(t, "the request for a summary", summary.UserText(), "Your context is about to be cleared, so be brief.")
	if strings.Contains(shown(summary), "the new task") {
		t.Error("the new input was summarised")
	}
	equal(t, "details", metadataOf(summary).Get("compaction").Value(), any(args{
		"trigger": "auto", "reason": "model_downshift", "implementation": "responses", "phase": "pre_turn", "strategy": "memento",
	}))
	equal(t, "windows", []string{metadataOf(summary).Get("window_id").Str, metadataOf(step).Get("window_id").Str}, []string{thread.id + ":0", thread.id + ":1"})
	if metadataOf(summary).Get("context_window_id").Str == metadataOf(step).Get("context_window_id").Str {
		t.Error("the window's id has not advanced")
	}
	contains(t, shown(step), "the old task", "my notes", "<model_switch>", "gpt-5.5")
	equal(t, "the task", step.UserText(), "the new task")
}

func TestAMessageTooLongForTheModelIsCutWithAWarning(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, pondering(0), options{contextWindow: smallWindow})
	thread := c.threadUnder(nil)
	thread.ask("START " + strings.Repeat("é long ", 30_000) + " END")
	contains(t, c.lastRequest().UserText(), "START", "left out", "END")
	contains(t, thread.warnings(), "attach long texts as files")
}

func TestAFallbackTakesOverForOneTurn(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	c := newCluster(t, func(r *scripted.Request) reply {
		if down.Load() && (r.Format == scripted.Responses || r.UserText() == "all down") {
			return reply{scripted.Header("Retry-After", "0"), scripted.Fail(503, "", "Down.")}
		}
		return steps(ponder(1))(r)
	}, options{everyFormat: func(_ scripted.Format, p *config.Provider) {
		p.Models = map[string]config.Model{
			"main":  {FallbackProvider: string(scripted.Messages), FallbackModel: "spare"},
			"spare": {FallbackProvider: string(scripted.Responses), FallbackModel: "main"},
		}
	}})
	thread := c.threadUnder(&spindlev1.Settings{ModelProvider: string(scripted.Responses), Model: "main"})
	thread.ask("before")
	down.Store(true)
	turn := thread.ask("during")
	equal(t, "the model", []string{turn.GetSettings().GetModel(), c.fact(turn.GetId()).GetModelProvider()}, []string{"spare", "messages"})
	contains(t, thread.warnings(), "main has an outage, so spare takes over")
	equal(t, "code", thread.run(say("all down"), failed).GetError().GetCode(), spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE)
	down.Store(false)
	equal(t, "the model afterwards", thread.ask("after").GetSettings().GetModel(), "main")
	equal(t, "refusals", c.refusals(), 0)
}

func TestAFallbackOutlastsATakeover(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	c := newCluster(t, func(r *scripted.Request) reply {
		if down.Load() && r.Format == scripted.Responses {
			return reply{scripted.Header("Retry-After", "0"), scripted.Fail(503, "", "Down.")}
		}
		return obey(r)
	}, options{everyFormat: func(_ scripted.Format, p *config.Provider) {
		p.Models = map[string]config.Model{"main": {FallbackProvider: string(scripted.Messages), FallbackModel: "spare"}}
	}})
	thread, dir := c.serving(t, &spindlev1.Settings{ModelProvider: string(scripted.Responses), Model: "main"})
	down.Store(true)
	turnID := thread.send("touch began; until [ -e go ]; do sleep 0.02; done")
	awaitFile(t, dir, "began")
	down.Store(false)
	c.restart(c.orchestrator)
	writeFile(t, dir, "go", "")
	equal(t, "the model", thread.await(turnID, completed).GetSettings().GetModel(), "spare")
	equal(t, "the last request's format", c.lastRequest().Format, scripted.Messages)
	equal(t, "the model afterwards", thread.ask("true").GetSettings().GetModel(), "main")
}

func TestAProvidersOwnSummaryOutlivesItsOutage(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	c := newCluster(t, func(r *scripted.Request) reply {
		if down.Load() && r.Format == scripted.Responses {
			return reply{scripted.Header("Retry-After", "0"), scripted.Fail(503, "", "Down.")}
		}
		return summarising(scripted.Echo)(r)
	}, options{everyFormat: func(format scripted.Format, p *config.Provider) {
		p.RemoteCompaction = format == scripted.Responses
		p.Models = map[string]config.Model{"gpt-5.5": {FallbackProvider: string(scripted.Chat), FallbackModel: "spare"}}
	}})
	thread := c.threadUnder(&spindlev1.Settings{ModelProvider: string(scripted.Responses)})
	thread.ask("one")
	thread.run(compaction, completed)
	down.Store(true)
	thread.ask("two")
	contains(t, thread.warnings(), "does without that part")
	down.Store(false)
	thread.ask("three")
	contains(t, shown(c.lastRequest()), "the provider's notes")

	thread.run(&spindlev1.Input{Task: compaction.GetTask(), Settings: &spindlev1.Settings{ModelProvider: string(scripted.Messages)}}, completed)
	equal(t, "who read it for the next provider", c.lastRequest().Format, scripted.Responses)
}

func TestAMidTurnCompactionKeepsTheWholeTaskAndShowsTheCallsThatFilledTheContext(t *testing.T) {
	t.Parallel()
	var count atomic.Int64
	c := newCluster(t, summarising(func(*scripted.Request) reply {
		if count.Add(1) > 1 {
			return done
		}
		return slices.Repeat(reply{scripted.Command("seq 9000")}, 8)
	}), options{contextWindow: 40_000})
	thread := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{ModelContextWindow: 40_000}})
	task := withImage(noise(t, 8, 8))
	task.Parts = append(task.Parts, &spindlev1.Part{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: "log", Data: []byte("x")}}})
	thread.run(task, completed)
	summary, next := c.request(1), c.request(2)
	equal(t, "outputs that were summarised", strings.Count(shown(summary), "\n9000\n"), 8)
	equal(t, "tools", len(summary.Tools()), len(next.Tools()))
	equal(t, "images", len(imagesIn(next)), 1)
	contains(t, next.UserText(), "look", "/inputs/")
	contains(t, next.Input()[len(next.Input())-1].Text, "Carry on")
	equal(t, "refusals", c.refusals(), 0)
}

func TestASummaryThatRunsOutOfRoomIsAskedForWithLessHistory(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	c := newCluster(t, func(r *scripted.Request) reply {
		if asksForSummary(r) && asked.Add(1) == 1 {
			return reply{scripted.Delta("my"), scripted.Incomplete("max_output_tokens")}
		}
		return summarising(steps(ponder(100)))(r)
	})
	thread := c.threadUnder(nil)
	thread.ask("work")
	thread.run(compaction, completed)
	contains(t, thread.warnings(), "oldest items")
}
