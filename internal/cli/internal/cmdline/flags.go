package cmdline

import (
	"fmt"

	"github.com/spf13/cobra"
)

// Subcommand returns one of a group's commands, to be given flags of its own.
func Subcommand(group *cobra.Command, name string) *cobra.Command {
	command, _, _ := group.Find([]string{name})
	return command
}

// RefuseEmpty fails if one of some flags is given with no value, as by a shell variable that is not set.
func RefuseEmpty(command *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := command.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// NeedFlag fails if one of some flags is given without the one that they need.
func NeedFlag(command *cobra.Command, needed string, by ...string) error {
	for _, name := range by {
		if command.Flags().Changed(name) && !command.Flags().Changed(needed) {
			return fmt.Errorf("--%s needs --%s", name, needed)
		}
	}
	return nil
}
