package binary_test

import (
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

func TestExplainSaysWhyARuleWasIgnored(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Write("work/AGENTS.md", "Never use tabs.")
	user.Write("work/AGENTS.override.md", "Write \x1b[2Jtests first.")
	user.Commit()
	model := commands("true")
	user.UseModel(model)
	user.Key()
	address := user.Start("dev", "--listen", "127.0.0.1:0", "--allow-dir", ".").Await(`ready at (\S+)\n`)
	_, turn := parseEvents(t, user.Run("run", "--bind", "--server", address, "--json", "--sandbox", "read-only", "task"))
	explain := func(args ...string) rig.Result {
		return user.Run(append([]string{"explain", "--server", address, turn.GetThreadId()}, args...)...)
	}

	expect(t, explain("--find", "never use TABS"), 0, "Step 2", "permissions.sandbox_mode", "thread", "<INSTRUCTIONS>", "extends the one before",
		"was not shown", "skipped", "/AGENTS.md", "AGENTS.override.md")
	expect(t, explain("--find", "tests first", "--step", "1"), 0, "Step 1", "was shown", "INSTRUCTIONS")
	if shown, sent := explain("--step", "1", "--request").Stdout, string(model.Recorder.Requests()[0].Body); shown != sent {
		t.Errorf("the request is shown as\n%s\nand was\n%s", shown, sent)
	}
	expectOneLine(t, explain("--step", "3"), 2, "has had 2 steps")
	expect(t, user.Run("run", "--bind", "--server", address, "--explain", "task"), 0, "Done.", "Instruction files", "skipped")
}
