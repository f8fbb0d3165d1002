package binary_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestDevSharesItsFolder(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	delete(user.Env, "HOME")
	user.Write("work/config.toml", "colour = 'blue'\n")
	user.Write("work/token", "mine")
	user.Commit()
	user.UseModel(commands("echo sees $(ls -A spindle.data token); sleep 600 &"))
	args := []string{"dev", "--listen", "127.0.0.1:0", "--data-dir", ".", "--config", "config.toml", "--allow-dir", "."}
	dev := user.Start(args...)
	address, keyFile := dev.Await(`ready at (\S+)\n`), dev.Await(`SPINDLE_TOKEN=\$\(cat (\S+)\)`)
	dev.Await(`warning: .*colour`)
	if info, err := os.Stat(keyFile); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the key's file is %v (%v)", info, err)
	}
	if second := user.Run(args...); second.Code != 3 || !strings.Contains(second.Stderr, "another spindle dev is using") {
		t.Errorf("want a second dev refused, got %v", second)
	}

	user.Env["SPINDLE_TOKEN"] = "wrong"
	expectOneLine(t, user.Run("run", "--bind", "--server", address, "task"), 3, "refuses the key")
	key := strings.TrimSpace(user.Read("work/spindle.data/token"))
	user.Env["SPINDLE_TOKEN"] = key
	expect(t, user.Run("run", "--bind", "--server", address, "task"), 0, "│ sees token spindle.data:\n", "no changes")
	user.Cwd = user.Mkdir("elsewhere")
	expectOneLine(t, user.Run("run", "--bind", "--server", address, "task"), 3, "--allow-dir")

	family := dev.Descendants()
	dev.Signal(syscall.SIGTERM)
	expect(t, dev.Wait(), 0)
	expectGone(t, family)
	user.Cwd = user.Path("work")
	if status, err := user.Command("git", "status", "--porcelain").CombinedOutput(); err != nil || len(status) > 0 {
		t.Errorf("the folder's own files changed: %s (%v)", status, err)
	}

	delete(user.Env, "SPINDLE_TOKEN")
	delete(user.Env, "OPENAI_API_KEY")
	dev = user.Start(args...)
	dev.Await(`warning: OPENAI_API_KEY is not set`)
	listed, err := user.Connect(dev.Await(`ready at (\S+)\n`), key).Threads.ListThreads(t.Context(), new(spindlev1.ListThreadsRequest))
	if err != nil || len(listed.GetThreads()) != 1 {
		t.Errorf("after a restart, the same key lists %v (%v)", listed, err)
	}
	dev.PressCtrlC()
	expect(t, dev.Wait(), 0)
}

func TestDevGoesOnAfterKill(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Commit()
	user.UseModel(commands("echo once | tee -a count; sleep 600"))
	dev := user.Dev("--allow-dir", user.Cwd)
	run := user.Start("run", "--bind", "--server", dev.Address, "task")
	run.Await(`│ once\n`)
	family := dev.Descendants()
	dev.Signal(syscall.SIGKILL)

	user.Dev("--allow-dir", user.Cwd, "--listen", dev.Address)
	expectGone(t, family)
	expect(t, run.Wait(), 0, "│ once", "resumed", "Done.", "Completed")
	if count := user.Read("work/count"); count != "once\n" {
		t.Errorf("the command wrote %q", count)
	}
}

func TestThreadContinuesOnAServer(t *testing.T) {
	t.Parallel()
	user, model := rig.NewUser(t), commands(`echo "$COLOUR" $(cat ../nearby/note); touch file`)
	user.UseModel(model)
	user.Write("nearby/note", "mounted")
	dev := user.Dev("--allow-dir", user.Cwd, "--allow-dir", user.Path("nearby"))
	first := user.Start("run", "--bind", "--server", dev.Address, "--env", "COLOUR=blue", "--mount", "../nearby", "--sandbox", "read-only", "first task")
	thread := first.Await(`--thread (\S+)\n`)
	expect(t, first.Wait(), 0, "│ blue mounted", "Read-only")

	second := user.Run("run", "--server", dev.Address, "--thread", thread, "--allow-host", "registries", "second task")
	expect(t, second, 0, "read-only", "│ blue mounted", "Read-only")
	requests := model.Recorder.Requests()
	if last := requests[len(requests)-1]; last.UserText() != "second task" || !strings.Contains(string(last.Body), "first task") || strings.Count(second.Stdout, "Done.") != 1 {
		t.Errorf("want only the new turn shown, and both sent: %v", second)
	}
	expectOneLine(t, user.Run("run", "--server", dev.Address, "--thread", "00000000-0000-4000-8000-000000000000", "task"), 2, "thread")
}

func TestSecondCtrlCQuits(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: scripted.Sequence(scripted.Reply{scripted.Delta("Waiting"), scripted.Silence()})})
	dev := user.Dev("--allow-dir", user.Cwd)
	run := user.Start("run", "--bind", "--server", dev.Address, "task")
	run.Await("Waiting")
	dev.Signal(syscall.SIGSTOP)
	defer dev.Signal(syscall.SIGCONT)
	// Two signals of one kind may be merged.
	run.Signal(syscall.SIGTERM)
	run.PressCtrlC()
	if result := run.Wait(); result.Code != 130 || strings.Contains(result.Stdout, "Interrupted after") {
		t.Errorf("want an exit without the turn's end, got %v", result)
	}
}

func TestDevStopsWithItsPostgres(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	dev := user.Dev()
	var postmaster int
	_, err := fmt.Sscan(user.Read("data/spindle.data/postgres/data/postmaster.pid"), &postmaster)
	must(t, err)
	must(t, syscall.Kill(postmaster, syscall.SIGQUIT))
	if result := dev.Wait(); result.Code != 3 || !strings.Contains(result.Stderr, "spindle: Postgres stopped") {
		t.Errorf("want the reason, got %v", result)
	}
}
