package batch_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/batch"
	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const first = `{"id": "a", "prompt": "Fix é."}` + "\n"

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(content string, shared *spindlev1.CreateThreadRequest) ([]batch.Task, error) {
	tasks, _, err := batch.ReadTasks("tasks.jsonl", strings.NewReader(content), shared)
	return tasks, err
}

func TestATaskIsLaidOverTheFlagsHoweverItsFileWasSaved(t *testing.T) {
	const file = `{"id": "a", "prompt": "Fix é.", "image": "r.invalid/i:1", "environment": {"from_image": {"folder": "/src"}},` +
		` "limits": {"max_steps": 5}, "checks": [{"command": "own", "hidden": true}], "settings": {"model": "own"}, "labels": {"set": "x"}}` + "\n\n"
	shared := &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{
		Model: "shared", Limits: &spindlev1.Limits{MaxSteps: 9, TurnUsd: 2}, Checks: []*spindlev1.Check{{Command: "shared"}},
	}}
	want := &spindlev1.CreateThreadRequest{
		Name: "a", Input: &spindlev1.Input{Text: "Fix é."}, Labels: map[string]string{"set": "x"},
		Settings: &spindlev1.Settings{
			Model: "own", Limits: &spindlev1.Limits{MaxSteps: 5, TurnUsd: 2}, Checks: []*spindlev1.Check{{Command: "shared"}, {Command: "own", Hidden: true}},
		},
		Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: &spindlev1.EnvironmentSpec{
			Image: &spindlev1.Image{Reference: "r.invalid/i:1"}, Source: &spindlev1.EnvironmentSpec_FromImage{FromImage: &spindlev1.ImageSource{Folder: "/src"}},
		}}}},
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	must(t, err)
	digests := map[string]bool{}
	for _, content := range []string{file, "\uFEFF" + file, strings.ReplaceAll(file, "\n", "\r\n"), strings.TrimSpace(file), wide} {
		tasks, err := read(content, shared)
		must(t, err)
		if diff := cmp.Diff(want, tasks[0].Request, protocmp.Transform()); diff != "" || len(tasks) != 1 {
			t.Errorf("%.20q gives %d tasks:\n%s", content, len(tasks), diff)
		}
		digests[tasks[0].Digest] = true
	}
	if len(digests) != 1 {
		t.Errorf("the digests are %v", digests)
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	for line, want := range map[string]string{
		`{"id": "A", "prompt": "p"}`:                               `line 1 has the id "A" too`,
		`{"id": "../b", "prompt": "p"}`:                            "id is not valid",
		`{"id": "b"}`:                                              "prompt is not valid",
		`{"id": "b", "promt": "p"}`:                                `unknown field "promt"`,
		`{"id": "b", "prompt": "cut`:                               "one JSON object",
		`[{"id": "b", "prompt": "p"}]`:                             "one JSON object",
		`{"id": "b", "prompt": "p", "checks": [{"name": "only"}]}`: "checks[0].command is not valid",
		`{"id": "b", "prompt": "p", "image": "no image"}`:          "environment.image.reference is not valid",
	} {
		if _, err := read(first+"\n"+line, nil); err == nil || !strings.HasPrefix(err.Error(), "tasks.jsonl:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", line, err, want)
		}
	}
	if _, err := read("\n", nil); err == nil {
		t.Error("a file with no tasks is taken")
	}
}

type endless struct{}

func (endless) Read(into []byte) (int, error) { return len(into), nil }

func TestAFileOfTasksIsBounded(t *testing.T) {
	captest.Cap(t)
	for want, file := range map[string]io.Reader{"128 MiB": endless{}, "10000 tasks": strings.NewReader(strings.Repeat("x\n", 10_001))} {
		if _, _, err := batch.ReadTasks("tasks.jsonl", file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestAFolderKeepsEveryWholeResultWhereverACrashCutsIt(t *testing.T) {
	dir := t.TempDir()
	tasks, err := read(first+`{"id": "b", "prompt": "p"}`, nil)
	must(t, err)
	folder, err := batch.OpenFolder(dir)
	must(t, err)
	if _, err := batch.OpenFolder(dir); err == nil || !strings.Contains(err.Error(), "another batch") {
		t.Errorf("a second opening: %v", err)
	}
	added := []batch.Result{
		{ID: "b", Digest: tasks[1].Digest, Outcome: batch.Error},
		{ID: "a", Digest: tasks[0].Digest, Outcome: batch.Failed, Answer: "é\n"},
		{ID: "b", Digest: tasks[1].Digest, Outcome: batch.Passed, Attempts: 2},
	}
	for _, result := range added {
		must(t, folder.Add(result))
	}
	path := filepath.Join(dir, batch.ResultsName)
	journal, err := os.ReadFile(path)
	must(t, err)
	must(t, folder.Close())

	rapid.Check(t, func(t *rapid.T) {
		cut := string(journal[:rapid.IntRange(0, len(journal)).Draw(t, "length")])
		must(t, os.WriteFile(path, []byte(cut), 0o644))
		folder, err := batch.OpenFolder(dir)
		must(t, err)
		defer folder.Close()
		want := map[string]batch.Outcome{}
		for _, result := range added[:strings.Count(cut, "}")] {
			want[result.ID] = result.Outcome
		}
		for _, task := range tasks {
			if got := folder.Result(task).Outcome; got != want[task.ID] {
				t.Fatalf("%s is %q after %q", task.ID, got, cut)
			}
		}
	})
}

func TestAnotherProgramsResultsAreLeftAlone(t *testing.T) {
	for _, foreign := range []string{`{"score": 1}`, "notes", "{\n}\n"} {
		path := filepath.Join(t.TempDir(), batch.ResultsName)
		must(t, os.WriteFile(path, []byte(foreign), 0o644))
		_, err := batch.OpenFolder(filepath.Dir(path))
		if kept, _ := os.ReadFile(path); !strings.Contains(fmt.Sprint(err), "results.jsonl:1 is not a result") || string(kept) != foreign {
			t.Errorf("%q became %q: %v", foreign, kept, err)
		}
	}
}
