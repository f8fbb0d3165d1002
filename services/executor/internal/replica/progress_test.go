package replica

import (
	"slices"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/services/executor/internal/checkpoint"
)

func TestStartsAlwaysFitANote(t *testing.T) {
	t.Parallel()
	threads := make([]string, 30)
	for i := range threads {
		threads[i] = uuid.NewString()
	}
	rapid.Check(t, func(t *rapid.T) {
		var s starts
		for _, thread := range rapid.SliceOfN(rapid.SampledFrom(threads), 40, 60).Draw(t, "threads") {
			working := slices.DeleteFunc(slices.Clone(s), func(old start) bool { return old.Finished || old.Thread == thread })
			added := start{Thread: thread, Turn: uuid.NewString(), Workspace: uuid.NewString(), Checkpoint: uuid.NewString()}
			s = s.with(added)
			for _, kept := range append(working[max(len(working)-19, 0):], added) {
				if s.find(kept.Thread, kept.Turn) == nil {
					t.Fatalf("one of the latest 20 turns at work is missing from %v", s)
				}
			}
			last := &s[len(s)-1]
			last.Finished, last.Lost = rapid.IntRange(0, 9).Draw(t, "finished") == 9, true
			if note := s.encode(); len(note) > checkpoint.MaxNoteBytes || !slices.Equal(decodeStarts(note), s) {
				t.Fatalf("the note has %d bytes: %s", len(note), note)
			}
		}
	})
}
