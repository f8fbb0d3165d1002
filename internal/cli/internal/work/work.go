// Package work has the commands that give agents work, and fetch what comes of it.
package work

import "github.com/spf13/cobra"

// Commands returns them in the order of the help.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		runCommand(), batchCommand(), threadCommand(), environmentCommand(), inboxCommand(), answerCommand(),
		signalCommand(), goalCommand(), subAgentsCommand(), exportCommand(), importCommand(),
	}
}
