package patch

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes the properties repeatable. The command line can override the seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// A randomEdit is a file, chunks for it, and the bytes that they must give.
type randomEdit struct{ before, chunks, after strings.Builder }

func drawEdit(t *rapid.T) *randomEdit {
	var e randomEdit
	words := rapid.SampledFrom([]string{"x", "caf\xe9", "@@", "*** End Patch", "+", "é\u2014"})
	endings := rapid.SampledFrom([]string{"\n", "\r\n"})
	first := endings.Draw(t, "first ending")
	start := rapid.SampledFrom([]string{"", byteOrderMark}).Draw(t, "mark") + "top" + first
	e.before.WriteString(start)
	e.after.WriteString(start)
	e.chunks.WriteString(" top\n")
	inChunk := true
	for i := range rapid.IntRange(0, 30).Draw(t, "lines") {
		text := fmt.Sprint(words.Draw(t, "word"), i)
		line := rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent") + text + endings.Draw(t, "ending")
		e.before.WriteString(line)
		sign := rapid.SampledFrom([]string{"", "", " ", "-"}).Draw(t, "sign")
		if sign != "-" {
			e.after.WriteString(line)
		}
		if sign != "" && !inChunk {
			e.chunks.WriteString("@@\n")
		}
		if inChunk = sign != ""; inChunk {
			e.chunks.WriteString(sign + text + "\n")
			for _, added := range rapid.SliceOfN(words, 0, 2).Draw(t, "added") {
				e.chunks.WriteString("+" + added + "\n")
				e.after.WriteString(added + first)
			}
		}
	}
	tail := rapid.SampledFrom([]string{"", "\n", "unended"}).Draw(t, "tail")
	e.before.WriteString(tail)
	e.after.WriteString(tail)
	return &e
}

func TestAnEditChangesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		e := drawEdit(rt)
		must(t, os.WriteFile(dir+"/f", []byte(e.before.String()), 0o644))
		_, err := Apply(dir, beginMarker+"\n*** Update File: f\n"+e.chunks.String()+endMarker)
		if got, _ := os.ReadFile(dir + "/f"); err != nil || string(got) != e.after.String() {
			rt.Fatalf("got %q (%v), want %q", got, err, e.after.String())
		}
	})
}

// FuzzEdit stays in memory, since a patch may name any path.
func FuzzEdit(f *testing.F) {
	f.Add("a\r\nb\n\nc", "*** Update File: f\n@@ a\n-b\n+c\n\n@@\n c\n*** End of File")
	f.Add("\uFEFF\n", "*** Update File: f\n*** Move to: g\n\n+a\n*** Add File: h\n+x\n*** Delete File: i")
	f.Fuzz(func(t *testing.T, content, body string) {
		operations, _ := parse(envelope(body))
		for _, op := range operations {
			if op.kind != Update {
				continue
			}
			after, err := edit(content, op.chunks)
			if err != nil || strings.Contains(body, "\n-") {
				continue
			}
			for _, c := range []byte(content) { // With nothing removed, every byte is still there, in order.
				at := strings.IndexByte(after, c)
				if at < 0 {
					t.Fatalf("the byte %q is lost", c)
				}
				after = after[at+1:]
			}
		}
	})
}
