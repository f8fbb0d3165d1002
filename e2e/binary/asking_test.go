package binary_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const ctrlC, ctrlD = "\x03", "\x04"

func escalated(command string) scripted.Part {
	return scripted.Call("exec_command", map[string]any{"cmd": command, "sandbox_permissions": "require_escalated", "justification": "it has to"})
}

// stepwise is a model that gives each reply in turn, in every turn, and then repeats its last call's output.
func stepwise(replies ...scripted.Reply) *scripted.Server {
	return &scripted.Server{Recorder: new(scripted.Recorder), Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() < len(replies) {
			return replies[r.Step()]
		}
		return scripted.Reply{scripted.Text("Heard: " + r.LastOutput())}
	}}
}

// blockedSite returns the address of a server that sandboxes reach only through their proxy.
func blockedSite(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	must(t, err)
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "fetched\n") }))
	must(t, site.Listener.Close())
	site.Listener = listener
	site.Start()
	t.Cleanup(site.Close)
	return listener.Addr().String()
}

func expectFiles(t *testing.T, dir, want string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() { // A live sandbox has placeholders for its protected folders.
			names = append(names, entry.Name())
		}
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("%s has %q, want %q", dir, got, want)
	}
}

func TestOnlyAYesAtThePromptApproves(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	user.UseModel(stepwise(
		scripted.Reply{escalated("touch early")}, scripted.Reply{escalated("touch yes")}, scripted.Reply{escalated("touch ended")},
		scripted.Reply{escalated("echo >>always")}, scripted.Reply{escalated("echo >>always")},
		scripted.Reply{scripted.Patch("*** Begin Patch\n*** Add File: patched\n+hello\n*** End Patch")},
		scripted.Reply{escalated("touch stopped")},
	))
	run := openScreen(t, user, "run", "--sandbox", "read-only", "task")
	run.press("y\ny")
	run.answer("\n", "Run this command?", "│ touch early", "│ "+user.Cwd, "│ it has to", "│ full access")
	run.answer("what\n", "✗ declined", "│ touch yes")
	run.answer("y\n")
	run.answer("y"+ctrlD+ctrlD, "✓ approved", "✓ exit 0", "│ touch ended")
	run.answer("a\n", "✗ declined", "│ echo >>always")
	run.answer("n\n", "Apply this patch", "/patched", "│ +hello", "│ write the workspace")
	run.answer("s\n", "• Add ", "✗ declined", "│ touch stopped")
	run.expectExit(130, "Interrupted")
	expectFiles(t, user.Cwd, "always yes")
	if got := user.Read("work/always"); got != "\n\n" {
		t.Errorf("the command that was approved for the thread wrote %q", got)
	}
}

func TestRunAsksAboutHostsPermissionsAndChoices(t *testing.T) {
	t.Parallel()
	user, site := rig.NewUser(t), blockedSite(t)
	fetch := scripted.Reply{scripted.Command("curl -fsS http://" + site)}
	options := `"question": "Which?", "header": "Store", "options": [{"label": "Postgres", "description": "As now."}]`
	user.UseModel(stepwise(fetch, fetch,
		scripted.Reply{scripted.Call("request_permissions", `{"permissions": {"network": {"enabled": true}}}`)},
		scripted.Reply{scripted.Call("request_user_input", `{"questions": [{"id": "a", `+options+`}, {"id": "b", `+options+`}]}`)},
	))
	run := openScreen(t, user, "run", "--allow-private", "127.0.0.2", "task")
	run.answer("n\n", "again?", "blocked │ 127.0.0.2", "│ reach 127.0.0.2")
	run.answer("y\n", "✗ declined to run again", "again?")
	run.answer("y\n", "↻ approved to run again", "│ fetched", "these permissions?", "│ reach any host", "for this turn")
	run.await("1 of 2", "│ Which?", "│ Postgres", "│ As now.", "to skip: ")
	run.press("1\n")
	run.await("2 of 2", "to skip: ")
	run.press("flat files\n")
	run.expectExit(0, `{"a":{"answers":["Postgres"]},"b":{"answers":["flat files"]}}`)
}

func TestPendingQuestionsComeOneAtATime(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(stepwise(scripted.Reply{escalated("touch a"), escalated("touch b"), escalated("touch c")}))
	dev := user.Dev("--allow-dir", user.Cwd)
	threads := dev.Client.Threads
	pending := func() (thread *spindlev1.Thread) {
		eventually(t, "three questions", func() bool {
			listed, err := threads.ListThreads(t.Context(), new(spindlev1.ListThreadsRequest))
			must(t, err)
			thread, err = threads.GetThread(t.Context(), &spindlev1.GetThreadRequest{ThreadId: listed.GetThreads()[0].GetId()})
			must(t, err)
			return len(thread.GetQuestions()) == 3
		})
		return thread
	}
	run := openScreen(t, user, "run", "--bind", "--server", dev.Address, "task")
	run.answer("y")
	thread := pending()
	_, err := threads.AnswerQuestion(t.Context(), &spindlev1.AnswerQuestionRequest{
		ThreadId: thread.GetId(), QuestionId: thread.GetQuestions()[0].GetId(), Answer: &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE},
	})
	must(t, err)
	run.answer("\n", "answered elsewhere")
	run.answer(ctrlC)
	run.expectExit(130, "Interrupted")

	run = openScreen(t, user, "run", "--server", dev.Address, "--thread", thread.GetId(), "again")
	run.answer("")
	_, err = threads.InterruptTurn(t.Context(), &spindlev1.InterruptTurnRequest{ThreadId: thread.GetId()})
	must(t, err)
	run.expectExit(130, "withdrawn", "Interrupted")
	expectFiles(t, user.Cwd, "")
}

func TestUnattendedRunsDeclineAndNameTheFlag(t *testing.T) {
	t.Parallel()
	user, site := rig.NewUser(t), blockedSite(t)
	user.Commit()
	model := stepwise(
		scripted.Reply{escalated("touch f")}, scripted.Reply{scripted.Command("curl -fsS http://" + site)},
		scripted.Reply{scripted.Patch("*** Begin Patch\n*** Add File: .git/f\n+x\n*** End Patch")},
	)
	user.UseModel(model)
	dev := user.Dev("--allow-dir", user.Cwd, "--allow-private", "127.0.0.2")
	run := func(want []string, flags ...string) string {
		t.Helper()
		result := user.Run(append([]string{"run", "--json", "--server", dev.Address, "task"}, flags...)...)
		expect(t, rig.Result{Code: result.Code, Stdout: result.Stderr}, 0, want...)
		if strings.Count(result.Stderr, "\n") != len(want) {
			t.Errorf("want %d lines of remarks, got %s", len(want), result.Stderr)
		}
		_, turn := parseEvents(t, result)
		return turn.GetThreadId()
	}
	thread := run([]string{"--sandbox danger-full-access", "--allow-host 127.0.0.2", "--writable " + user.Cwd + "/.git"}, "--bind")
	run(nil, "--thread", thread, "--ask-for-approval", "never")
	run(nil, "--thread", thread)
	run([]string{"on-request", "on-request", "on-request"}, "--thread", thread, "--ask-for-approval", "untrusted")
	run(nil, "--thread", thread, "--ask-for-approval", "granular[request_permissions]")
	if strings.Contains(model.Recorder.Requests()[0].Field("tools").Raw, `"request_user_input"`) {
		t.Error("the model may ask a user who is not there")
	}

	typed := openScreen(t, user, "run", "--bind", "--server", dev.Address, "-")
	typed.press("task\n" + ctrlD)
	typed.expectExit(0, "nobody can be asked", "✗ declined")
	expectFiles(t, user.Cwd, "")
	if _, err := os.Stat(user.Path("work/.git/f")); err == nil {
		t.Error("the declined patch was applied")
	}
}
