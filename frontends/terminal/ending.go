package terminal

import (
	"fmt"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	barCells      = 72
	legendColumns = 3
)

func (t *Transcript) ending(turn *spindlev1.Turn) {
	for i, diff := range turn.GetDiffs() {
		t.enter(fmt.Sprint("diff ", i))
		showDiff(&t.page, diff)
	}
	t.enter("summary")
	outcome := span{Green, "Completed in "}
	switch turn.GetStatus() {
	case spindlev1.TurnStatus_TURN_STATUS_FAILED:
		outcome = span{Red, "Failed after "}
	case spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED:
		outcome = span{Yellow, "Interrupted after "}
	}
	outcome.text += duration(turn.GetProfile().GetDurationMs())
	t.line(outcome, span{Dim, " · " + changes(turn.GetDiffs()) + checksPassed(turn.GetChecks()) + " · " + plural(int64(turn.GetProfile().GetSamplingRequestCount()), "model request")})
	showBar(&t.page, buckets(turn.GetProfile()))
	t.line(span{Dim, tokens(turn)})
}

func showDiff(p *page, diff *spindlev1.Diff) {
	inHunk := false
	for line := range strings.Lines(diff.GetPatch()) {
		line = strings.TrimSuffix(line, "\n")
		inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff ")
		style := Bold
		if inHunk {
			style = hunkStyle(line)
		}
		p.line(span{style, line})
	}
	if warning := diff.GetWarning(); warning != "" {
		p.line(span{Yellow, "! " + text.OneLine(warning)})
	}
}

func hunkStyle(line string) Style {
	switch {
	case strings.HasPrefix(line, "+"):
		return Green
	case strings.HasPrefix(line, "-"):
		return Red
	case strings.HasPrefix(line, "@@"):
		return Cyan
	}
	return Plain
}

func changes(diffs []*spindlev1.Diff) string {
	var files, added, removed int64
	for _, diff := range diffs {
		files, added, removed = files+int64(diff.GetFilesChanged()), added+diff.GetLinesAdded(), removed+diff.GetLinesRemoved()
	}
	if files == 0 {
		return "no changes"
	}
	return fmt.Sprintf("%s changed, +%s -%s", plural(files, "file"), count(added), count(removed))
}

// A bucket is a part of a turn's time. Where there is no colour, its letter tells it apart.
type bucket struct {
	name   string
	ms     int64
	style  Style
	letter string
}

func buckets(profile *spindlev1.Profile) []bucket {
	return []bucket{
		{"preparing", profile.GetBeforeFirstSamplingMs(), Yellow, "p"},
		{"model", profile.GetSamplingMs(), Blue, "m"},
		{"tools", profile.GetToolBlockingMs(), Green, "t"},
		{"between steps", profile.GetBetweenSamplingOverheadMs(), Magenta, "b"},
		{"compaction", profile.GetCompactionMs(), Red, "c"},
		{"finishing", profile.GetAfterLastSamplingMs(), Cyan, "f"},
	}
}

func timeIn(buckets []bucket) (ms int64) {
	for _, b := range buckets {
		ms += b.ms
	}
	return ms
}

// stack shares a bar's cells among the buckets.
func stack(look Look, buckets []bucket, cells int64) (bar []span) {
	var passed, drawn int64
	total := timeIn(buckets)
	for _, b := range buckets {
		fill := b.letter
		if look.Colour {
			fill = "█"
		}
		// Rounding the running total keeps the bar's length exact.
		passed += b.ms
		end := (passed*cells + total/2) / max(total, 1)
		bar, drawn = append(bar, span{b.style, strings.Repeat(fill, int(max(0, end-drawn)))}), end
	}
	return bar
}

func showBar(p *page, buckets []bucket) {
	cells, columns := int64(barCells), legendColumns
	if width := p.look.Width; width > 0 && width < barCells {
		cells, columns = int64(width), max(1, width*legendColumns/barCells)
	}
	p.line(stack(p.look, buckets, cells)...)
	for i, b := range buckets {
		swatch, gap := b.letter, "  "
		if p.look.Colour {
			swatch = "■"
		}
		if (i+1)%columns == 0 {
			gap = "\n"
		}
		p.write(b.style, swatch)
		p.write(Plain, fmt.Sprintf(" %-13s%7s%s", b.name, duration(b.ms), gap))
	}
}

func tokens(turn *spindlev1.Turn) string {
	usage, first := turn.GetUsage(), "no first token"
	if profile := turn.GetProfile(); profile != nil && profile.TimeToFirstTokenMs != nil {
		first = "first token " + duration(profile.GetTimeToFirstTokenMs())
	}
	line := fmt.Sprintf("%s · tokens: %s in (%s cached), %s out (%s reasoning)", first,
		count(usage.GetInputTokens()), count(usage.GetCachedInputTokens()), count(usage.GetOutputTokens()), count(usage.GetReasoningOutputTokens()))
	if cost := turn.GetSpend().GetNanoUsd(); cost > 0 {
		line += " · " + Dollars(cost)
	}
	return line
}

// Dollars shows billionths of a US dollar: in cents, and in hundredths of those below a dollar.
func Dollars(nanos int64) string {
	format := "$%.2f"
	if nanos > 0 && nanos < 1e9 {
		format = "$%.4f"
	}
	return message.NewPrinter(language.English).Sprintf(format, float64(nanos)/1e9)
}

func duration(ms int64) string {
	switch {
	case ms < 1000:
		return fmt.Sprintf("%d ms", ms)
	case ms < 60_000:
		return fmt.Sprintf("%.1f s", float64(ms)/1000)
	case ms >= 3_600_000:
		return fmt.Sprintf("%sh%02dm", count(ms/3_600_000), ms/60_000%60)
	}
	return fmt.Sprintf("%dm%02ds", ms/60_000, ms/1000%60)
}

func count(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}
