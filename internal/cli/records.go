package cli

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

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/config/recordfile"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
)

// A listing is a table on standard output, whose cells can hold anybody's text.
type listing struct{ *tabwriter.Writer }

func newListing(headings ...string) listing {
	table := listing{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	table.row(headings...)
	return table
}

func (l listing) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(terminal.Harmless(text.OneLine(cell)), "-")
	}
	_, _ = fmt.Fprintln(l, strings.Join(cells, "\t")) // Flush reports a failure.
}

// fields adds a row for each name and value, less those whose value is empty.
func (l listing) fields(namesAndValues ...string) {
	for field := range slices.Chunk(namesAndValues, 2) {
		if field[1] != "" {
			l.row(field...)
		}
	}
}

func labelsText(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, " ")
}

// timeText is empty for no time.
func timeText(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Format(time.RFC3339)
}

// parseEnum reads a flag's value. One that is empty gives zero.
func parseEnum[Enum enum.Type](flag, given string) (none Enum, _ error) {
	number, err := recordfile.ParseEnum(none.Descriptor(), given)
	if err != nil && given != "" {
		return none, exitUsage.errorf("%s %w", flag, err)
	}
	return Enum(number), nil
}

func printRecordFile(ctx context.Context, answer proto.Message, heading string, record proto.Message) error {
	encoded, err := recordfile.Marshal(record)
	if err != nil {
		return err
	}
	return printFile(ctx, answer, heading, encoded)
}

// actionNamed returns one of a group's commands, to be given flags of its own.
func actionNamed(group *cobra.Command, name string) *cobra.Command {
	command, _, _ := group.Find([]string{name})
	return command
}
