// Package report has the commands that show what has happened.
package report

import "github.com/spf13/cobra"

// Commands returns them in the order of the help.
func Commands() []*cobra.Command {
	return []*cobra.Command{explainCommand(), waterfallCommand(), statsCommand(), usageCommand(), factCommand(), auditCommand()}
}
