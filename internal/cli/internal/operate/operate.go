// Package operate has the commands that look after a running cluster.
package operate

import "github.com/spf13/cobra"

// Commands returns them in the order of the help.
func Commands() []*cobra.Command {
	return []*cobra.Command{nodeCommand(), stuckCommand()}
}
