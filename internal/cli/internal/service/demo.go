//go:build linux

package service

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/demo"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a scripted model fix a failing test; needs no key",
		Long: `Fixes a failing test in a sample repository, with no key and no network.
The model is a script. The services, the sandbox, the commands and the patch
are real. Exits 0 only if the test then passes.`,
		Args: cobra.NoArgs,
		RunE: action.Of(func(ctx context.Context, _ []string) error { return action.Attended(ctx, runDemo) }),
	}
}

func runDemo(user action.Attention) error {
	git, err := worktree.FindGit()
	if err != nil {
		return err
	}
	folder, err := cluster.TemporaryFolder()
	if err != nil {
		return err
	}
	defer folder.Close()
	dir, look := filepath.Join(folder.Path, "calendar"), terminal.LookOf(os.Stdout)
	if err := demo.Create(user.Interrupted, dir, git); err != nil {
		return err
	}
	fmt.Printf("%s\nEverything else is real: four services, Postgres, NATS and a sandbox.\n\n",
		look.Paint(terminal.Bold, "In this demo the model is scripted: no AI is called."))
	if err := expectTest(user.Interrupted, look, dir, "The sample repository's test fails:", false); err != nil {
		return err
	}
	fmt.Printf("\n%s\n\n", look.Paint(terminal.Bold, "> "+demo.Task))
	job := task.Task{Input: &spindlev1.Input{Text: demo.Task}, Cwd: dir, View: terminal.NewTranscript(os.Stdout, look)}
	if err := runPrivately(user, &job, cluster.Config{Models: demo.Models(), Access: cluster.Access{AllowDirs: []string{dir}}}); err != nil {
		return err
	}
	fmt.Println()
	if err := expectTest(user.Present, look, dir, "Run again outside the sandbox, the test passes:", true); err != nil {
		return err
	}
	fmt.Printf("\nFor a real model, set OPENAI_API_KEY and, in your own repository: %s\n", look.Paint(terminal.Bold, `spindle run "TASK"`))
	return nil
}

// expectTest runs the sample's test, and shows it under a claim only if that is true.
func expectTest(ctx context.Context, look terminal.Look, dir, claim string, want bool) error {
	printed, passed, err := demo.Test(ctx, dir)
	if err != nil {
		return fmt.Errorf("run the sample's test: %w", err)
	}
	if passed != want {
		return exit.Failed.Errorf("the demo went wrong: the sample's test printed %q", printed)
	}
	fmt.Println(claim)
	for line := range strings.SplitSeq(printed, "\n") {
		style := terminal.Green
		if strings.HasPrefix(line, "FAIL") {
			style = terminal.Red
		}
		fmt.Println(look.Paint(style, "  "+line))
	}
	return nil
}
