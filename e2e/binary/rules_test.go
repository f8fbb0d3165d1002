package binary_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

const teamRules = "prefix_rule(pattern = ['git', 'push'], decision = 'forbidden', justification = 'CI pushes')\r\n"

func TestARunObeysItsUsersRulesAndPermissionProfile(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Write("docs/page", "FROM-DOCS")
	user.Write("home/.config/spindle/rules/team.rules", "\ufeff"+teamRules)
	user.Write("home/.config/spindle/config.toml", `
[shell_environment_policy]
set = { TEAM = "blue" }
[permissions.base]
extends = ":workspace"
filesystem = { "`+user.Path("docs")+`" = "read" }
[permissions.careful]
extends = "base"
filesystem.":workspace_roots" = { "**/.env" = "deny", ci = "read", out = "write" }`)
	user.Write("work/ci/job", "")
	user.Commit()
	user.Write("work/.env", "HUSH")
	user.UseModel(commands("git push", "cat .env", "touch ci/new", "cat ../docs/page; echo team=$TEAM"))
	ran := user.Run("run", "--permissions", "careful", "task")
	expect(t, ran, 0, "CI pushes", ".env: Permission denied", "Read-only file system", "FROM-DOCS", "team=blue")
	if strings.Contains(ran.Stdout, "HUSH") {
		t.Error("the denied file was read")
	}
	expectOneLine(t, user.Run("run", "--permissions", "carful", "task"), 2, `no permission profile "carful"`, "careful")
	expectOneLine(t, user.Run("run", "--deny", "[a", "task"), 2, "not a valid pattern")
	user.Write("home/.config/spindle/rules/broken.rules", "\nprefix_rule(pattern = ['a']")
	expectOneLine(t, user.Run("run", "task"), 3, "broken.rules:2")
}

func TestRulesHoldWithNoConfigFileAndNoFlagIsOfferedAgainstThem(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Write("home/.config/spindle/rules/team.rules", `prefix_rule(["touch"], decision = "prompt")`)
	user.UseModel(commands("touch f"))
	ran := user.Run("run", "task")
	expect(t, rig.Result{Code: ran.Code, Stdout: ran.Stderr}, 0, "running `touch f`, since nobody can be asked: to answer it, run at a terminal")
}

func TestRulesAreTriedAndKeptFromTheCommandLine(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(commands("git push"))
	file := user.Write("team.rules", teamRules)
	expect(t, user.Run("rules", "check", "cd app && git push", file), 0, "forbidden", "team.rules:1")
	expect(t, user.Run("rules", "check", "git pull", file), 0, "undecided")

	address := user.Dev("--allow-dir", user.Cwd).Address
	run := func(args ...string) rig.Result { return user.Run(append(args, "--server", address)...) }
	expect(t, run("rules", "put", file), 0, "version")
	expectOneLine(t, run("rules", "put", user.Write("bad.rules", "prefix_rule([])")), 2, "bad.rules:1")
	expect(t, run("config", "put", user.Write("copy.toml", run("config", "get").Stdout)), 0, "version")
	expect(t, run("rules", "list"), 0, "forbidden", "git push", "team.rules:1", "CI pushes")
	expect(t, run("run", "task"), 0, "CI pushes")
}
