package feed

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Each new stream from an owner starts again with all the text so far, and a slow one skips some.
func TestRelayedDeltasNeverRepeatOrSkipText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reader := &Reader{signal: make(chan struct{}, 1)}
		source := &upstream{}
		relay := &topic{readers: map[*Reader]struct{}{reader: {}}, upstream: source}
		said := ""
		send := func(offset int) {
			delta := &spindlev1.Delta{ItemId: "item", Offset: int64(offset), Text: said[offset:]}
			relay.relayed(source, &clusterv1.TailResponse{After: 1, Busy: true, Events: []*spindlev1.Event{{Kind: &spindlev1.Event_Delta{Delta: delta}}}})
		}
		for _, piece := range rapid.SliceOfN(rapid.StringN(1, 4, -1), 1, 20).Draw(t, "pieces") {
			said += piece
			switch rapid.SampledFrom([]string{"sent", "skipped", "new stream"}).Draw(t, "fate") {
			case "sent":
				send(len(said) - len(piece))
			case "new stream":
				send(0)
			}
		}
		send(0)

		var heard strings.Builder
		for _, next := range reader.backlog {
			for _, event := range next.events {
				if offset := event.GetDelta().GetOffset(); offset != int64(heard.Len()) {
					t.Fatalf("a delta at %d follows %q", offset, heard.String())
				}
				heard.WriteString(event.GetDelta().GetText())
			}
		}
		if heard.String() != said {
			t.Fatalf("heard %q of %q", heard.String(), said)
		}
	})
}
