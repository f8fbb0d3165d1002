package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/spindle/spindle/internal/captest"
)

func TestTooManyEntriesHaveNoCheckpoint(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &maxEntries, 100)
	s := newWorld(t).newSpace()
	for i := range 99 {
		s.write(fmt.Sprintf("%d/%d", i%2, i), nil)
	}
	if err := s.tree().Capture(t.Context(), s.id("checkpoint"), nil); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	must(t, os.RemoveAll(s.path("0")))
	s.newSpace().restore(s.save().Ref)
}
