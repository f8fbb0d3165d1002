package process

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestBufferKeepsBothEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Buffer{half: rapid.IntRange(1, 16).Draw(t, "half")}
		for range 2 {
			var all []byte
			for _, piece := range rapid.SliceOfN(rapid.SliceOfN(rapid.ByteRange('\n', 'z'), 0, 70), 0, 8).Draw(t, "pieces") {
				if later := (&Buffer{half: b.half}); rapid.Bool().Draw(t, "through another buffer") {
					later.Add(piece)
					b.Append(later)
				} else {
					b.Add(piece)
				}
				all = append(all, piece...)
			}
			limit := rapid.IntRange(0, 40).Draw(t, "limit")
			got := b.take(int64(limit))

			if limit == 0 || limit > 2*b.half {
				limit = 2 * b.half
			}
			want := Output{Head: all, Lines: int64(bytes.Count(all, []byte("\n")))}
			if len(all) > limit {
				want.Head, want.Tail, want.Omitted = all[:(limit+1)/2], all[len(all)-limit/2:], int64(len(all)-limit)
			}
			if !bytes.Equal(got.Head, want.Head) || !bytes.Equal(got.Tail, want.Tail) || got.Omitted != want.Omitted || got.Lines != want.Lines {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}
