// Package cli is the commands of the spindle binary.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/text"
)

// An exitCode is a promise to scripts: see docs/commands.md.
type exitCode int

const (
	exitFailed      exitCode = 1
	exitUsage       exitCode = 2
	exitUnavailable exitCode = 3
	exitCheckFailed exitCode = 4
	exitInterrupted exitCode = 130
)

// An exitError is an error with its exit code.
type exitError struct {
	error
	code exitCode
}

func (e exitError) Unwrap() error { return e.error }

// wrap gives an error this code, unless it has one or is nil.
func (c exitCode) wrap(err error) error {
	if _, has := errors.AsType[exitError](err); has || err == nil {
		return err
	}
	return exitError{err, c}
}

func (c exitCode) errorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), c}
}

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
	addGroup(root, "Give agents work:", runCommand(), batchCommand(), threadCommand(), environmentCommand(), inboxCommand(), answerCommand(),
		signalCommand(), goalCommand(), subAgentsCommand(), exportCommand(), importCommand())
	addGroup(root, "See what happened:", explainCommand(), waterfallCommand(), statsCommand(), usageCommand(), factCommand(), auditCommand())
	addGroup(root, "Set agents up:", applyCommand(), agentCommand(), configCommand(), modelsCommand(), rulesCommand(), skillCommand(), memoryCommand(),
		pluginCommand(), hookCommand(), mcpCommand(), secretCommand(), webhookCommand())
	addGroup(root, "Say who may do what:", contextCommand(), whoamiCommand(), keyCommand(), tenantCommand(), issuerCommand())
	addGroup(root, "Run the service:", append(serviceCommands(), nodeCommand(), stuckCommand())...)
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
	failure, has := errors.AsType[exitError](err)
	if !has {
		failure.code, err = exitUsage, fmt.Errorf("%w (see %s --help)", err, command.CommandPath())
	}
	remark(terminal.Red, "spindle:", err.Error())
	return int(failure.code)
}

// addGroup adds commands under a title of the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// action makes a command's body. An error without a code means that Spindle could not run.
func action(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		stopProfiler, err := startProfiler(command.Context())
		if err != nil {
			return exitUnavailable.wrap(err)
		}
		defer stopProfiler()
		return exitUnavailable.wrap(body(outputContext(command), args))
	}
}

func warn(message string) { remark(terminal.Yellow, "warning:", message) }

// remark writes one line to standard error.
func remark(style terminal.Style, label, message string) {
	look := terminal.LookOf(os.Stderr)
	fmt.Fprintln(os.Stderr, look.Paint(style, label), look.Paint(terminal.Plain, text.OneLine(message)))
}
