package output

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/text"
)

// A Table is written to standard output. Its cells can hold anybody's text.
type Table struct{ *tabwriter.Writer }

// NewTable returns one that has its first row.
func NewTable(headings ...string) Table {
	table := Table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	table.Row(headings...)
	return table
}

// Row adds one. An empty cell is shown as a dash.
func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(terminal.Harmless(text.OneLine(cell)), "-")
	}
	_, _ = fmt.Fprintln(t, strings.Join(cells, "\t")) // Flush reports a failure.
}

// Fields adds a row for each name and value, less those whose value is empty.
func (t Table) Fields(namesAndValues ...string) {
	for field := range slices.Chunk(namesAndValues, 2) {
		if field[1] != "" {
			t.Row(field...)
		}
	}
}

// Labels shows labels in the order of their names.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, " ")
}

// Time is empty for no time.
func Time(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Format(time.RFC3339)
}

const maxCellBytes = 60

// Abridged keeps a cell to a part of a line.
func Abridged(cell string) string { return text.Clip(cell, maxCellBytes) }

// Show prints the table, or the answer that it was made from.
func (t Table) Show(ctx context.Context, answer proto.Message) error {
	return Show(ctx, answer, t.Flush)
}
