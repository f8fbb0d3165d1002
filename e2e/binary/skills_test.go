package binary_test

import (
	"path/filepath"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func TestSkillsOfTheUserAndOfATenant(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.Call("exec_command", map[string]any{"cmd": "echo found $(cat /skills/*/word)"})}
		}
		return scripted.Reply{scripted.Text("done")}
	}})
	write := func(dir, word string) string {
		user.Write(dir+"/SKILL.md", "---\ndescription: Says "+word+".\n---\n")
		return filepath.Dir(user.Write(dir+"/word", word+"\n"))
	}
	write("home/.agents/skills/a", "mine")
	shared, theirs := write("shared/b", "shared"), write("c", "stored")
	expect(t, user.Run("run", "--skills-dir", filepath.Dir(shared), "look"), 0, "found mine shared")
	expectOneLine(t, user.Run("run", "--skills-dir", "missing", "look"), 2, "not a folder")

	dev := user.Dev("--allow-dir", user.Cwd)
	user.Env["SPINDLE_TOKEN"] = user.Key()
	skill := func(args ...string) rig.Result {
		return user.Run(append([]string{"skill", "--server", dev.Address}, args...)...)
	}
	expectOneLine(t, skill("put", theirs, user.Dir), 2, "has no SKILL.md")
	expect(t, skill("put", theirs), 0, "stored c")
	expect(t, skill("list"), 0, "c      Says stored.")
	expect(t, user.Run("run", "--bind", "--server", dev.Address, "look"), 0, "found mine stored")
	expect(t, skill("delete", "c"), 0)
	expectOneLine(t, skill("delete", "c"), 2, "skill c not found")
}
