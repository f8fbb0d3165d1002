//go:build linux

package service

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/localpg"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor"
)

const checkTimeout = time.Minute

func doctorCommand() *cobra.Command {
	var path configFlag
	var flags sandboxFlags
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run Spindle",
		Long: `Starts a sandbox and a Postgres, and checks git, the configuration and the
provider's key. Says how to get whatever is missing.
Exits 1 if a check fails. A missing key is only a warning, and so is a limit of
sandboxes that the kernel does not enforce.`,
		Args: cobra.NoArgs,
		RunE: action.Of(func(ctx context.Context, _ []string) error {
			sandboxes, err := flags.parse()
			if err != nil {
				return err
			}
			c := checkup{look: terminal.LookOf(os.Stdout), flags: &flags, sandboxes: sandboxes}
			return action.Attended(ctx, func(user action.Attention) error { return c.examine(user.Interrupted, path) })
		}),
	}
	path.register(command)
	flags.register(command)
	return command
}

// A checkup prints its findings as they come.
type checkup struct {
	look      terminal.Look
	failed    []string
	flags     *sandboxFlags
	sandboxes executor.Sandboxes
	// proof is nil unless a sandbox has run.
	proof *executor.Proof
}

func (c *checkup) examine(ctx context.Context, path configFlag) error {
	for _, check := range []struct {
		subject string
		run     func(context.Context) (string, error)
	}{{"sandbox", c.checkSandbox}, {"postgres", checkPostgres}, {"git", checkGit}} {
		bounded, cancel := context.WithTimeout(ctx, checkTimeout)
		finding, err := check.run(bounded)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		c.report(check.subject, finding, err)
	}
	c.checkLimits()
	c.checkModels(path)
	if len(c.failed) > 0 {
		return exit.Failed.Errorf("this machine is not ready: see %s above", strings.Join(c.failed, " and "))
	}
	return nil
}

func (c *checkup) report(subject, finding string, err error) {
	if err != nil {
		c.failed = append(c.failed, subject)
		c.print(terminal.Red, "FAIL", subject, err.Error())
		return
	}
	c.print(terminal.Green, "ok", subject, finding)
}

func (c *checkup) print(style terminal.Style, verdict, subject, finding string) {
	fmt.Printf("%s  %-8s  %s\n", c.look.Paint(style, fmt.Sprintf("%-4s", verdict)), subject, terminal.Harmless(text.OneLine(finding)))
}

func (c *checkup) checkModels(path configFlag) {
	file, warnings, err := path.read()
	source := "the defaults"
	if path.path() != "" {
		source = path.path()
	}
	file = file.Choose("", "")
	c.report("config", fmt.Sprintf("%s from %s, by %s", file.Model, file.ModelProvider, source), err)
	for _, warning := range warnings {
		c.print(terminal.Yellow, "warn", "config", warning)
	}
	if err == nil {
		c.checkKey(file)
	}
}

func (c *checkup) checkKey(file config.File) {
	source := file.Providers[file.ModelProvider].KeySource()
	if err := file.CheckKey(os.Getenv); err != nil {
		c.print(terminal.Yellow, "warn", "key", withoutKey(err).Error())
	} else if source == "" {
		c.report("key", "the provider takes none", nil)
	} else {
		c.report("key", source+" is set (it was not tried)", nil)
	}
}

func (c *checkup) checkSandbox(ctx context.Context) (string, error) {
	proof, err := executor.Prove(ctx, c.sandboxes)
	if err == nil {
		c.proof = &proof
	}
	return "a command ran in " + c.flags.runtime, err
}

func (c *checkup) checkLimits() {
	if c.proof == nil {
		return
	}
	if lacking := c.flags.unaccepted(*c.proof); len(lacking) > 0 {
		c.print(terminal.Yellow, "warn", "limits", explainUnenforced(lacking, *c.proof))
	} else {
		c.report("limits", "a sandbox gets "+c.proof.Limits.String(), nil)
	}
}

func checkPostgres(ctx context.Context) (string, error) {
	install, err := localpg.Find(0)
	if err != nil {
		return "", err
	}
	folder, err := cluster.TemporaryFolder()
	if err != nil {
		return "", err
	}
	defer folder.Close()
	server, err := localpg.StartDisposable(ctx, folder.Path)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("version %d started, from %s", install.Major, install.BinDir), server.Stop()
}

func checkGit(ctx context.Context) (string, error) {
	git, err := worktree.FindGit()
	if err != nil {
		return "", err
	}
	banner, err := exec.CommandContext(ctx, git, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s does not run (%w): install git again", git, err)
	}
	return strings.TrimPrefix(string(banner), "git "), nil
}
