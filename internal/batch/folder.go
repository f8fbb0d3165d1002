package batch

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/internal/text"
)

// The names within a folder.
const (
	ResultsName = "results.jsonl"
	patchesName = "patches"
	idName      = "batch-id"
)

// A Folder has a batch's results, and is locked while it is open. Only WritePatch is safe for concurrent use.
type Folder struct {
	Path string
	// id makes the keys of its threads its own.
	id      string
	results map[string]Result
	lock    *os.File
	// journal takes each new result at the end of the results' file. Of two for one task, the later counts.
	journal *os.File
}

// OpenFolder makes the folder if need be, and reads the results of earlier runs.
func OpenFolder(path string) (_ *Folder, err error) {
	f := &Folder{Path: path, results: map[string]Result{}}
	if err := os.MkdirAll(f.join(patchesName), 0o755); err != nil {
		return nil, err
	}
	if f.lock, err = os.Open(path); err != nil {
		return nil, err
	}
	if err := f.load(); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	return f, nil
}

func (f *Folder) join(name string) string { return filepath.Join(f.Path, name) }

func (f *Folder) load() (err error) {
	if err := unix.Flock(int(f.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another batch is writing to %s: wait for it, or choose another folder (%w)", f.Path, err)
	}
	if err := f.readResults(); err != nil {
		return err
	}
	id, err := os.ReadFile(f.join(idName))
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text() + "\n")
		err = renameio.WriteFile(f.join(idName), id, 0o644)
	}
	if f.id = strings.TrimSpace(string(id)); err != nil {
		return err
	}
	if err := f.tidy(); err != nil {
		return err
	}
	f.journal, err = os.OpenFile(f.join(ResultsName), os.O_WRONLY|os.O_APPEND, 0)
	return err
}

// readResults passes over a last line that a crash has cut short. The server still has its turn.
func (f *Folder) readResults() error {
	data, err := os.ReadFile(f.join(ResultsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	content, _ := text.FromFile(data)
	for number, line := range filledLines(content) {
		var result Result
		broken := json.Unmarshal([]byte(line), &result) != nil
		if broken && strings.HasPrefix(line, "{") && !strings.HasSuffix(line, "\n") {
			continue
		} else if broken || result.Digest == "" || !slices.Contains(Outcomes, result.Outcome) {
			return fmt.Errorf("%s:%d is not a result of a batch: remove that line, or choose another folder", f.join(ResultsName), number)
		}
		f.results[result.ID] = result
	}
	return err
}

// Check refuses tasks that are not the ones whose results the folder has under the same ids.
func (f *Folder) Check(tasks []Task) error {
	for _, task := range tasks {
		if earlier, has := f.results[task.ID]; has && earlier.Digest != task.Digest && earlier.Outcome != Error {
			return fmt.Errorf("the task %s, or a flag, has changed since its result was written: choose another folder, or remove its line from %s", task.ID, f.join(ResultsName))
		}
	}
	return nil
}

// Result returns what is known of a task. One that has not ended has no outcome.
func (f *Folder) Result(task Task) Result {
	if result := f.results[task.ID]; result.Digest == task.Digest {
		return result
	}
	return Result{ID: task.ID, Digest: task.Digest}
}

// Add returns once a result is durable.
func (f *Folder) Add(result Result) error {
	f.results[result.ID] = result
	return cmp.Or(json.NewEncoder(f.journal).Encode(result), f.journal.Sync())
}

// WritePatch returns the path of a task's patch within the folder, or nothing for one that is empty.
func (f *Folder) WritePatch(taskID string, patch []byte) (name string, _ error) {
	name = filepath.Join(patchesName, taskID+".patch")
	if len(patch) == 0 {
		return "", os.RemoveAll(f.join(name))
	}
	return name, renameio.WriteFile(f.join(name), patch, 0o644)
}

// tidy leaves one whole line for each task, in the order of their ids.
func (f *Folder) tidy() error {
	var lines bytes.Buffer
	for _, id := range slices.Sorted(maps.Keys(f.results)) {
		if err := json.NewEncoder(&lines).Encode(f.results[id]); err != nil {
			return err
		}
	}
	return renameio.WriteFile(f.join(ResultsName), lines.Bytes(), 0o644)
}

// Close puts the results in order, and unlocks the folder.
func (f *Folder) Close() error { return errors.Join(f.journal.Close(), f.tidy(), f.lock.Close()) }
