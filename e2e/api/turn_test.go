package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestATurnGoesThroughAllFourServices(t *testing.T) {
	t.Parallel()
	usage := scripted.Usage(scripted.Tokens{Input: 100, Cached: 40, Output: 10, Reasoning: 4})
	c := newCluster(t, steps(
		reply{scripted.Reasoning("look first"), scripted.Command("cat a.txt; echo made > b.txt; exit 3"), usage},
		reply{scripted.Patch("*** Begin Patch\n*** Update File: a.txt\n@@\n-old\n+new\n*** End Patch"), usage},
		reply{scripted.TextIn(3, "all fixed"), usage},
	))
	dir := c.folder("a.txt", "old\n")
	created := must(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{
		Environments: bound(dir), Labels: map[string]string{"team": "core"}, Input: say("fix it"),
	}))(t)
	equal(t, "route", created.GetRouting().GetRoute(), spindlev1.Route_ROUTE_STARTED)
	thread := chat{c.caller, created.GetThread().GetId()}
	turn := thread.await(created.GetRouting().GetTurnId(), completed)

	equal(t, "answer", turn.GetAnswer(), "all fixed")
	equal(t, "a.txt", readFile(t, dir, "a.txt"), "new\n")
	contains(t, turn.GetDiffs()[0].GetPatch(), "-old\n+new\n", "+++ b/b.txt\n", "+made\n")
	equal(t, "usage", turn.GetUsage(), &spindlev1.Usage{InputTokens: 300, CachedInputTokens: 120, OutputTokens: 30, ReasoningOutputTokens: 12, TotalTokens: 330})
	equal(t, "requests", turn.GetProfile().GetSamplingRequestCount(), 3)
	result := regexp.MustCompile(`^Chunk ID: [0-9a-f]{6}\nWall time: \d+\.\d{4} seconds\nProcess exited with code 3\nOriginal token count: 1\nOutput:\nold\n$`)
	if output := c.request(1).LastOutput(); !result.MatchString(output) {
		t.Errorf("the command's result = %q", output)
	}
	contains(t, c.request(2).LastOutput(), "Exit code: 0\n", "Success. Updated the following files:\nM a.txt\n")
	contains(t, string(c.request(0).Body), "<cwd>"+dir+"</cwd>", "There is no network")
	equal(t, "the log", stored(t, 0, thread.follow(0, nil)), []string{
		"thread_created", "input_accepted", "turn_started", "turn_configured", "context_message", "context_message", "context_message", "user_message",
		"step_started", "reasoning", "tool_call", "step_completed", "tool_result",
		"step_started", "tool_call", "step_completed", "tool_result",
		"step_started", "agent_message", "step_completed", "turn_ended",
	})
	c.checkPrompts()

	fact := c.fact(turn.GetId())
	equal(t, "the fact's profile", fact.GetProfile(), turn.GetProfile())
	equal(t, "the fact's labels", fact.GetLabels(), map[string]string{"team": "core"})
	equal(t, "the fact's tools", fmt.Sprint(fact.GetTools()[0].GetName(), " ", fact.GetTools()[1].GetName()), "exec_command apply_patch")
	_, metrics := c.rest("GET", "/metrics", "")
	contains(t, metrics, "spindle_turn_ttft_seconds_count 1", "spindle_turn_ttfm_seconds_count 1", `spindle_tokens_total{type="input"} 300`,
		`spindle_turn_phase_seconds_count{phase="tool_blocking"} 1`, `spindle_tool_call_seconds_count{status="completed",tool="exec_command"} 1`)
	equal(t, "phases in the metrics", strings.Count(metrics, "spindle_turn_phase_seconds_count"), 6)
}

func TestEachTurnsDiffIsItsOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	thread := c.newThread()
	thread.ask("echo one > f")
	patch := thread.ask("echo two >> f").GetDiffs()[0].GetPatch()
	contains(t, patch, " one\n+two\n")
	equal(t, "diffs of a turn that only reads", len(thread.ask("cat f").GetDiffs()), 0)

	for _, command := range []string{"seq 100000 > big", `printf 'caf\351\n' > latin1`} {
		diff := thread.ask(command).GetDiffs()[0]
		equal(t, "the inline patch", diff.GetPatch(), "")
		blob := must(c.threads.GetBlob(t.Context(), &spindlev1.GetBlobRequest{ThreadId: thread.id, Sha256: diff.GetSha256()}))(t)
		if patch := string(blob.GetData()); !strings.Contains(patch, "+100000\n") && !strings.Contains(patch, "+caf\xe9\n") {
			t.Errorf("the patch of %q = %.200q", command, patch)
		}
	}
}

func TestACallRunsWhileTheModelIsStillStreaming(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, steps(reply{scripted.Command("sleep 0.2; touch ran"), scripted.Hold(held), scripted.Text("meanwhile")}))
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send("go")
	awaitFile(t, dir, "ran")
	release()
	if profile := thread.await(turnID, completed).GetProfile(); profile.GetSamplingMs() < 200 {
		t.Errorf("the command's time is not counted as sampling: %v", profile)
	}
	c.checkPrompts()
}

func TestParallelCallsAreAnsweredInCallOrder(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{
		scripted.Command("until [ -e /tmp/second ]; do sleep 0.01; done; sleep 0.1; echo before > f; echo first"),
		scripted.Command("touch /tmp/second; echo second"),
		scripted.Patch("*** Begin Patch\n*** Update File: f\n@@\n-before\n+after\n*** End Patch"),
		scripted.Command("apply_patch <<'E'\n*** Begin Patch\n*** Update File: f\n@@\n-after\n+last\n*** End Patch\nE"),
		scripted.Command("cat f"),
	}))
	c.newThread().ask("go")
	outputs := c.request(1).Outputs()
	for i, want := range []string{"Output:\nfirst\n", "Output:\nsecond\n", "M f\n", "M f\n", "Output:\nlast\n"} {
		contains(t, outputs[i].Text, want)
	}
	c.checkPrompts()
}

func TestInputDuringATurnIsRoutedAsTheCallerChooses(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, scripted.Sequence(reply{scripted.Hold(held), scripted.Text("first")}, reply{scripted.Text("steered")}, reply{scripted.Text("queued")}))
	thread := c.newThread()
	refusal := func(request *spindlev1.SubmitInputRequest) spindlev1.Refusal {
		request.ThreadId = thread.id
		routing := must(c.threads.SubmitInput(t.Context(), request))(t)
		equal(t, "route", routing.GetRoute(), spindlev1.Route_ROUTE_REFUSED)
		return routing.GetRefusal()
	}
	equal(t, "refusal", refusal(&spindlev1.SubmitInputRequest{Input: say("no"), ExpectedTurnId: thread.id}), spindlev1.Refusal_REFUSAL_NO_ACTIVE_TURN)
	first := thread.send("one")
	c.request(0)

	queued := thread.submit(say("three"), spindlev1.IfBusy_IF_BUSY_QUEUE)
	withdrawn := thread.submit(say("never"), spindlev1.IfBusy_IF_BUSY_QUEUE)
	steer := thread.submit(say("two"), 0)
	equal(t, "route", queued.GetRoute(), spindlev1.Route_ROUTE_QUEUED)
	equal(t, "route", steer.GetRoute(), spindlev1.Route_ROUTE_STEERED)
	equal(t, "the steered turn", steer.GetTurnId(), first)
	equal(t, "refusal", refusal(&spindlev1.SubmitInputRequest{Input: say("no"), IfBusy: spindlev1.IfBusy_IF_BUSY_REFUSE}), spindlev1.Refusal_REFUSAL_BUSY)
	equal(t, "refusal", refusal(&spindlev1.SubmitInputRequest{Input: say("no"), ExpectedTurnId: thread.id}), spindlev1.Refusal_REFUSAL_TURN_MISMATCH)
	equal(t, "refusal", refusal(&spindlev1.SubmitInputRequest{Input: &spindlev1.Input{Text: "no", OutputSchema: &structpb.Struct{}}}),
		spindlev1.Refusal_REFUSAL_OUTPUT_SCHEMA_MISMATCH)
	waiting := must(c.threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: thread.id, TurnId: queued.GetTurnId()}))(t)
	equal(t, "status", waiting.GetStatus(), spindlev1.TurnStatus_TURN_STATUS_QUEUED)
	equal(t, "the withdrawn turn", thread.interrupt(withdrawn.GetTurnId()), withdrawn.GetTurnId())
	time.Sleep(20 * time.Millisecond) // Something for the queue wait to measure.
	release()

	steered := thread.await(first, completed)
	equal(t, "answer", steered.GetAnswer(), "steered")
	if steered.GetProfile().GetDurationMs() < 20 {
		t.Errorf("the steer restarted the clock: %v", steered.GetProfile())
	}
	last := thread.await(queued.GetTurnId(), completed)
	if last.GetAnswer() != "queued" || last.GetProfile().GetQueueWaitMs() < 20 {
		t.Errorf("the queued turn = %v", last)
	}
	thread.await(withdrawn.GetTurnId(), interrupted)
	equal(t, "what the model was told", thread.userTexts(), []string{"one", "two", "three"})
	c.checkPrompts()
}

func TestAnAcknowledgedSteerSurvivesAnInterrupt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Sequence(reply{scripted.Reasoning("left without a follower"), scripted.Delta("cut"), scripted.Silence()}, done))
	thread := c.newThread()
	turnID := thread.send("one")
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetDelta().GetText() == "cut" })
	thread.send("steer")
	equal(t, "the stopped turn", thread.interrupt(""), turnID)
	equal(t, "reason", thread.await(turnID, interrupted).GetAbortReason(), "interrupted")
	equal(t, "the stopped turn when there is none", thread.interrupt(""), "")
	thread.ask("two")

	body := string(c.request(1).Body)
	equal(t, "copies of the steer", strings.Count(body, `"steer"`), 1)
	contains(t, body, "<turn_aborted>")
	equal(t, "the fact's status", c.fact(turnID).GetStatus(), interrupted)
	c.checkPrompts()
}

func TestInterruptEndsTheAwaitedTreeAndKeepsSessions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Sequence(
		reply{scripted.Call("exec_command", args{"cmd": "sleep 601", "yield_time_ms": 1})},
		reply{
			scripted.Call("exec_command", args{"cmd": "setsid sleep 600 & (sleep 600 &); touch started; sleep 600", "yield_time_ms": 30000}),
			scripted.Patch("*** Begin Patch\n*** Add File: never\n+x\n*** End Patch"),
		},
		reply{scripted.Command(`cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -o 'sleep 6[0-9][0-9]'`)},
		done,
	))
	dir := c.folder()
	thread := c.threadIn(dir)
	turnID := thread.send("go")
	awaitFile(t, dir, "started")
	thread.interrupt(turnID)
	contains(t, thread.await(turnID, interrupted).GetDiffs()[0].GetPatch(), "started")
	for _, result := range thread.results()[1:] {
		equal(t, "status", result.GetStatus(), spindlev1.ToolStatus_TOOL_STATUS_ABORTED)
	}
	if _, err := os.Stat(filepath.Join(dir, "never")); err == nil {
		t.Error("a call that was waiting for its turn ran")
	}
	thread.ask("what is left?")
	if left := c.request(3).LastOutput(); !strings.HasSuffix(left, "Output:\nsleep 601\n") {
		t.Errorf("processes left: %s", left)
	}
	processes := must(c.threads.ListProcesses(t.Context(), &spindlev1.ListProcessesRequest{ThreadId: thread.id}))(t).GetProcesses()
	if len(processes) != 1 || processes[0].GetCommand() != "sleep 601" {
		t.Errorf("processes = %v", processes)
	}
	must(c.threads.StopProcesses(t.Context(), &spindlev1.StopProcessesRequest{ThreadId: thread.id}))(t)
	equal(t, "processes after stopping them", len(must(c.threads.ListProcesses(t.Context(), &spindlev1.ListProcessesRequest{ThreadId: thread.id}))(t).GetProcesses()), 0)
	c.checkPrompts()
}

func TestRetriesHonourRetryAfter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Sequence(reply{scripted.Header("Retry-After", "1"), scripted.Fail(http.StatusTooManyRequests, "rate_limit_exceeded", "slow down")}, done))
	thread := c.newThread()
	profile := thread.ask("go").GetProfile()
	if profile.GetSamplingRequestCount() != 2 || profile.GetSamplingRetryCount() != 1 || profile.GetBetweenSamplingOverheadMs() < 1000 {
		t.Errorf("profile = %v", profile)
	}
	events := thread.follow(0, func(e *spindlev1.Event) bool { return e.GetStepRetried() != nil })
	equal(t, "delay", events[len(events)-1].GetStepRetried().GetDelay().AsDuration(), time.Second)
}

func TestABrokenStreamIsRetriedWithoutDoublingAnything(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]scripted.Part{
		"cut": scripted.Cut(), "dropped": scripted.Drop(), "silent": scripted.Silence(),
		"overloaded": scripted.StreamError("server_is_overloaded", "busy"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, scripted.Sequence(
				reply{scripted.Command("echo ran >> log"), scripted.PartialCall("exec_command", `{"cmd":"echo half >> log"}`), fault},
				reply{scripted.Delta("withdrawn "), fault},
				reply{scripted.Text("whole")},
			), options{provider: func(p *config.Provider) { p.StreamIdleTimeout = time.Second }})
			dir := c.folder()
			turn := c.threadIn(dir).ask("go")
			equal(t, "answer", turn.GetAnswer(), "whole")
			equal(t, "retries", turn.GetProfile().GetSamplingRetryCount(), 2)
			equal(t, "effects", readFile(t, dir, "log"), "ran\n")
			equal(t, "results that the retry sees", len(c.request(1).Outputs()), 1)
			equal(t, "the third request", c.request(2).Field("input").Raw, c.request(1).Field("input").Raw)
			c.checkPrompts()
		})
	}
}

func TestAFailedTurnHasAStableCodeAndTheThreadGoesOn(t *testing.T) {
	t.Parallel()
	overloaded := reply{scripted.Fail(http.StatusServiceUnavailable, "", "try later")}
	c := newCluster(t, scripted.Sequence(
		reply{scripted.Command("echo kept > f"), scripted.StreamError("insufficient_quota", "no credit\x00left")},
		overloaded, overloaded, done,
	), options{provider: func(p *config.Provider) { p.RequestMaxRetries = new(1) }})
	thread := c.newThread()
	turn := thread.await(thread.send("one"), failed)
	equal(t, "code", turn.GetError().GetCode(), spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED)
	contains(t, turn.GetError().GetMessage(), "no credit")
	contains(t, turn.GetDiffs()[0].GetPatch(), "+kept")
	equal(t, "the fact's code", c.fact(turn.GetId()).GetErrorCode(), spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED)

	turn = thread.await(thread.send("two"), failed)
	equal(t, "code", turn.GetError().GetCode(), spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE)
	if p := turn.GetProfile(); p.GetSamplingRetryCount() != 1 || p.TimeToFirstTokenMs != nil || p.TimeToFirstMessageMs != nil {
		t.Errorf("profile = %v", p)
	}
	thread.ask("three")
	c.checkPrompts()
}

func TestTheModelCanAskToContinue(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Sequence(reply{scripted.Text("thinking aloud"), scripted.Continue()}, reply{scripted.Text("answer"), scripted.Text(" ")}, done))
	thread := c.newThread()
	equal(t, "answer", thread.ask("go").GetAnswer(), "answer")
	thread.ask("blank text is never sent back")
	c.checkPrompts()
}

func TestAnAnswerIsHeldToItsSchema(t *testing.T) {
	t.Parallel()
	wrong := reply{scripted.Text(`{"count":"three"}`)}
	c := newCluster(t, scripted.Sequence(reply{scripted.Text("three")}, reply{scripted.Text(`{"count":3}`)}, wrong, wrong, wrong, done))
	thread := c.newThread()
	input := &spindlev1.Input{Text: "count", OutputSchema: must(structpb.NewStruct(args{
		"type": "object", "properties": args{"count": args{"type": "integer"}}, "required": []any{"count"}, "additionalProperties": false,
	}))(t)}
	turn := thread.await(thread.submit(input, 0).GetTurnId(), completed)
	equal(t, "output", turn.GetOutput().AsInterface(), any(args{"count": 3.0}))
	equal(t, "format", c.request(0).Field("text").Get("format.schema.required.0").String(), "count")

	turn = thread.await(thread.submit(input, 0).GetTurnId(), failed)
	equal(t, "code", turn.GetError().GetCode(), spindlev1.ErrorCode_ERROR_CODE_OUTPUT_SCHEMA)
	contains(t, turn.GetError().GetMessage(), "/count", "integer")
	thread.ask("no schema now")
	equal(t, "a format for a turn without a schema", c.lastRequest().Field("text").Get("format").Exists(), false)

	secret := filepath.Join(c.folder("schema.json", "{}"), "schema.json")
	for _, schema := range []args{{"type": "nonsense"}, {"$ref": "file://" + secret}} {
		input.OutputSchema = must(structpb.NewStruct(schema))(t)
		wantCode(t, second(c.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: input})), codes.InvalidArgument, "input.output_schema")
	}
}

func TestAFailedAttemptsTokensAreCounted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Delta("on and on"), scripted.Events(
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},"usage":{"input_tokens":5,"output_tokens":900}}}`,
	), scripted.Cut()}))
	thread := c.newThread()
	turn := thread.await(thread.send("go"), failed)
	equal(t, "code", turn.GetError().GetCode(), spindlev1.ErrorCode_ERROR_CODE_OUTPUT_LIMIT)
	equal(t, "tokens", c.fact(turn.GetId()).GetUsage().GetTotalTokens(), 905)
}
