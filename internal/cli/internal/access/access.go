// Package access has the commands that say who may do what.
package access

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/config/recordfile"
)

// Commands returns them in the order of the help.
func Commands() []*cobra.Command {
	return []*cobra.Command{contextCommand(), whoamiCommand(), keyCommand(), tenantCommand(), issuerCommand()}
}

func printRecordFile(ctx context.Context, answer proto.Message, heading string, record proto.Message) error {
	encoded, err := recordfile.Marshal(record)
	if err != nil {
		return err
	}
	return output.File(ctx, answer, heading, encoded)
}
