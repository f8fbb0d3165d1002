package binary_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

func TestLimitsAndBudgetsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(commands("echo kept > made", "true"))
	user.Commit()
	address := user.Dev("--allow-dir", user.Cwd).Address
	run := func(args ...string) rig.Result { return user.Run(append(args, "--server", address)...) }
	stops := func(reason string, args ...string) {
		t.Helper()
		if result := run(args...); result.Code != 1 || !strings.Contains(result.Stderr, reason) {
			t.Errorf("want %q, got %v", reason, result)
		}
	}

	_, turn := parseEvents(t, run("run", "--json", "--max-steps", "1", "-c", "limits.thread_tokens=900000", "task"))
	if len(turn.GetDiffs()) != 1 {
		t.Errorf("the turn is %v", turn)
	}
	stops("the turn's budget has 100 of 100 tokens left", "run", "--thread", turn.GetThreadId(), "--max-tokens", "100", "more")
	expect(t, run("usage", "--thread", turn.GetThreadId()), 0, "900,000")
	expectOneLine(t, run("run", "--max-time", "-1s", "task"), 2, "cannot be negative")

	user.Write("work/tasks.jsonl", `{"id": "a", "prompt": "task"}`)
	expect(t, run("batch", "tasks.jsonl", "--out", "own", "--max-tokens", "100"), 4, "1 limited")

	expect(t, run("tenant", "set", "default", "budget.tokens=1000", "quotas.running_turns=7"), 0)
	stops("the tenant's budget has 0 of 1000 tokens left", "run", "task")
	expect(t, run("batch", "tasks.jsonl", "--out", "tenants", "--max-tokens", "900000"), 1, "the tenant's budget")
	expect(t, run("usage"), 0, "1,000", "running turns", "10,000")
}
