package terminal_test

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/terminal"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func statsRow(group string, turns, modelMS, toolMS int64) *spindlev1.StatsRow {
	each := func(value int64) *spindlev1.Distribution {
		return &spindlev1.Distribution{Count: turns, Sum: turns * value, P50: value, P90: value, P99: value, Max: value}
	}
	return &spindlev1.StatsRow{Group: []string{group}, Measures: &spindlev1.Measures{
		Turns: turns, DurationMs: each(modelMS + toolMS), SamplingMs: each(modelMS), ToolBlockingMs: each(toolMS),
		InputTokens: each(2000), CachedInputTokens: each(1500), NanoUsd: each(1_000_000_001),
	}}
}

func TestStatsHaveABarForEachGroupsTime(t *testing.T) {
	rows := []*spindlev1.StatsRow{statsRow("", 1, 500, 1000), statsRow("a\x1b[2J\nb", 1200, 2000, 1000)}
	var out strings.Builder
	err := terminal.Stats(&out, terminal.Look{}, &spindlev1.GetStatsRequest{GroupBy: []string{"label:team"}}, &spindlev1.Stats{Rows: rows, Total: rows[1].GetMeasures()})
	want := `
TEAM        TURNS  TTFT P50  TURN P50    P99  TOKENS  CACHED       COST  TIME
a\x1b[2J b  1,200         -     3.0 s  3.0 s    2.4M     75%  $1,200.00  mmmmmmmmmmmmmmmmmmmmtttttttttt
(none)          1         -     1.5 s  1.5 s      2k     75%      $1.00  mmmmmtttttttttt
`
	if err != nil || !strings.Contains(out.String(), want) {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func csvOf(t rapid.TB, group string, separator rune) [][]string {
	var out strings.Builder
	stats := &spindlev1.Stats{Rows: []*spindlev1.StatsRow{statsRow(group, 3, 10, 20)}}
	if err := terminal.StatsCSV(&out, &spindlev1.GetStatsRequest{GroupBy: []string{"label:team"}}, stats); err != nil {
		t.Fatal(err)
	}
	reader := csv.NewReader(strings.NewReader(out.String()))
	reader.Comma, reader.LazyQuotes, reader.FieldsPerRecord = separator, true, -1
	records, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestCSVKeepsOrdinaryTextAndExactMoney(t *testing.T) {
	records := csvOf(t, `search-api, "new"`, ',')
	for heading, want := range map[string]string{"label:team": `search-api, "new"`, "turns": "3", "usd": "3.000000003", "sampling_ms_sum": "30", "duration_ms_p99": "30"} {
		if got := records[1][slices.Index(records[0], heading)]; got != want {
			t.Errorf("%s is %q, want %q", heading, got, want)
		}
	}
}

func TestNoCSVCellCanBecomeAFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		group := rapid.StringOfN(rapid.RuneFrom([]rune("=+-@＝;,\"\t\r\n \u00a0a")), 1, 8, -1).Draw(t, "group")
		for _, separator := range ",;\t" {
			for _, cell := range slices.Concat(csvOf(t, group, separator)...) {
				if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
					t.Fatalf("split at %q, there is the cell %q", separator, cell)
				}
			}
		}
	})
}
