package work

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/service"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/cli/internal/taskflags"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
)

type runFlags struct {
	input                 taskflags.Input
	goal                  goalFlags
	settings              taskflags.Settings
	share                 taskflags.Share
	local                 service.LocalFlags
	image                 taskflags.Image
	source                taskflags.Source
	json, explain, apply  bool
	server, thread, agent string
}

func runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   `run "TASK"`,
		Short: "Do one task in the current repository",
		Long: `Gives a task to an agent, which works on the current repository in a sandbox,
with your own toolchains and no network. Shows the work as it happens, then the
diff and where the time went.

At a terminal it asks before the agent gets more access. Elsewhere it declines.
With no TASK, or "-", the task is read from standard input.
Ctrl-C stops the turn and shows its diff. A second one quits.

Exit codes: 0 completed, 1 turn failed, 2 usage, 3 cannot run, 4 a check failed,
130 interrupted.`,
		Example: `  spindle run "make the failing test pass"
  spindle run --allow-host registries "upgrade the dependencies"
  spindle run --sandbox read-only --json <review.txt
  spindle run --server prod --apply "make the failing test pass"`,
		PreRunE: f.refuseConflicts,
		RunE:    action.Of(f.run),
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.input.Register(command)
	f.goal.register(command)
	f.settings.Register(command)
	f.image.Register(command)
	f.share.Register(command)
	f.local.Register(command)
	flags.BoolVar(&f.json, "json", false, "print each event as a line of JSON, ending with the turn")
	flags.BoolVar(&f.explain, "explain", false, "afterwards, show what the model was last sent, as spindle explain does")
	command.MarkFlagsMutuallyExclusive("json", "explain")
	flags.StringVar(&f.server, "server", "", "upload the working tree to the Spindle at `ADDRESS`, or of the context with that name, and run there")
	flags.BoolVar(&f.apply, "apply", false, "if the task succeeds on the server, make its changes to the files here")
	f.source.Register(command)
	command.MarkFlagsMutuallyExclusive("apply", "bind")
	command.MarkFlagsMutuallyExclusive("apply", "image-folder")
	flags.StringVar(&f.thread, "thread", "", "continue the thread with this `ID` on the server")
	flags.StringVar(&f.agent, "agent", "", "run the server's agent `NAME[@VERSION]`")
	return command
}

func (f *runFlags) refuseConflicts(command *cobra.Command, _ []string) error {
	given := command.Flags().Changed
	// An unset shell variable must not turn a run on a server into a local one.
	if err := cmdline.RefuseEmpty(command, "server", "thread", "agent", "profile", "sandbox", "ask-for-approval", "output-schema", "in-image", "image-folder", "setup", "git", "ref"); err != nil {
		return err
	}
	for _, name := range []string{"thread", "agent"} {
		if given(name) && !given("server") {
			return fmt.Errorf("--%s needs --server, since a run without one keeps no %[1]ss", name)
		}
	}
	if err := cmdline.NeedFlag(command, "server", append([]string{"apply"}, taskflags.SourceNames...)...); err != nil {
		return err
	}
	for _, name := range service.LocalFlagNames {
		if given(name) && given("server") {
			return fmt.Errorf("--%s cannot be used with --server: give it to the server itself", name)
		}
	}
	for _, name := range slices.Concat([]string{"mount", "env"}, taskflags.ImageNames, taskflags.SourceNames) {
		if given(name) && given("thread") {
			return fmt.Errorf("--%s cannot be used with --thread: a thread keeps the environment that it started with", name)
		}
	}
	return nil
}

func (f *runFlags) run(ctx context.Context, args []string) (err error) {
	job := task.Task{ThreadID: f.thread, Explains: f.explain, View: terminal.NewTranscript(os.Stdout, terminal.LookOf(os.Stdout))}
	if f.json {
		job.View = terminal.JSONLines{Out: os.Stdout}
	}
	if job.Cwd, err = worktree.WorkingDir(); err != nil {
		return err
	}
	if err := f.configure(&job, args); err != nil {
		return err
	}
	if job.Environment, err = f.image.Parse(); err != nil {
		return err
	}
	share := f.share.Parse
	if f.server != "" {
		share = f.share.ParseForServer
	}
	if job.Environment.Mounts, job.Environment.Env, err = share(); err != nil {
		return err
	}
	if job.Input, err = f.input.Parse(args); err != nil {
		return err
	}
	if err := f.goal.apply(&job); err != nil {
		return err
	}
	if f.server != "" {
		return action.Attended(ctx, func(user action.Attention) error { return f.runOnServer(user, &job) })
	}
	return f.local.Run(ctx, &job)
}

// configure gives the task its settings, its agent and someone to ask.
func (f *runFlags) configure(job *task.Task, args []string) (err error) {
	parse := f.settings.Parse
	if f.source.Clones() {
		parse = f.settings.ParseForElsewhere
	}
	if job.Settings, err = parse(job.Cwd); err != nil {
		return err
	}
	var hasPerson bool
	job.Asker, hasPerson = task.NewAsker(taskflags.IsOnStdin(args))
	if f.thread == "" { // A thread that exists keeps what no flag names.
		job.Settings.Attended = cmp.Or(job.Settings.Attended, new(true)) // With nobody there, the asker declines.
		if !hasPerson {
			job.Settings.AskUser = cmp.Or(job.Settings.AskUser, new(false))
		}
	}
	if f.agent != "" {
		job.Agent, err = cmdline.Agent(f.agent)
	}
	return err
}

func (f *runFlags) runOnServer(user action.Attention, job *task.Task) error {
	api, err := remote.Dial(user.Interrupted, f.server)
	if err != nil {
		return err
	}
	defer api.Close()
	if job.ThreadID == "" {
		if err := f.source.Fill(user.Interrupted, job.Environment, job.Cwd); err != nil {
			return err
		}
	}
	if job.Environment.GetBound() == nil {
		worktree.MakeRelative(job.Settings.GetPermissions().GetWritablePaths(), job.Cwd)
	}
	if err = job.Run(user, api); err == nil && f.apply {
		err = exit.Plainly(bringBack(user.Present, api, job.ThreadID, job.Cwd))
	} else if f.apply && job.Started {
		output.Remark(terminal.Yellow, "not applied:", fmt.Sprintf("to take the changes all the same, run: spindle thread apply --server %s %s", output.ShellWord(f.server), job.ThreadID))
	}
	if job.Started && !f.json {
		output.Remark(terminal.Dim, "continue with:", fmt.Sprintf("spindle run --server %s --thread %s", output.ShellWord(f.server), job.ThreadID))
	}
	return err
}
