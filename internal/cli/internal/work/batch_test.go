package work

import (
	"os"
	"slices"
	"testing"

	"github.com/spf13/cobra"
)

func TestABatchsWritablePathsAreThoseOfEachTasksWorkspace(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("tasks.jsonl", []byte(`{"id": "a", "prompt": "Commit."}`), 0o600); err != nil {
		t.Fatal(err)
	}
	var f batchFlags
	command := new(cobra.Command)
	f.settings.Register(command)
	if err := command.ParseFlags([]string{"--writable", ".git"}); err != nil {
		t.Fatal(err)
	}
	tasks, err := f.readTasks("tasks.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	if got := tasks[0].Request.GetSettings().GetPermissions().GetWritablePaths(); !slices.Equal(got, []string{".git"}) {
		t.Errorf("the task may write %q", got)
	}
}
