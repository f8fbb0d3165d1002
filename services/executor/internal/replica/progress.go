package replica

import (
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/checkpoint"
)

// keptFinished is how many finished turns can still be asked for their diffs after a move.
const keptFinished = 2

// progress outlasts a restart, but is not synced. Without it, the files count as changed.
type progress struct {
	// Unless Dirty is set, the files equal Last.
	Last  checkpoint.Ref
	Dirty bool
	// Due are the checkpoints that have been promised and not yet captured.
	Due    []string
	Starts starts
}

func readProgress(path string) (saved progress) {
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &saved) != nil {
		return progress{Dirty: true}
	}
	return saved
}

// save needs mu. If it fails, a restart finds no progress rather than an old one.
func (r *replica) save() {
	path := r.place.progressPath()
	err := r.place.keeper.Data.WriteRecord(path, r.progress, false)
	if r.unsaved = false; err != nil {
		r.place.keeper.Logger.Warn("a workspace's progress is only in memory", "workspace", r.place.id, "error", errors.Join(err, os.RemoveAll(path)))
	}
}

// A start names the checkpoint that has the files as a thread's latest turn found them. Its keys are short for the sake of notes.
type start struct {
	Thread     string `json:"t"`
	Turn       string `json:"u"`
	Workspace  string `json:"w,omitempty"`
	Checkpoint string `json:"c,omitempty"`
	Finished   bool   `json:"f,omitempty"`
	// Unknown means that there is no such checkpoint, and Lost that the turn has moved here without it.
	Unknown bool `json:"x,omitempty"`
	Lost    bool `json:"l,omitempty"`
}

// starts are in the order in which their turns began. Every checkpoint has them as its note.
type starts []start

func (s starts) encode() []byte {
	note, _ := json.Marshal(s) // Strings and flags cannot fail.
	return note
}

func decodeStarts(note []byte) (s starts) {
	if json.Unmarshal(note, &s) != nil {
		return nil
	}
	return s
}

func (s starts) find(thread, turn string) *start {
	if i := slices.IndexFunc(s, func(other start) bool { return other.Thread == thread && other.Turn == turn }); i >= 0 {
		return &s[i]
	}
	return nil
}

// with adds a start in place of its thread's last. Those that have finished make room first.
func (s starts) with(added start) starts {
	s = append(slices.DeleteFunc(s, func(old start) bool { return old.Thread == added.Thread }), added)
	isFinished := func(old start) bool { return old.Finished }
	// Each start may yet gain two flags.
	const growth = len(`,"f":true,"l":true`)
	for {
		finished := len(s) - len(slices.DeleteFunc(slices.Clone(s), isFinished))
		if finished <= keptFinished && len(s.encode())+len(s)*growth <= checkpoint.MaxNoteBytes {
			return s
		}
		oldest := max(slices.IndexFunc(s, isFinished), 0)
		s = slices.Delete(s, oldest, oldest+1)
	}
}

func (r *replica) BeginTurn(thread, turn string) {
	r.mu.Lock()
	begun := r.progress.Starts.find(thread, turn) != nil
	r.mu.Unlock()
	if begun {
		return
	}
	_, _ = r.await(func() (checkpoint.Ref, error) { // A failure matters only after a move, and shows then.
		ref, err := r.catchUp()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.progress.Starts = r.progress.Starts.with(start{Thread: thread, Turn: turn, Workspace: ref.Workspace, Checkpoint: ref.ID, Unknown: err != nil})
		r.unsaved = true
		return ref, err
	})
}

func (r *replica) EndTurn(thread, turn string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.progress.Starts.find(thread, turn)
	if s != nil {
		s.Finished = true
	}
	return s == nil || !s.Lost
}
