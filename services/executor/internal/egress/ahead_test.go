package egress

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"testing"

	"golang.org/x/sync/semaphore"
	"pgregory.net/rapid"
)

func TestReadingAheadChangesNothingAndHoldsNothingBack(t *testing.T) {
	t.Parallel()
	data, broken := make([]byte, 3*ringBytes), errors.New("broken")
	must(rand.Read(data))
	rapid.Check(t, func(t *rapid.T) {
		from, to := io.Pipe()
		rings := semaphore.NewWeighted(1)
		body := &aheadBody{ReadCloser: from, rings: rings}
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 1000, ringBytes - 1, 2*ringBytes + 7}), 1, 4).Draw(t, "pieces") {
			go to.Write(data[:size]) //nolint:errcheck // The read would fail.
			got := make([]byte, size)
			if _, err := io.ReadFull(body, got); err != nil || !bytes.Equal(got, data[:size]) {
				t.Fatalf("a piece of %d bytes has changed: %v", size, err)
			}
		}
		if rapid.Bool().Draw(t, "breaks") {
			to.CloseWithError(broken)
			if _, err := io.ReadAll(body); !errors.Is(err, broken) {
				t.Fatalf("got %v", err)
			}
		}
		if body.Close(); !rings.TryAcquire(1) {
			t.Fatal("it keeps its ring")
		}
	})
}
