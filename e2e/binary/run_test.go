package binary_test

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/text/encoding/unicode"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func TestRunShowsTheWork(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	user.Write("work/top.txt", "old\n")
	user.Commit()
	user.Cwd = user.Mkdir("work/below")
	user.UseModel(&scripted.Server{Respond: scripted.Sequence(
		scripted.Reply{scripted.Delta("Half a"), scripted.Cut()},
		scripted.Reply{
			scripted.Reasoning("Think first."), scripted.TextIn(4, "I will look."),
			scripted.Call("update_plan", `{"plan":[{"step":"Change it","status":"in_progress"}]}`),
			scripted.Command("echo new >../top.txt; seq 100; exit 7"),
		},
		scripted.Reply{scripted.Patch("*** Begin Patch\n*** Add File: added.txt\n+hello\n*** End Patch\n")},
		scripted.Reply{scripted.Text("All done.")},
	)})
	result := user.Run("run", "--model", "gpt-5.5", "change", "it")
	expect(t, result, 0, "gpt-5.5", "retrying", "Think first.", "I will look.", "[>] Change it", "$ echo new", "│ 1\n", "80 more lines", "│ 100\n",
		"✗ exit 7", "Add added.txt", "All done.", "+++ b/below/added.txt", "-old\n+new\n", "2 files changed, +2 -1",
		"preparing", "model", "tools", "between steps", "compaction", "finishing", "first token", "tokens")
	if limitsWarning.ReplaceAllString(result.Stderr, "") != "" || strings.Contains(result.Stdout, "\x1b") || user.Read("work/top.txt") != "new\n" {
		t.Errorf("want a quiet, plain run that changes the file, got %v", result)
	}
	expectEmpty(t, user.Path("tmp"), user.Path("home"))
}

func TestRunGrantsWhatItIsTold(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the site\n") }))
	defer site.Close()
	user := rig.NewOrdinaryUser(t)
	user.Write("home/.nvm/versions/node/v22.0.0/bin/node", "#!/bin/sh\necho my own node\n")
	user.Write("home/.ssh/id", "private")
	user.Write("notes/note", "mounted\n")
	user.Env["PATH"] = user.Path("home/.nvm/versions/node/v22.0.0/bin") + ":/usr/bin:/bin"
	user.Env["PASSED"] = "passed"
	user.UseModel(commands(
		"node", "cat ../home/.ssh/id", "cat ../notes/note", `echo "$PASSED,$SET,$OPENAI_API_KEY."`,
		"echo x >../out/file; echo x >refused", "curl -s --noproxy '' "+site.URL,
	))
	result := user.Run("run", "--mount", "../notes", "--env", "PASSED", "--env", "SET=a=b,c", "--sandbox", "read-only", "--writable", user.Mkdir("out"),
		"--allow-host", site.Listener.Addr().String(), "--allow-host", "registries", "--allow-private", "127.0.0.1", "task")
	expect(t, result, 0, "read-only", "│ my own node", "No such file", "│ mounted", "│ passed,a=b,c,.", "refused: Read-only", "│ from the site", "no changes")
	if got := user.Read("out/file"); got != "x\n" {
		t.Errorf("the writable folder has %q", got)
	}
	expectEmpty(t, user.Cwd)
}

func TestRunForScripts(t *testing.T) {
	t.Parallel()
	user, requests := rig.NewUser(t), new(scripted.Recorder)
	user.UseModel(&scripted.Server{Recorder: requests, Respond: scripted.Sequence(
		scripted.Reply{scripted.Command("cat $(find /inputs -type f) >copy; seq 100000 >large")},
		scripted.Reply{scripted.Text(`{"count": 3}`)},
	)})
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	schema, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\r\n\"type\": \"object\", \"required\": [\"count\"]\r\n}\r\n")
	must(t, err)
	cmd := user.Command(rig.Binary(), "run", "--json", "--model", "other", "--image", user.Write("shot.png", picture.String()),
		"--file", user.Write("data.csv", "1,2\n"), "--output-schema", user.Write("schema.json", schema))
	cmd.Stdin = strings.NewReader("\uFEFFcount them\r\n")
	result := rig.Start(t, cmd).Wait()

	expect(t, result, 0, `"turn_started":`, `"item_completed":`, `"turn_ended":`)
	_, turn := parseEvents(t, result)
	if turn.GetOutput().GetStructValue().AsMap()["count"] != 3.0 {
		t.Errorf("the output is %v", turn.GetOutput())
	}
	if patch := turn.GetDiffs()[0].GetPatch(); !strings.Contains(patch, "+1,2\n") || !strings.HasSuffix(patch, "+100000\n") {
		t.Errorf("the diff of %d bytes lacks the attached file or the end of the large one", len(patch))
	}
	first := requests.Requests()[0]
	input := first.Input()
	if first.Field("model").String() != "other" || !strings.HasPrefix(first.UserText(), "count them") || len(input[len(input)-1].Images) != 1 {
		t.Errorf("the model was sent %s", first.Body)
	}
}

func TestNoTextCommandsTheTerminal(t *testing.T) {
	t.Parallel()
	const escapes = "\x1b]0;title\a\x1b[2J\u009b2J\u202e"
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: scripted.Sequence(
		scripted.Reply{scripted.Reasoning(escapes), scripted.TextIn(9, escapes), scripted.Command("printf '" + escapes + "' | tee 'file" + escapes + "'")},
		scripted.Reply{scripted.Fail(http.StatusBadRequest, "", escapes)},
	)})
	cmd := user.Command(rig.Binary(), "run", "task")
	cmd.SysProcAttr.Setpgid = false
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	must(t, err)
	defer screen.Close()
	shown, _ := io.ReadAll(screen) // It ends in EIO.
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("want a failed turn, got %v:\n%q", err, shown)
	}
	if !bytes.Contains(shown, []byte("\x1b[32m+"+`\x1b]0;title`)) {
		t.Errorf("want a coloured diff that spells the escapes out, got %q", shown)
	}
	ours := regexp.MustCompile(`\x1b\[(\d|3\d|2;3)m|\r\x1b\[K`)
	if rest := ours.ReplaceAll(shown, nil); bytes.ContainsAny(rest, "\x1b\a\u009b\u202e") {
		t.Errorf("an escape got through: %q", rest)
	}
}

func TestCtrlCStillShowsTheDiff(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(commands("echo begun | tee begun.txt; sleep 600"))
	run := user.Start("run", "task")
	run.Await(`│ begun\n`)
	family := run.Descendants()

	// Another run comes and goes meanwhile.
	user.UseModel(commands())
	expect(t, user.Run("run", "task"), 0, "Done.")

	run.PressCtrlC()
	expect(t, run.Wait(), 130, "Stopping", "+begun", "Interrupted")
	expectGone(t, family)
	expectEmpty(t, user.Path("tmp"))
}

func TestRunCleansUpAfterItsReaderLeaves(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(commands("seq 100000 >large"))
	expect(t, rig.Start(t, user.Command("/bin/sh", "-c", `"$0" run task | head -n 1`, rig.Binary())).Wait(), 0, "gpt-6.3-astra")
	expectEmpty(t, user.Path("tmp"))
}

func TestRunCommitsInALinkedWorktreeOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	user.Commit()
	must(t, user.Command("git", "worktree", "add", "-q", "../linked").Run())
	user.Cwd = user.Path("linked")
	user.UseModel(commands("git log --format=%s", "echo x >f; git add f && git -c user.name=A -c user.email=a@spindle.invalid commit -qm Second"))
	expect(t, user.Run("run", "task"), 0, "│ Start", "Read-only", "+x")
	expect(t, user.Run("run", "--writable", ".git", "task"), 0)
	if log, err := user.Command("git", "log", "--format=%s").Output(); string(log) != "Second\nStart\n" {
		t.Errorf("the log is %q (%v)", log, err)
	}
}
