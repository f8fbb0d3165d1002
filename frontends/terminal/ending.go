package terminal

import (
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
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
	outcome.text += wording.Duration(turn.GetProfile().GetDurationMs())
	t.line(outcome, span{Dim, " · " + wording.Changes(turn.GetDiffs()) + checksPassed(turn.GetChecks()) + " · " + wording.Plural(int64(turn.GetProfile().GetSamplingRequestCount()), "model request")})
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

// A bucket is a part of a turn's time. Where there is no colour, its letter tells it apart.
type bucket struct {
	name   string
	ms     int64
	style  Style
	letter string
}

func buckets(profile *spindlev1.Profile) (drawn []bucket) {
	styles := []Style{Yellow, Blue, Green, Magenta, Red, Cyan}
	for i, b := range wording.Buckets(profile) {
		drawn = append(drawn, bucket{b.Name, b.Ms, styles[i], b.Name[:1]})
	}
	return drawn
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
		p.write(Plain, fmt.Sprintf(" %-13s%7s%s", b.name, wording.Duration(b.ms), gap))
	}
}

func tokens(turn *spindlev1.Turn) string {
	usage, first := turn.GetUsage(), "no first token"
	if profile := turn.GetProfile(); profile != nil && profile.TimeToFirstTokenMs != nil {
		first = "first token " + wording.Duration(profile.GetTimeToFirstTokenMs())
	}
	line := fmt.Sprintf("%s · tokens: %s in (%s cached), %s out (%s reasoning)", first,
		wording.Count(usage.GetInputTokens()), wording.Count(usage.GetCachedInputTokens()), wording.Count(usage.GetOutputTokens()), wording.Count(usage.GetReasoningOutputTokens()))
	if cost := turn.GetSpend().GetNanoUsd(); cost > 0 {
		line += " · " + wording.Dollars(cost)
	}
	return line
}
