package terminal

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// formulaStart is where a spreadsheet could begin a formula, also one that splits cells at semicolons or tabs.
var formulaStart = regexp.MustCompile(`(^|[;\t\n])([\p{Z}"]*[-=+@－＝＋＠])`)

func textCell(text string) string { return formulaStart.ReplaceAllString(Harmless(text), "$1'$2") }

// StatsCSV writes a heading, and a record for each row. No cell can be taken for a formula, or command a terminal.
func StatsCSV(out io.Writer, request *spindlev1.GetStatsRequest, stats *spindlev1.Stats) error {
	record := func(start string, group []string, numbers []string) (cells []string) {
		if request.GetInterval() != spindlev1.StatsInterval_STATS_INTERVAL_UNSPECIFIED {
			cells = []string{start}
		}
		for _, value := range group {
			cells = append(cells, textCell(value))
		}
		return append(cells, numbers...)
	}
	headings, _ := numberColumns(nil)
	records := [][]string{record("time", request.GetGroupBy(), headings)}
	for _, row := range stats.GetRows() {
		_, numbers := numberColumns(row.GetMeasures())
		records = append(records, record(row.GetTime().AsTime().Format(time.RFC3339), row.GetGroup(), numbers))
	}
	return csv.NewWriter(out).WriteAll(records)
}

// numberColumns has the turns, their exact cost in dollars, and then every figure of every distribution.
func numberColumns(m *spindlev1.Measures) (headings, numbers []string) {
	nanos := m.GetNanoUsd().GetSum()
	headings, numbers = []string{"turns", "usd"}, []string{strconv.FormatInt(m.GetTurns(), 10), fmt.Sprintf("%d.%09d", nanos/1e9, nanos%1e9)}
	measures := m.ProtoReflect().Descriptor().Fields()
	for i := range measures.Len() {
		measure := measures.Get(i)
		if measure.Kind() != protoreflect.MessageKind {
			continue
		}
		for j := range measure.Message().Fields().Len() {
			figure := measure.Message().Fields().Get(j)
			headings = append(headings, fmt.Sprintf("%s_%s", measure.Name(), figure.Name()))
			numbers = append(numbers, m.ProtoReflect().Get(measure).Message().Get(figure).String())
		}
	}
	return headings, numbers
}
