package server

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// A piece is one byte of a text, or with no byte an item's announcement.
type piece struct {
	index int32
	text  string
	at    time.Time
}

func piecesOf(response *samplerv1.SampleResponse) (pieces []piece) {
	for _, event := range response.GetEvents() {
		if event.GetDelta() == nil {
			pieces = append(pieces, piece{index: event.GetItemAdded().GetIndex(), at: time.Now()})
		}
		for _, r := range event.GetDelta().GetText() {
			pieces = append(pieces, piece{event.GetDelta().GetIndex(), string(r), time.Now()})
		}
	}
	return pieces
}

// drawResponse is mostly a piece of the first item.
func drawResponse(t *rapid.T, text string) *samplerv1.SampleResponse {
	var out wire.Batch
	for _, index := range rapid.SliceOfN(rapid.SampledFrom([]int32{0, 0, 0, 0, 1, -1}), 0, 2).Draw(t, "events") {
		if index < 0 {
			out.Added(0, nil)
		} else {
			out.Delta(index, spindlev1.DeltaKind_DELTA_KIND_MESSAGE, text)
		}
	}
	return out.Take()
}

func TestOnlyATextsLaterPiecesWaitAndNotForLong(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			var given, got []piece
			p := &pacer{beat: newBeat(), send: func(response *samplerv1.SampleResponse) error {
				got = append(got, piecesOf(response)...)
				return nil
			}}
			for i := range rapid.IntRange(1, 30).Draw(t, "reads") {
				response := drawResponse(t, fmt.Sprint(i))
				given = append(given, piecesOf(response)...)
				if err := p.pass(response); err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Duration(rapid.IntRange(0, 70).Draw(t, "gap")) * time.Millisecond)
			}
			time.Sleep(usualInterval)
			synctest.Wait()
			if len(got) != len(given) {
				t.Fatalf("%d pieces arrived, of %d", len(got), len(given))
			}
			for i, want := range given {
				allowed := time.Duration(0)
				if i > 0 && want.text != "" && given[i-1].text != "" && given[i-1].index == want.index {
					allowed = usualInterval
				}
				if got[i].index != want.index || got[i].text != want.text || got[i].at.Sub(want.at) > allowed {
					t.Fatalf("piece %d is %v, and was given as %v", i, got[i], want)
				}
			}
		})
	})
}

func TestATextAtAModelsPaceTakesFewMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages []string
		p := &pacer{beat: newBeat(), send: func(response *samplerv1.SampleResponse) error {
			messages = append(messages, response.GetEvents()[0].GetDelta().GetText())
			return nil
		}}
		for _, token := range "abcdefghij" {
			var out wire.Batch
			out.Delta(0, spindlev1.DeltaKind_DELTA_KIND_MESSAGE, string(token))
			if err := p.pass(out.Take()); err != nil {
				t.Fatal(err)
			}
			time.Sleep(12 * time.Millisecond)
		}
		p.release()
		if got := strings.Join(messages, " "); got != "a bcde fghi j" {
			t.Errorf("the messages are %q", got)
		}
	})
}

func TestManyStreamsShareTicksAndSendLessOften(t *testing.T) {
	const ms = time.Millisecond
	b := newBeat()
	b.usualStreams = 2
	for _, want := range []time.Duration{50 * ms, 50 * ms, 70 * ms, 100 * ms, 120 * ms, 150 * ms, 170 * ms, 200 * ms, 220 * ms, 250 * ms, 250 * ms} {
		defer b.join()()
		if got := b.after(b.origin.Add(3 * ms)).Sub(b.origin); got != want {
			t.Errorf("with %d streams the next message is due after %v, want %v", b.streams.Load(), got, want)
		}
	}
}
