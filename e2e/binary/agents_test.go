package binary_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func expectShown(t *testing.T, model *scripted.Server, texts ...string) {
	t.Helper()
	requests := model.Recorder.Requests()
	for _, text := range texts {
		if !strings.Contains(string(requests[len(requests)-1].Body), text) {
			t.Errorf("the model was not shown %q", text)
		}
	}
}

func TestARunTakesItsUsersProfilesInstructionsAndProject(t *testing.T) {
	t.Parallel()
	user, model := rig.NewUser(t), commands("touch made")
	user.UseModel(model)
	user.Write("home/.config/spindle/config.toml", "[profiles.terse]\ndeveloper_instructions = 'FROM-PROFILE'\n")
	user.Write("home/.config/spindle/AGENTS.md", "\ufeffFROM-HOME\r\n")
	user.Write("work/.codex/config.toml", "timezone = 'Asia/Tokyo'\n")
	user.Commit()
	expect(t, user.Run("run", "--profile", "terse", "--plan", "--trust-project", "-c", "instructions=FROM-FLAG", "task"), 0, "Read-only file system")
	expectShown(t, model, "FROM-PROFILE", "FROM-HOME", "FROM-FLAG", "Asia/Tokyo", "plan mode")
	expectOneLine(t, user.Run("run", "--profile", "nope", "task"), 2, `no profile "nope"`, "terse")
	expectOneLine(t, user.Run("run", "-c", "colour=blue", "task"), 2, "colour is not a setting")
	expectOneLine(t, user.Run("run", "-c", "model_context_window=big", "task"), 2, "-c: model_context_window must be a whole number")
	expectOneLine(t, user.Run("run", "--agent", "a", "task"), 2, "--agent needs --server")
}

func TestAgentsAndTheConfigurationAreKeptAsFiles(t *testing.T) {
	t.Parallel()
	user, model := rig.NewUser(t), commands("echo team $TEAM")
	user.UseModel(model)
	address := user.Dev("--allow-dir", user.Cwd).Address
	run := func(args ...string) rig.Result { return user.Run(append(args, "--server", address)...) }
	file := user.Write("fixer.toml", "description = 'Fixes'\ndeveloper_instructions = 'FIRST'\n[environment.env]\nTEAM = 'blue'\n")
	expect(t, run("agent", "put", "fixer", file), 0, "fixer@1")
	expect(t, run("agent", "put", "fixer", user.Write("copy.toml", run("agent", "get", "fixer").Stdout)), 0, "fixer@1")
	expect(t, run("agent", "put", "fixer", user.Write("fixer.toml", "")), 0, "fixer@2")
	expect(t, run("agent", "list", "fixer"), 0, "fixer@2", "Fixes")
	expectOneLine(t, run("agent", "put", "fixer", user.Write("bad.toml", "\nmoddel = 'x'")), 2, "bad.toml:2: moddel")
	expect(t, run("run", "--bind", "--agent", "fixer@1", "task"), 0, "team blue")
	expectShown(t, model, "FIRST")
	expect(t, run("agent", "delete", "fixer"), 0)
	expectOneLine(t, run("run", "--bind", "--agent", "fixer", "task"), 2, "agent fixer not found")

	file = user.Write("tenant.toml", "[requirements]\nallow_network = false\n")
	expect(t, run("config", "put", "--if-version", "0", file), 0, "version 1")
	expect(t, run("config", "get"), 0, "# version 1", "allow_network = false")
	expectOneLine(t, run("config", "put", "--if-version", "0", user.Write("empty.toml", "")), 3, "at version 1, not 0")
	expectOneLine(t, run("run", "--bind", "--allow-host", "a.invalid", "task"), 2, "the tenant's requirement allow_network = false")
}
