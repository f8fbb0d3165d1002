// Package cli is the commands of the spindle binary. Each group of its help is a package below this one:
// work, report, setup, access, and service with operate. The other packages there are what those share.
package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/access"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/operate"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/report"
	"github.com/spindle/spindle/internal/cli/internal/service"
	"github.com/spindle/spindle/internal/cli/internal/setup"
	"github.com/spindle/spindle/internal/cli/internal/work"
)

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "spindle",
		Short: "Coding agents as a service",
		Long: `Spindle runs coding agents in sandboxes, for one task or as a service.

Start with "spindle demo", which needs no key. Then, in a repository:

  export OPENAI_API_KEY=...
  spindle run "make the failing test pass"`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	addGroup(root, "Give agents work:", work.Commands())
	addGroup(root, "See what happened:", report.Commands())
	addGroup(root, "Set agents up:", setup.Commands())
	addGroup(root, "Say who may do what:", access.Commands())
	addGroup(root, "Run the service:", append(service.Commands(), operate.Commands()...))
	root.AddCommand(versionCommand())
	addCompletions(root)
	root.SetVersionTemplate("spindle {{.Version}}\n")
	cobra.AddTemplateFunc("wrapped", func(flags *pflag.FlagSet) string { return flags.FlagUsagesWrapped(terminal.LookOf(os.Stdout).Width) })
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".LocalFlags.FlagUsages", "wrapped .LocalFlags"))
	return root
}

// Main runs the command that args name, and returns the exit code.
func Main(args []string) int {
	root := Root()
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	// Whatever has no code comes from cobra's reading of the command line.
	code, has := exit.CodeOf(err)
	if !has {
		code, err = exit.Usage, fmt.Errorf("%w (see %s --help)", err, command.CommandPath())
	}
	output.Remark(terminal.Red, "spindle:", err.Error())
	return int(code)
}

// addGroup adds commands under a title of the help.
func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
