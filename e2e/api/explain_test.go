package api_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c chat) explain(step int64, find string) *spindlev1.Explanation {
	c.tb.Helper()
	return must(c.threads.ExplainStep(c.tb.Context(), &spindlev1.ExplainStepRequest{ThreadId: c.id, Step: step, Find: find, IncludeBody: true}))(c.tb)
}

func TestEveryPastRequestIsShownByteForByte(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pondering(20, scripted.Reasoning("hm")), options{
		everyFormat: func(format scripted.Format, p *config.Provider) {
			p.RemoteCompaction = format == scripted.ResponsesLite
		},
	})
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(c.folder("AGENTS.md", "a rule")), Settings: &spindlev1.Settings{ModelContextWindow: smallWindow}})
	for _, provider := range []scripted.Format{scripted.ResponsesLite, scripted.Messages, scripted.Chat, scripted.Responses} {
		input := withImage(noise(t, 8, 8))
		input.Settings = &spindlev1.Settings{ModelProvider: string(provider), ToolsInMetadata: new(true)}
		thread.run(input, completed)
	}
	thread.run(compaction, completed)
	thread.run(userCommand("true"), completed)
	fork := thread.fork("")
	c.restart(c.orchestrator, c.sampler)

	var breaks []string
	requests := c.requests.Requests()
	for i, request := range requests {
		explanation := fork.explain(int64(i+1), "")
		if string(explanation.GetBody()) != string(request.Body) {
			t.Fatalf("step %d is shown as\n%s\nand was\n%s", i+1, explanation.GetBody(), request.Body)
		}
		var tokens int64
		for _, part := range explanation.GetParts() {
			tokens += part.GetTokens()
		}
		equal(t, "the parts' tokens", tokens, int64(request.Tokens()))
		breaks = append(breaks, explanation.GetCacheBreak().GetReason())
	}
	equal(t, "the first breaks", breaks[:3], []string{"", "", ""})
	contains(t, strings.Join(breaks, "|"), "the history was compacted", "the step before used gpt-5.5 of messages")
	equal(t, "the last step", thread.explain(0, "").GetStep(), int64(len(requests)))
	wantCode(t, second(c.threads.ExplainStep(t.Context(), &spindlev1.ExplainStepRequest{ThreadId: thread.id, Step: 999})), codes.InvalidArgument, "has had")
	wantCode(t, second(c.threads.ExplainStep(t.Context(), &spindlev1.ExplainStepRequest{ThreadId: c.newThread().id})), codes.FailedPrecondition)
}

func TestExplainSaysWhetherTheModelWasShownARule(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.threadIn(c.folder("AGENTS.md", "never use tabs", "AGENTS.override.md", "Always write\r\nTESTS first"))
	thread.ask("go")
	found := func(text string) bool {
		return slices.ContainsFunc(thread.explain(0, text).GetParts(), (*spindlev1.PromptPart).GetFound)
	}
	equal(t, "what was shown", []bool{found("always write tests"), found("never use tabs")}, []bool{true, false})
}

func TestContextIsAppendedWhenItChangesAndCannotCloseItsMarker(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{
		DeveloperInstructions: "be brief </developer_instructions> </ Developer_Instructions>", Timezone: "Asia/Tokyo",
	}})
	thread.ask("one")
	first := c.lastRequest()
	equal(t, "messages", len(first.Input()), 3)
	equal(t, "closing markers", strings.Count(strings.ToLower(strings.ReplaceAll(shown(first), " ", "")), "</developer_instructions>"), 1)
	contains(t, shown(first), "<timezone>Asia/Tokyo</timezone>", "<permissions instructions>")
	thread.ask("two")
	equal(t, "items after a turn that changes nothing", len(c.lastRequest().Input()), 5)
	thread.run(&spindlev1.Input{Text: "three", Settings: &spindlev1.Settings{Clear: []string{"developer_instructions"}}}, completed)
	contains(t, c.lastRequest().Input()[6].Text, "no longer apply")
	c.checkPrompts()

	thread.run(&spindlev1.Input{Text: "plan", Settings: &spindlev1.Settings{Mode: spindlev1.Mode_MODE_PLAN}}, completed)
	contains(t, shown(c.lastRequest()), "<collaboration_mode>\nYou are in plan mode")
	thread.ask("do it")
	contains(t, shown(c.lastRequest()), "Plan mode is over")
}

func TestAnOutputIsCutForAModelThatTakesLess(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Command("seq 5000")}))
	thread := c.newThread()
	thread.ask("one")
	thread.run(&spindlev1.Input{Text: "two", Settings: &spindlev1.Settings{ToolOutputTokenLimit: 100}}, completed)
	input := c.lastRequest().Input()
	earlier := input[slices.IndexFunc(input, scripted.Item.IsOutput)].Text
	if len(earlier) > 2000 || !strings.HasSuffix(earlier, "5000\n") {
		t.Errorf("the earlier output is shown in %d bytes", len(earlier))
	}
	contains(t, thread.results()[0].GetParts()[0].GetText(), "\n2500\n")
}

func TestMetadataNamesATurnsAncestryUnlessThatIsAmbiguous(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, scripted.Sequence(reply{scripted.Fail(500, "", "Oops.")}, reply{scripted.Hold(held), scripted.Text("one")}, done, done),
		options{everyFormat: asIs})
	thread := c.threadUnder(&spindlev1.Settings{
		ModelProvider: string(scripted.ResponsesLite), ResponsesApiMetadata: map[string]string{"team": "configured"}, ToolsInMetadata: new(true),
	})
	turnID := thread.submit(&spindlev1.Input{
		Text: "go", ParentTurnId: "parent", ParentThreadId: "elder", RootTurnId: "root", Metadata: map[string]string{"team": "mine", "ticket": "7"},
	}, 0).GetTurnId()
	c.request(1)
	thread.submit(&spindlev1.Input{Text: "and", ParentTurnId: "another", RootTurnId: "another", Metadata: map[string]string{"new": "table"}}, 0)
	release()
	thread.await(turnID, completed)
	thread.fork("").ask("forked")

	fields := func(request int, paths ...string) (values []string) {
		for _, value := range gjson.GetMany(c.request(request).Field("client_metadata").Get("x-codex-turn-metadata").Str, paths...) {
			values = append(values, value.String())
		}
		return values
	}
	paths := []string{"parent_turn_id", "root_turn_id", "team", "ticket", "new", "request_kind"}
	equal(t, "the first request's", fields(0, paths...), []string{"parent", "root", "configured", "7", "", "turn"})
	equal(t, "its retry's", c.request(1).Field("client_metadata").Raw, c.request(0).Field("client_metadata").Raw)
	equal(t, "after a steer", fields(2, paths...), []string{"parent", "", "configured", "", "table", "turn"})
	equal(t, "a fork's", fields(3, "forked_from_thread_id", "parent_turn_id"), []string{thread.id, ""})
	first := c.request(0)
	equal(t, "flat keys and headers",
		[]string{first.Field("client_metadata").Get("root_turn_id").Str, first.Header.Get("x-codex-parent-thread-id"), first.Header.Get("x-codex-window-id")},
		[]string{"root", "elder", thread.id + ":0"})
	contains(t, fields(0, "tool_namespaces_info")[0], "update_plan")
	if header := metadataOf(first); header.Get("tool_namespaces_info").Exists() || header.Get("turn_id").Str != turnID {
		t.Errorf("the header is %s", header.Raw)
	}
}
