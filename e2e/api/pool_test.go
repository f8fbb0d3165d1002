package api_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/orchestrator"
)

func shortPatience(config *orchestrator.Config) { config.Patience = time.Second }

// named lets commands tell which executor they run on.
func named(name string, more ...func(*executor.Config)) func(*executor.Config) {
	return func(config *executor.Config) {
		config.Env, config.Labels = map[string]string{"NODE": name}, map[string]string{"name": name}
		for _, configure := range more {
			configure(config)
		}
	}
}

func oneSlot(config *executor.Config) { config.Capacity = 1 }

// saved waits until the log names a checkpoint of all that a turn did.
func (c chat) saved(turn *spindlev1.Turn) {
	c.tb.Helper()
	var started int64
	c.follow(0, func(e *spindlev1.Event) bool {
		if e.GetTurnId() == turn.GetId() && e.GetItemCompleted().GetToolResult() != nil {
			started = e.GetSeq()
		}
		return started > 0 && e.GetWorkspaceCheckpointed().GetThroughSeq() >= started
	})
}

func (c chat) moves() (moves []*spindlev1.WorkspaceMoved) {
	c.tb.Helper()
	for _, event := range c.follow(0, nil) {
		if moved := event.GetWorkspaceMoved(); moved != nil {
			moves = append(moves, moved)
		}
	}
	return moves
}

func (c chat) awaitQueueing(mention string) {
	c.tb.Helper()
	eventually(c.tb, "the turn to wait for an executor", func() bool { return strings.Contains(c.get().GetWaitingForExecutor(), mention) })
}

func (c *cluster) awaitMetric(line string) {
	c.t.Helper()
	eventually(c.t, line, func() bool {
		_, metrics := c.rest("GET", "/metrics", "")
		return strings.Contains(metrics, line+"\n")
	})
}

func TestAThreadGoesOnFromItsLastCheckpointAndTheModelIsToldWhatIsGone(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() != "work" {
			return obey(r)
		}
		return steps(
			reply{scripted.Command("echo two > two"), addFile("three")},
			reply{scripted.Hold(held), scripted.Text("all written")},
			reply{scripted.Command("echo $NODE; ls; readlink link; stat -c %a one; cat ignored /inputs/*/note; echo redone > two")},
		)(r)
	}, options{orchestrator: shortPatience, executor: named("first")})
	thread := c.newThread()
	thread.saved(thread.run(&spindlev1.Input{
		Text:  "echo one > one; chmod 750 one; ln -s /etc/passwd link; echo ignored | tee ignored > .gitignore #",
		Parts: []*spindlev1.Part{{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: "note", Data: []byte("attached\n")}}}},
	}, completed))
	turnID := thread.send("work")
	c.request(3)
	c.executor.crash()
	c.addExecutor(named("second"))
	release()

	turn := thread.await(turnID, completed)
	results := thread.results()
	contains(t, results[3].GetCommand().GetOutput(), "second\nignored\nlink\none\n/etc/passwd\n750\nignored\nattached\n")
	input := c.request(4).Input()
	told := input[len(input)-1].Text
	contains(t, told, `- step 1 of this turn: exec_command {"cmd":"echo two`, "- step 1 of this turn: apply_patch", "three")
	if strings.Contains(told, "chmod") {
		t.Errorf("a call that is in the checkpoint is said to be lost:\n%s", told)
	}
	moves := thread.moves()
	equal(t, "moves", len(moves), 1)
	equal(t, "lost calls", moves[0].GetLostCallIds(), []string{results[1].GetCallId(), results[2].GetCallId()})
	equal(t, "files in the diff", turn.GetDiffs()[0].GetFilesChanged(), 1)
	contains(t, thread.fork("").ask("cat two").GetAnswer(), "Output:\nredone\n")
}

func TestALongTurnLosesOnlyWhatCameAfterItsLastPeriodicCheckpoint(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, steps(
		reply{scripted.Command("echo early > early")},
		reply{scripted.Hold(held), scripted.Command("echo late > late; sleep 600")},
	), options{orchestrator: func(config *orchestrator.Config) {
		config.Patience, config.CheckpointInterval = time.Second, time.Nanosecond
	}})
	thread := c.newThread()
	turnID := thread.send("go")
	thread.saved(&spindlev1.Turn{Id: turnID})
	release()
	eventually(t, "the second command", func() bool { code, _ := c.rest("GET", thread.environmentPath()+"/files/late", ""); return code == 200 })
	c.executor.crash()
	c.addExecutor(nil)

	patch := thread.await(turnID, completed).GetDiffs()[0].GetPatch()
	if !strings.Contains(patch, "+early") || strings.Contains(patch, "+late") {
		t.Errorf("the turn's diff is\n%s", patch)
	}
	cut := thread.results()[1]
	equal(t, "status", cut.GetStatus(), spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME)
	equal(t, "lost calls", thread.moves()[0].GetLostCallIds(), []string{cut.GetCallId()})
	c.checkPrompts()
}

func TestADrainingExecutorLetsACommandFinishAndHandsItsWorkspaceOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(
		reply{scripted.Call("exec_command", args{"cmd": "echo $NODE > a; sleep 1; echo finished", "yield_time_ms": 30000})},
		reply{scripted.Delay(300 * time.Millisecond), scripted.Command("cat a; echo $NODE | tee b")},
	), options{executor: named("first", func(config *executor.Config) { config.DrainGrace = patience })})
	thread := c.newThread()
	turnID := thread.send("go")
	eventually(t, "the command", func() bool { code, _ := c.rest("GET", thread.environmentPath()+"/files/a", ""); return code == 200 })
	c.addExecutor(named("second"))
	c.executor.stop()

	turn := thread.await(turnID, completed)
	results := thread.results()
	equal(t, "the first command's output", results[0].GetCommand().GetOutput(), "finished\n")
	equal(t, "the second's", results[1].GetCommand().GetOutput(), "first\nsecond\n")
	contains(t, turn.GetDiffs()[0].GetPatch(), "+first", "+second")
	for _, move := range thread.moves() {
		equal(t, "lost calls", move.GetLostCallIds(), nil)
	}
	c.checkPrompts()
}

func TestWithNoRoomTurnsQueueUntilAnExecutorIsAdded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{executor: named("first", oneSlot)})
	busy, waiting, impatient := c.newThread(), c.newThread(), c.newThread()
	waiting.ask("echo kept > f")
	busy.send("sleep 600")
	c.request(2)
	turnID, withdrawn := waiting.send("cat f; echo $NODE"), impatient.send("true")
	waiting.awaitQueueing("full")
	c.awaitMetric("spindle_turns_waiting_for_executor 2")
	impatient.await(impatient.interrupt(withdrawn), interrupted)
	equal(t, "the wait of an interrupted turn", impatient.get().GetWaitingForExecutor(), "")

	c.addExecutor(named("second", oneSlot))
	turn := waiting.await(turnID, completed)
	contains(t, turn.GetAnswer(), "Output:\nkept\nsecond\n")
	if turn.GetProfile().GetWaitingForExecutorMs() == 0 || waiting.get().GetWaitingForExecutor() != "" {
		t.Errorf("profile = %v, and the thread waits because %q", turn.GetProfile(), waiting.get().GetWaitingForExecutor())
	}
	c.awaitMetric("spindle_turns_waiting_for_executor 0")
}

func TestMoreTurnsThanSlotsAllGetTheirTurn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{executor: oneSlot})
	c.addExecutor(oneSlot)
	var threads []chat
	var last []string
	for range 6 {
		thread, turnID := c.newThread(), ""
		for range 3 {
			turnID = thread.submit(say("echo x >> count; wc -l < count"), spindlev1.IfBusy_IF_BUSY_QUEUE).GetTurnId()
		}
		threads, last = append(threads, thread), append(last, turnID)
	}
	for i, thread := range threads {
		contains(t, thread.await(last[i], completed).GetAnswer(), "Output:\n3\n")
	}
}

func TestWorkspacesAreSpreadAndStayWhereTheyAre(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{executor: named("first")})
	c.addExecutor(named("second"))
	nodeOf := func(thread chat) string {
		thread.ask("echo $NODE")
		results := thread.results()
		return strings.TrimSpace(results[len(results)-1].GetCommand().GetOutput())
	}
	choose := func(name string) *spindlev1.CreateThreadRequest {
		spec := &spindlev1.EnvironmentSpec{ExecutorLabels: map[string]string{"name": name}}
		return &spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}}
	}
	for _, name := range []string{"second", "second", "first", "first"} {
		equal(t, "the executor with the label", nodeOf(c.create(choose(name))), name)
	}
	var used []string
	eventually(t, "both executors to be used", func() bool {
		thread := c.newThread()
		used = append(used, nodeOf(thread))
		equal(t, "the second turn's executor", nodeOf(thread), used[len(used)-1])
		return slices.Contains(used, "first") && slices.Contains(used, "second")
	})
}

func TestAWorkspaceDoesNotGoToAnExecutorThatCannotSeeItsCheckpoints(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: shortPatience})
	thread := c.newThread()
	thread.saved(thread.ask("echo precious > f"))
	c.executor.stop()
	c.addExecutor(func(config *executor.Config) { config.ObjectStore = t.TempDir() })
	turnID := thread.send("cat f")
	thread.awaitQueueing("--object-store")
	c.executor.start()
	contains(t, thread.await(turnID, completed).GetAnswer(), "precious")
}

func TestTurnsGoOnWhileTheObjectStoreIsDownAndTheirCheckpointsFollow(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: shortPatience})
	thread := c.newThread()
	thread.saved(thread.ask("echo one > f"))
	tenants := must(filepath.Glob(filepath.Join(c.objectStore, "*-*")))(t)
	check(t, os.Rename(tenants[0], tenants[0]+".away"))
	check(t, os.WriteFile(tenants[0], nil, 0o600))
	two, three := thread.ask("echo two > f"), thread.ask("echo three > f")
	upload := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: tarOf(t, "f", "uploaded")}}}
	wantCode(t, second(c.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Spec: upload})), codes.Unavailable)

	check(t, os.Remove(tenants[0]))
	check(t, os.Rename(tenants[0]+".away", tenants[0]))
	thread.saved(three)
	contains(t, thread.fork(two.GetId()).ask("cat f").GetAnswer(), "Output:\ntwo\n")
}

func TestThreadsThatShareAWorkspaceFollowItTogether(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: shortPatience})
	must(c.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Id: "shared"}))(t)
	request := &spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Id{Id: "shared"}}}}
	one, two := c.create(request), c.create(request)
	one.saved(one.ask("echo one >> f"))
	two.saved(two.ask("echo two >> f"))
	c.executor.crash()
	c.addExecutor(nil)
	contains(t, one.ask("echo three >> f; cat f").GetAnswer(), "Output:\none\ntwo\nthree\n")
	one.remove()
	contains(t, two.ask("cat f").GetAnswer(), "Output:\none\ntwo\nthree\n")
	equal(t, "lost calls", two.moves()[0].GetLostCallIds(), nil)
}

func TestAnApprovalWaitsForNothingThroughARestartOfEverything(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(
		reply{scripted.Command("echo before > a")},
		reply{escalated("cat a; echo $NODE"), addFile("b")},
	), options{executor: named("first", oneSlot), orchestrator: func(config *orchestrator.Config) {
		config.ParkAfter, config.IdleTimeout, config.Patience = 20*time.Millisecond, 20*time.Millisecond, time.Second
	}})
	thread := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Approvals: onRequest}})
	turnID := thread.send("go")
	question := thread.question()
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
	thread.saved(&spindlev1.Turn{Id: turnID})
	c.awaitMetric("spindle_threads_loaded 0")
	c.newThread().run(userCommand("true"), completed) // The one slot is free.

	c.executor.crash()
	c.restart(c.orchestrator, c.sampler, c.metadata)
	c.addExecutor(named("second"))
	must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Name: new("looked at")}))(t)
	check(t, thread.answer(question, &spindlev1.Answer{Decision: accept}))
	turn := thread.await(turnID, completed)
	results := thread.results()
	equal(t, "the approved command's output", results[1].GetCommand().GetOutput(), "before\nsecond\n")
	equal(t, "the call behind it", results[2].GetStatus(), spindlev1.ToolStatus_TOOL_STATUS_COMPLETED)
	equal(t, "files in the diff", turn.GetDiffs()[0].GetFilesChanged(), 2)
	equal(t, "resumptions", strings.Count(strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "turn_resumed"), 1)
	if p := turn.GetProfile(); p.GetBetweenOwnersMs() != 0 || p.GetWaitingForPersonMs() < 20 {
		t.Errorf("the wait is not counted as one for a person: %v", p)
	}
	equal(t, "lost calls", thread.moves()[0].GetLostCallIds(), nil)
}

func TestAParkedTurnCanBeInterrupted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("true")}), options{orchestrator: func(config *orchestrator.Config) { config.ParkAfter = time.Millisecond }})
	thread := c.guarded(c.folder(), 0, onRequest)
	turnID := thread.send("go")
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
	thread.await(thread.interrupt(turnID), interrupted)
	contains(t, thread.results()[0].GetParts()[0].GetText(), "did not run")
	equal(t, "questions", len(thread.get().GetQuestions()), 0)
}

func TestCallsInAGenerationThatTheModelHadNotHeardOfAreReportedLost(t *testing.T) {
	t.Parallel()
	moved, proceed := gate()
	crashed, answer := gate()
	c := newCluster(t, steps(
		reply{scripted.Command("echo one > one")},
		reply{scripted.Hold(moved), scripted.Command("echo two > two")},
		reply{scripted.Hold(crashed), scripted.Text("written")},
	), options{orchestrator: shortPatience, executor: func(config *executor.Config) { config.DrainGrace = patience }})
	thread := c.newThread()
	turnID := thread.send("go")
	c.request(1)
	next := c.addExecutor(func(config *executor.Config) { config.DrainGrace = 0 })
	c.executor.stop()
	proceed()
	c.request(2)
	next.crash()
	c.addExecutor(nil)
	answer()

	thread.await(turnID, completed)
	moves := thread.moves()
	equal(t, "lost calls", moves[len(moves)-1].GetLostCallIds(), []string{thread.results()[1].GetCallId()})
	equal(t, "files", []string{thread.file("one"), thread.file("two")}, []string{"one\n", "404"})
}

func TestAnInterruptedTurnTellsOfItsOwnLosses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Command("echo one > one")}, reply{scripted.Silence()}), options{orchestrator: shortPatience})
	thread := c.newThread()
	turnID := thread.send("go")
	c.request(1)
	c.executor.crash()
	c.addExecutor(nil)
	eventually(t, "the executor to be lost", func() bool { _, members := c.rest("GET", "/v1/members", ""); return strings.Contains(members, "LOST") })
	thread.await(thread.interrupt(turnID), interrupted)
	fork := thread.fork("")
	equal(t, "lost calls", fork.moves()[0].GetLostCallIds(), []string{thread.results()[0].GetCallId()})
	equal(t, "the file", fork.file("one"), "404")
}

func TestAParkedTurnEndsWithItsFilesThoughTheExecutorIsFull(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Command("echo kept > f")}, reply{escalated("true")}),
		options{executor: oneSlot, orchestrator: func(config *orchestrator.Config) { config.ParkAfter = time.Millisecond }})
	thread, other := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Approvals: onRequest}}), c.newThread()
	turnID := thread.send("go")
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
	other.submit(userCommand("touch running; sleep 600"), 0)
	eventually(t, "the slot to be taken", func() bool { return other.file("running") == "" })
	contains(t, thread.await(thread.interrupt(turnID), interrupted).GetDiffs()[0].GetPatch(), "+kept")
	equal(t, "the fork's file", thread.fork("").file("f"), "kept\n")
}
