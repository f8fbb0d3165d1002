// Package wording puts the API's values into words, so that the terminal and the console say the same of them.
// What it returns is text: each front end makes that harmless in its own way.
package wording

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Dollars shows billionths of a US dollar: in cents, and in hundredths of those below a dollar.
func Dollars(nanos int64) string {
	format := "$%.2f"
	if nanos > 0 && nanos < 1e9 {
		format = "$%.4f"
	}
	return message.NewPrinter(language.English).Sprintf(format, float64(nanos)/1e9)
}

// Duration shows milliseconds.
func Duration(ms int64) string {
	switch {
	case ms < 1000:
		return fmt.Sprintf("%d ms", ms)
	case ms < 60_000:
		return fmt.Sprintf("%.1f s", float64(ms)/1000)
	case ms >= 3_600_000:
		return fmt.Sprintf("%sh%02dm", Count(ms/3_600_000), ms/60_000%60)
	}
	return fmt.Sprintf("%dm%02ds", ms/60_000, ms/1000%60)
}

// Timed is whatever has a start and an end.
type Timed interface {
	GetStartTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
}

// Took shows how long something took.
func Took(of Timed) string {
	return Duration(max(of.GetEndTime().AsTime().Sub(of.GetStartTime().AsTime()).Milliseconds(), 0))
}

// Count has commas between the thousands.
func Count(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

// Size shows bytes.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Plural counts things whose plural has an s.
func Plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// A Bucket is a part of a turn's time.
type Bucket struct {
	Name string
	Ms   int64
}

// Buckets returns the six, which add up to the duration.
func Buckets(profile *spindlev1.Profile) []Bucket {
	return []Bucket{
		{"preparing", profile.GetBeforeFirstSamplingMs()},
		{"model", profile.GetSamplingMs()},
		{"tools", profile.GetToolBlockingMs()},
		{"between steps", profile.GetBetweenSamplingOverheadMs()},
		{"compaction", profile.GetCompactionMs()},
		{"finishing", profile.GetAfterLastSamplingMs()},
	}
}

// Changes sums up a turn's diffs.
func Changes(diffs []*spindlev1.Diff) string {
	var files, added, removed int64
	for _, diff := range diffs {
		files, added, removed = files+int64(diff.GetFilesChanged()), added+diff.GetLinesAdded(), removed+diff.GetLinesRemoved()
	}
	if files == 0 {
		return "no changes"
	}
	return fmt.Sprintf("%s changed, +%s -%s", Plural(files, "file"), Count(added), Count(removed))
}

// MeanProfile has the buckets of a set of turns' mean.
func MeanProfile(m *spindlev1.Measures) *spindlev1.Profile {
	mean := func(d *spindlev1.Distribution) int64 { return (d.GetSum() + d.GetCount()/2) / max(d.GetCount(), 1) }
	return &spindlev1.Profile{
		BeforeFirstSamplingMs: mean(m.GetBeforeFirstSamplingMs()), SamplingMs: mean(m.GetSamplingMs()), ToolBlockingMs: mean(m.GetToolBlockingMs()),
		BetweenSamplingOverheadMs: mean(m.GetBetweenSamplingOverheadMs()), CompactionMs: mean(m.GetCompactionMs()), AfterLastSamplingMs: mean(m.GetAfterLastSamplingMs()),
	}
}

// CacheHits shows the share of some turns' input tokens that a cache served.
func CacheHits(m *spindlev1.Measures) string {
	return fmt.Sprintf("%.0f%%", 100*float64(m.GetCachedInputTokens().GetSum())/float64(max(m.GetInputTokens().GetSum(), 1)))
}
