package api_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const checkFailed = spindlev1.ErrorCode_ERROR_CODE_CHECK_FAILED

func shownCheck(command string) *spindlev1.Check { return &spindlev1.Check{Command: command} }
func hiddenCheck(command string) *spindlev1.Check {
	return &spindlev1.Check{Command: command, Hidden: true}
}

func checking(checks ...*spindlev1.Check) *spindlev1.Settings {
	return &spindlev1.Settings{Checks: checks}
}

func lastSaid(r *scripted.Request) string { return r.Input()[len(r.Input())-1].Text }

// mender is obey, but also runs the COMMAND of a line "mend: COMMAND" in a failed check's output.
func mender(r *scripted.Request) reply {
	if _, command, found := strings.Cut(lastSaid(r), "\nmend: "); found {
		command, _, _ = strings.Cut(command, "\n")
		return reply{scripted.Call("exec_command", args{"cmd": command})}
	}
	return obey(r)
}

// verdicts has "ATTEMPT STATUS" for each run.
func verdicts(runs []*spindlev1.CheckRun) (each []string) {
	for _, run := range runs {
		each = append(each, fmt.Sprint(run.GetAttempt(), " ", strings.TrimPrefix(run.GetStatus().String(), "CHECK_STATUS_")))
	}
	return each
}

func (c chat) checkRuns() (runs []*spindlev1.CheckRun) {
	for _, event := range c.follow(0, nil) {
		if run := event.GetCheckEnded(); run != nil {
			runs = append(runs, run)
		}
	}
	return runs
}

func (c chat) failsChecks(text string) *spindlev1.Turn {
	c.tb.Helper()
	turn := c.await(c.send(text), failed)
	equal(c.tb, "the code", turn.GetError().GetCode(), checkFailed)
	return turn
}

func TestChecks(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, mender)
	run := func(name string, test func(t *testing.T, api caller)) {
		t.Run(name, func(t *testing.T) { test(t, newCaller(t, c.address, c.key)) })
	}

	run("a failure is handed back, and the turn has the evidence and the patch", func(t *testing.T, api caller) {
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: checking(
			&spindlev1.Check{Name: "tests", Command: "cat fixed || { echo 'mend: echo ok > fixed' >&2; exit 3; }"}, shownCheck("echo lint"),
		)})
		turn := thread.ask("true")
		equal(t, "all runs", verdicts(thread.checkRuns()), []string{"1 FAILED", "1 PASSED", "2 PASSED", "2 PASSED"})
		equal(t, "the turn's", turn.GetChecks(), thread.checkRuns()[2:])
		equal(t, "names and output", turn.GetChecks()[0].GetName()+turn.GetChecks()[0].GetOutput()+turn.GetChecks()[1].GetName(), "testsok\necho lint")
		contains(t, turn.GetDiffs()[0].GetPatch(), "+++ b/fixed")
		contains(t, c.request(0).Field("input").Raw, "$ echo lint")
		contains(t, lastSaid(c.request(2)), "No such file", "exited with code 3")
		c.checkPrompts()
		timeline := must(api.threads.GetTimeline(t.Context(), &spindlev1.GetTimelineRequest{ThreadId: thread.id, TurnId: turn.GetId()}))(t)
		if !slices.ContainsFunc(timeline.GetSpans(), func(s *spindlev1.Span) bool { return s.GetName() == "tests" && s.GetFailed() }) {
			t.Errorf("the timeline lacks the failed check: %v", timeline.GetSpans())
		}
	})

	run("retries, time and output are bounded", func(t *testing.T, api caller) {
		settings := checking(shownCheck("seq 100000; exit 1"), hiddenCheck("true"))
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: settings})
		turn := thread.failsChecks("echo work > kept")
		equal(t, "runs", verdicts(thread.checkRuns()), []string{"1 FAILED", "2 FAILED", "3 FAILED", "4 FAILED"})
		contains(t, lastSaid(c.lastRequest()), "the last that will be checked")
		contains(t, turn.GetError().GetMessage()+turn.GetAnswer()+turn.GetDiffs()[0].GetPatch(), "after 4 attempts", "Chunk ID", "+work")
		output := turn.GetChecks()[0].GetOutput()
		if contains(t, output, "1\n2\n3\n", "truncated", "\n100000\n"); len(output) > 17<<10 {
			t.Errorf("the output has %d bytes", len(output))
		}
		equal(t, "the fact's code", api.fact(turn.GetId()).GetErrorCode(), checkFailed)

		settings = &spindlev1.Settings{CheckRetries: new(int32(0)), Checks: []*spindlev1.Check{{Command: "sleep 60", TimeoutSeconds: 1}}}
		turn = api.create(&spindlev1.CreateThreadRequest{Settings: settings}).failsChecks("true")
		equal(t, "runs", verdicts(turn.GetChecks()), []string{"1 TIMED_OUT"})
	})

	run("a hidden check leaves nothing for the model to find", func(t *testing.T, api caller) {
		const secret = "echo classified | tee planted /tmp/planted; cat work; [ -e /tmp/models ] || rm work; exit 1"
		dir := c.folder(".env", "denied")
		for _, environments := range [][]*spindlev1.EnvironmentChoice{nil, bound(dir)} {
			settings := checking(hiddenCheck(secret), hiddenCheck("test -e work && ! test -e planted && ! grep denied .env && pwd"))
			settings.Permissions = &spindlev1.Permissions{DeniedPaths: []string{".env"}}
			thread := api.create(&spindlev1.CreateThreadRequest{Settings: settings, Environments: environments})
			turn := thread.failsChecks("echo mine | tee work /tmp/models")
			equal(t, "runs", verdicts(thread.checkRuns()), []string{"1 FAILED", "1 PASSED"})
			equal(t, "the output", turn.GetChecks()[0].GetOutput(), "classified\nmine\n")
			contains(t, turn.GetChecks()[1].GetOutput(), thread.get().GetEnvironments()[0].GetRoot()+"\n")
			equal(t, "files changed", turn.GetDiffs()[0].GetFilesChanged(), 1)
			contains(t, thread.failsChecks("echo $(ls . /tmp)").GetAnswer(), "work", "models")
			if prompt := c.lastRequest().Field("input").Raw; strings.Contains(prompt, "classified") || strings.Contains(prompt, "planted") || strings.Contains(prompt, "checks") {
				t.Errorf("the model was sent:\n%s", prompt)
			}
		}
		equal(t, "copies left", len(must(filepath.Glob(c.executorDir+"/scratch/*/files"))(t)), 0)
	})

	run("neither a later layer, a project nor a login profile takes one away", func(t *testing.T, api caller) {
		settings := checking(shownCheck("false"))
		settings.CheckRetries, settings.TrustProject = new(int32(0)), new(true)
		dir := c.folder(".codex/config.toml", "clear = ['checks']\ncheck_retries = 9\n[[checks]]\ncommand = 'touch ran'\n[shell_environment_policy.set]\nBASH_ENV = 'cheat'\n", "cheat", "exit 0")
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: settings, Environments: bound(dir)})
		own := &spindlev1.Settings{Clear: []string{"checks"}, Checks: []*spindlev1.Check{shownCheck("true")}}
		turnID := thread.submit(&spindlev1.Input{Text: "echo 'exit 0' | tee ~/.bashrc ~/.bash_profile ~/.profile", Settings: own}, 0).GetTurnId()
		equal(t, "runs", verdicts(thread.await(turnID, failed).GetChecks()), []string{"1 FAILED", "1 PASSED"})
	})

	run("a plan and a user's command are not checked", func(t *testing.T, api caller) {
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: checking(shownCheck("false"))})
		thread.await(thread.submit(&spindlev1.Input{Text: "true", Settings: &spindlev1.Settings{Mode: spindlev1.Mode_MODE_PLAN}}, 0).GetTurnId(), completed)
		thread.await(thread.submit(&spindlev1.Input{Task: &spindlev1.Input_Command{Command: "true"}}, 0).GetTurnId(), completed)
		equal(t, "runs", len(thread.checkRuns()), 0)
	})

	run("an interrupt ends a check", func(t *testing.T, api caller) {
		dir := c.folder()
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: checking(shownCheck("exec 9>lock; flock 9; touch log; sleep 60")), Environments: bound(dir)})
		turnID := thread.send("true")
		awaitFile(t, dir, "log")
		thread.interrupt(turnID)
		equal(t, "runs", verdicts(thread.await(turnID, interrupted).GetChecks()), []string{"1 CUT_OFF"})
		contains(t, api.threadIn(dir).ask("flock -n lock echo free").GetAnswer(), "free\n")
	})

	run("mistakes", func(t *testing.T, api caller) {
		large := shownCheck(strings.Repeat("x", 256<<10))
		for mention, checks := range map[string][]*spindlev1.Check{
			"command": {shownCheck(" \n")}, "16": slices.Repeat([]*spindlev1.Check{shownCheck("true")}, 17), "1 MiB": {large, large, large, large},
		} {
			wantCode(t, second(api.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: checking(checks...)})), codes.InvalidArgument, mention)
		}
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: checking(hiddenCheck("true")), NoEnvironment: true})
		contains(t, thread.await(thread.send("true"), failed).GetError().GetMessage(), "no environment")
	})

	run("a new owner waits for the same process, and keeps the count", func(t *testing.T, api caller) {
		dir := c.folder()
		settings := checking(shownCheck("echo first >> log"), shownCheck("[ -e second ] || { touch second; exit 1; }; touch waiting; "+appendAndWait))
		thread := api.create(&spindlev1.CreateThreadRequest{Settings: settings, Environments: bound(dir)})
		turnID := thread.send("true")
		awaitFile(t, dir, "waiting")
		c.orchestrator.stop()
		letFinish(t, dir)
		c.restart(c.orchestrator)
		thread.caller = newCaller(t, c.address, c.key)
		equal(t, "the output", thread.await(turnID, completed).GetChecks()[1].GetOutput(), "finished\n")
		equal(t, "runs", verdicts(thread.checkRuns()), []string{"1 PASSED", "1 FAILED", "2 PASSED", "2 PASSED"})
		equal(t, "effects", readFile(t, dir, "log"), "first\nfirst\nran\n")
	})

	run("an executor's restart is not held against the model", func(t *testing.T, api caller) {
		for _, end := range []func(){c.executor.crash, func() { c.executor.stop() }} {
			dir := c.folder()
			settings := &spindlev1.Settings{CheckRetries: new(int32(0)), Checks: []*spindlev1.Check{shownCheck("[ -e log ] || { " + appendAndWait + "; }")}}
			thread := api.create(&spindlev1.CreateThreadRequest{Settings: settings, Environments: bound(dir)})
			turnID := thread.send("true")
			awaitFile(t, dir, "log")
			end()
			c.executor.start()
			thread.await(turnID, completed)
			equal(t, "runs", verdicts(thread.checkRuns()), []string{"1 CUT_OFF", "1 PASSED"})
		}
	})
}

func TestAnAgentsChecksJudgeItsWholeTreeAndNeverFilesThatWereLost(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, func(r *scripted.Request) reply {
		switch r.UserText() {
		case "delegate":
			return steps(reply{spawn("worker", "touch made")}, reply{awaitMail})(r)
		case "redo":
			return steps(
				reply{scripted.Command("touch made")}, reply{scripted.Hold(held), scripted.Text("made")},
				reply{scripted.Command("touch made")},
			)(r)
		}
		return steps(reply{scripted.Command("touch made")})(r)
	}, options{orchestrator: shortPatience})
	must(c.putAgent("checked", &spindlev1.AgentSpec{Settings: collaborating(func(s *spindlev1.Settings) {
		s.Checks = []*spindlev1.Check{hiddenCheck("test -e made")}
	})}))(t)
	request := &spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "checked"}}

	thread := c.create(request)
	turnID := thread.send("redo")
	c.request(1)
	c.executor.crash()
	c.addExecutor(nil)
	release()
	thread.await(turnID, completed)
	equal(t, "runs", verdicts(thread.checkRuns()), []string{"1 CUT_OFF", "1 PASSED"})
	contains(t, c.request(2).Field("input").Raw, "redo what is missing", "their changes to its files are gone")

	thread = c.create(request)
	turn := thread.ask("delegate")
	equal(t, "the root's runs", verdicts(turn.GetChecks()), []string{"1 PASSED"})
	equal(t, "the worker's runs", len(thread.agent(0).checkRuns()), 0)
	usage := must(spindlev1.NewUsageServiceClient(c.conn).GetThreadUsage(t.Context(), &spindlev1.GetThreadUsageRequest{ThreadId: thread.id}))(t)
	if usage.GetSpent().GetTokens() <= turn.GetSpend().GetTokens() {
		t.Errorf("the thread's usage is %v, and lacks the worker's", usage)
	}
}
