package sse_test

import (
	"errors"
	"flag"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/services/sampler/internal/sse"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line overrides it.
	m.Run()
}

// pieces gives at most size bytes at a time, and counts reads that would have blocked.
type pieces struct {
	rest          string
	size, starved int
}

func (p *pieces) Read(buffer []byte) (int, error) {
	if p.rest == "" {
		p.starved++
		return 0, io.EOF
	}
	n := copy(buffer[:min(len(buffer), p.size)], p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

func TestEventsSurviveAnyLineEndingAndAnySplit(t *testing.T) {
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.StringMatching(`[^\r\n]{1,9}`).Draw(t, "text") + strings.Repeat("x", rapid.IntRange(0, 1100).Draw(t, "padding"))
	})
	rapid.Check(t, func(t *rapid.T) {
		end := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "end")
		events := rapid.SliceOfN(rapid.SliceOfN(line, 1, 3), 0, 5).Draw(t, "events")
		source := &pieces{size: rapid.IntRange(1, 5000).Draw(t, "size")}
		for _, lines := range events {
			source.rest += ": ping" + end + end + "event: e" + end + "data: " + strings.Join(lines, end+"data: ") + end + end
		}
		reader := sse.NewReader(source)
		defer reader.Release()
		for _, lines := range events {
			event, err := reader.Next()
			if err != nil || string(event.Name) != "e" || string(event.Data) != strings.Join(lines, "\n") || source.starved > 0 {
				t.Fatalf("got %q, %v after %d needless reads", event, err, source.starved)
			}
		}
		if _, err := reader.Next(); !errors.Is(err, io.EOF) || len(reader.Stray()) > 0 {
			t.Fatalf("got %v and stray %q at the end", err, reader.Stray())
		}
	})
}

func TestManyLinesMayNotAddUpToAHugeEvent(t *testing.T) {
	reader := sse.NewReader(strings.NewReader(strings.Repeat("data: "+strings.Repeat("x", 1<<20)+"\n", 33)))
	defer reader.Release()
	if _, err := reader.Next(); !errors.Is(err, sse.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
