package binary_test

import (
	"os"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// obedient is a model that runs its task as a command.
func obedient() *scripted.Server {
	return &scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.Call("exec_command", commandArguments(r.UserText()))}
		}
		return scripted.Reply{scripted.Text("Done.")}
	}}
}

func TestWorkingOnAServerThatSeesNothingOfThisMachine(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(obedient())
	dev := user.Dev("--allow-private", "127.0.0.1")
	useContexts(t, user, dev)

	user.Write("work/.gitignore", ".env\n")
	user.Write("work/src/notes", "committed\n")
	user.Commit()
	user.Write("work/src/notes", "edited\n")
	user.Write("work/.env", "private")
	user.Cwd = user.Path("work/src")
	first := user.Start("run", "--server", "lab", "--apply", `echo $(ls -A) $(git status --short); echo agent >>src/notes; printf '\0\1' >blob`)
	thread := first.Await(`uploading 2 files(?s:.*)--server lab --thread (\S+)\n`)
	expect(t, first.Wait(), 0, "│ .git .gitignore src M src/notes")
	expectFiles := func(notes, blob string) {
		t.Helper()
		if got := user.Read("work/src/notes") + "|" + user.Read("work/blob"); got != notes+"|"+blob {
			t.Fatalf("the files have %q", got)
		}
	}
	expectFiles("edited\nagent\n", "\x00\x01")

	again := func(args ...string) rig.Result {
		return user.Run(append([]string{"run", "--server", "lab", "--thread", thread}, args...)...)
	}
	expect(t, again(`printf '\2' >>blob`), 0)
	expectFiles("edited\nagent\n", "\x00\x01")
	expect(t, again("--apply", `echo more >>src/notes; printf '\3' >>blob`), 0)
	expectFiles("edited\nagent\nmore\n", "\x00\x01\x02\x03")

	user.Write("work/src/notes", "mine\n")
	if result := again("--apply", "echo late >>src/notes; rm blob"); result.Code != 1 || !strings.Contains(result.Stderr, "spindle thread patch "+thread) {
		t.Errorf("want a conflict, got %v", result)
	}
	expectFiles("mine\n", "\x00\x01\x02\x03")
	if result := again("--apply", "--max-steps", "1", "touch failed"); result.Code != 1 || !strings.Contains(result.Stderr, "not applied: ") {
		t.Errorf("want a failed turn's changes left on the server, got %v", result)
	}
	host, _ := serveGit(t, user.Dir)
	if cloned := user.Run("run", "--server", "lab", "--git", host+"/work/.git", "cat src/notes"); !strings.Contains(cloned.Stderr, "cloning "+host) || !strings.Contains(cloned.Stdout, "│ committed") {
		t.Errorf("want a clone, got %v", cloned)
	}
	expectOneLine(t, again("--history", "3", "task"), 2, "--history cannot be used with --thread")
	expectOneLine(t, user.Run("run", "--apply", "task"), 2, "--apply needs --server")

	user.Cwd = user.Path("home")
	user.Commit()
	expectOneLine(t, user.Run("run", "--server", "lab", "task"), 2, "your home folder")
}

// useContexts leaves the user with the context "lab", and the wrong key in the environment.
func useContexts(t *testing.T, user *rig.User, dev *rig.Dev) {
	t.Helper()
	add := func(name, key string) rig.Result {
		command := user.Command(rig.Binary(), "context", "add", name, dev.Address)
		command.Stdin = strings.NewReader(key)
		return rig.Start(t, command).Wait()
	}
	user.Env["SPINDLE_TOKEN"] = "another-server's"
	expectOneLine(t, add("typo", "wrong"), 3, "refuses the key of the context typo")
	expectOneLine(t, add("none", ""), 2, "there is no key")
	expect(t, add("lab", "\ufeff"+dev.Key+"\r\n"), 0, "operator")
	expect(t, user.Run("context", "add", "filed", dev.Address, "--key-file", user.Write("key", dev.Key)), 0, "operator")
	if listed := user.Run("context", "list"); !strings.Contains(listed.Stdout, "*        lab ") || strings.Contains(listed.Stdout, "typo") || strings.Contains(listed.Stdout, dev.Key) {
		t.Errorf("the list is %v", listed)
	}
	if info, err := os.Stat(user.Path("home/.config/spindle/contexts.toml")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v (%v)", info, err)
	}
	expect(t, user.Run("whoami"), 0, "operator")
	expect(t, user.Run("context", "use", "filed"), 0)
	user.Write("key", "renewed-badly")
	expectOneLine(t, user.Run("whoami"), 3, "refuses the key in "+user.Path("key"))
	expect(t, user.Run("context", "delete", "filed"), 0)
	expectOneLine(t, user.Run("whoami", "--server", "filed"), 2, "no context is named filed")
}
