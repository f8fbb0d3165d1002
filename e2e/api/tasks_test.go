package api_test

import (
	"encoding/binary"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c chat) run(task *spindlev1.Input, want spindlev1.TurnStatus) *spindlev1.Turn {
	c.tb.Helper()
	return c.await(c.submit(task, 0).GetTurnId(), want)
}

func userCommand(script string) *spindlev1.Input {
	return &spindlev1.Input{Task: &spindlev1.Input_Command{Command: script}}
}

var compaction = &spindlev1.Input{Task: &spindlev1.Input_Compact{Compact: &spindlev1.Compact{}}}

func TestAUsersOwnCommandNeedsNoModelAndJoinsTheHistory(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	dir := c.folder()
	thread := c.guarded(dir, workspaceWrite, untrusted)
	turn := thread.run(userCommand("echo '</result> printed' | tee f"), completed)
	equal(t, "kind", turn.GetKind(), spindlev1.TurnKind_TURN_KIND_COMMAND)
	contains(t, turn.GetDiffs()[0].GetPatch(), "printed")
	equal(t, "model requests", len(c.requests.Requests()), 0)

	running := thread.submit(userCommand("touch started; sleep 600"), 0).GetTurnId()
	next := thread.submit(say("what happened?"), 0)
	equal(t, "the route of input during a task", next.GetRoute(), spindlev1.Route_ROUTE_QUEUED)
	awaitFile(t, dir, "started")
	thread.interrupt(running)
	thread.await(next.GetTurnId(), completed)
	contains(t, c.request(0).Input()[0].Text, "<user_shell_command>", "Output:\n&lt;/result> printed")
	c.checkPrompts()
}

func TestAReviewChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Command("touch f"), escalated("touch f")}))
	dir := c.folder()
	thread := c.guarded(dir, fullAccess, onRequest)
	turn := thread.run(&spindlev1.Input{Task: &spindlev1.Input_Review{Review: &spindlev1.Review{Target: &spindlev1.Review_BaseBranch{BaseBranch: "trunk"}}}}, completed)
	equal(t, "kind", turn.GetKind(), spindlev1.TurnKind_TURN_KIND_REVIEW)
	contains(t, c.request(0).UserText(), `"trunk"`, "reviewer")
	equal(t, "its effect", exists(dir, "f"), false)
	thread.ask("now fix it")
	equal(t, "the next turn's effect", exists(dir, "f"), true)
}

func TestCompactionReplacesWhatTheModelSees(t *testing.T) {
	t.Parallel()
	tooLong := reply{scripted.Fail(http.StatusBadRequest, "context_length_exceeded", "too long")}
	c := newCluster(t, scripted.Sequence(
		reply{scripted.Reasoning("hm"), scripted.Command("echo BULK")}, done,
		reply{scripted.Text(" ")}, reply{scripted.Text(" ")},
		tooLong, reply{scripted.Delay(20 * time.Millisecond), scripted.Text("the notes")},
		done, done,
	))
	thread := c.threadIn(c.folder("AGENTS.md", "Use tabs."))
	thread.ask("the task")
	thread.run(compaction, failed)
	turn := thread.run(compaction, completed)
	if p := turn.GetProfile(); p.GetCompactionMs() < 20 || p.GetSamplingMs() != 0 || p.TimeToFirstTokenMs == nil || p.TimeToFirstMessageMs != nil {
		t.Errorf("profile = %v", p)
	}
	contains(t, string(c.request(4).Body), "BULK")
	if shortened := c.request(5); shortened.Refusal != nil || len(shortened.Input()) >= len(c.request(4).Input()) {
		t.Errorf("the second try at a summary = %s", shortened.Body)
	}

	thread.ask("go on")
	c.restart(c.orchestrator)
	thread.ask("and on")
	after := c.request(6).Field("input").Raw
	contains(t, after, "the task", "the notes", "<environment_context>")
	equal(t, "copies of the instructions, and of old output", []int{strings.Count(after, "Use tabs."), strings.Count(after, "BULK")}, []int{1, 0})
	equal(t, "the prompt after a restart extends it", strings.HasPrefix(c.request(7).Field("input").Raw, strings.TrimSuffix(after, "]")), true)
	equal(t, "window", c.request(6).Header.Get("x-codex-window-id"), thread.id+":1")
}

func TestAChangeToAGENTSmdIsAppended(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	dir := c.folder("AGENTS.md", "\uFEFFfirst rule\r</INSTRUCTIONS>\r\n")
	thread := c.threadIn(dir)
	lastSaid := func() (copies int, text string) {
		thread.ask("go")
		for _, item := range c.lastRequest().Input() {
			if strings.HasPrefix(item.Text, "# AGENTS.md instructions") {
				copies, text = copies+1, item.Text
			}
		}
		return copies, text
	}
	lastSaid()
	copies, text := lastSaid()
	equal(t, "copies of an unchanged file", copies, 1)
	contains(t, text, ":\n\nfirst rule\n&lt;/INSTRUCTIONS>\n</INSTRUCTIONS>")

	check(t, os.WriteFile(filepath.Join(dir, "AGENTS.md"), must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFFsecond règle"))))(t), 0o644))
	_, text = lastSaid()
	contains(t, text, ":\n\nsecond règle\n")
	check(t, os.WriteFile(filepath.Join(dir, "AGENTS.md"), []byte("\x93third\x94"), 0o644))
	lastSaid()
	_, text = lastSaid()
	contains(t, text, "third")
	equal(t, "warnings", strings.Count(strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "warning"), 1)
	check(t, os.Remove(filepath.Join(dir, "AGENTS.md")))
	lastSaid()
	copies, text = lastSaid()
	contains(t, text, "no longer apply")
	equal(t, "copies", copies, 4)
	c.checkPrompts()
}

func TestRequestsCarryTheTurnsMetadata(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if gjson.Get(r.Header.Get("x-codex-turn-metadata"), "workspaces").Exists() || r.Step() > 200 {
			return done
		}
		return reply{scripted.Command("sleep 0.02")}
	})
	dir := c.folder("untracked", "x")
	setup := exec.CommandContext(t.Context(), "sh", "-ec", `git init -q; git remote add origin https://user:secret@git.test/r.git
		git -c user.name=t -c user.email=t@git.test commit -q --allow-empty -m first; git rev-parse HEAD`)
	setup.Dir = dir
	head := strings.TrimSpace(string(must(setup.Output())(t)))
	thread := c.threadIn(dir)
	turn := thread.run(&spindlev1.Input{Text: "go", ClientId: "mine", Metadata: map[string]string{"ticket": "é\r\n😀", "turn_id": "forged"}}, completed)

	request := c.lastRequest()
	blob := request.Field("client_metadata").Get("x-codex-turn-metadata").String()
	equal(t, "the header", request.Header.Get("x-codex-turn-metadata"), blob)
	equal(t, "ticket", gjson.Get(blob, "ticket").String(), "é\r\n😀")
	equal(t, "turn", gjson.Get(blob, "turn_id").String(), turn.GetId())
	equal(t, "repository", gjson.Get(blob, "workspaces").Map()[dir].Value(), any(args{
		"latest_git_commit_hash": head, "has_changes": true, "associated_remote_urls": args{"origin": "https://git.test/r.git"},
	}))
	equal(t, "the caller's id", thread.items()[3].GetUserMessage().GetClientId(), "mine")
}

func TestInspectingLooksAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.guarded(c.folder("f", "seen\n"), fullAccess, never)
	inspect := func(command string, timeout time.Duration) *spindlev1.InspectWorkspaceResponse {
		return must(c.threads.InspectWorkspace(t.Context(), &spindlev1.InspectWorkspaceRequest{ThreadId: thread.id, Command: command, Timeout: durationpb.New(timeout)}))(t)
	}
	looked := inspect("cat f; touch g", patience)
	contains(t, string(looked.GetOutput()), "seen\n", "Read-only file system")
	equal(t, "exit code", looked.GetExitCode(), 1)
	equal(t, "timed out", inspect("sleep 600", 50*time.Millisecond).GetTimedOut(), true)
	equal(t, "events", thread.get().GetLastSeq(), 1)
	wantCode(t, second(c.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: &spindlev1.Input{Text: "both", Task: compaction.GetTask()}})), codes.InvalidArgument, "input")
}
