package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
)

type runFlags struct {
	input                 inputFlags
	goal                  goalFlags
	settings              settingsFlags
	share                 shareFlags
	local                 localFlags
	image                 imageFlags
	source                sourceFlags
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
		RunE:    action(f.run),
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.input.register(command)
	f.goal.register(command)
	f.settings.register(command)
	f.image.register(command)
	f.share.register(command)
	f.local.register(command)
	flags.BoolVar(&f.json, "json", false, "print each event as a line of JSON, ending with the turn")
	flags.BoolVar(&f.explain, "explain", false, "afterwards, show what the model was last sent, as spindle explain does")
	command.MarkFlagsMutuallyExclusive("json", "explain")
	flags.StringVar(&f.server, "server", "", "upload the working tree to the Spindle at `ADDRESS`, or of the context with that name, and run there")
	flags.BoolVar(&f.apply, "apply", false, "if the task succeeds on the server, make its changes to the files here")
	f.source.register(command)
	command.MarkFlagsMutuallyExclusive("apply", "bind")
	command.MarkFlagsMutuallyExclusive("apply", "image-folder")
	flags.StringVar(&f.thread, "thread", "", "continue the thread with this `ID` on the server")
	flags.StringVar(&f.agent, "agent", "", "run the server's agent `NAME[@VERSION]`")
	return command
}

func (f *runFlags) refuseConflicts(command *cobra.Command, _ []string) error {
	given := command.Flags().Changed
	// An unset shell variable must not turn a run on a server into a local one.
	for _, name := range []string{"server", "thread", "agent", "profile", "sandbox", "ask-for-approval", "output-schema", "in-image", "image-folder", "setup", "git", "ref"} {
		if given(name) && command.Flag(name).Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	for _, name := range []string{"thread", "agent"} {
		if given(name) && !given("server") {
			return fmt.Errorf("--%s needs --server, since a run without one keeps no %[1]ss", name)
		}
	}
	if err := needFlag(command, "server", append([]string{"apply"}, sourceFlagNames...)...); err != nil {
		return err
	}
	for _, name := range localFlagNames {
		if given(name) && given("server") {
			return fmt.Errorf("--%s cannot be used with --server: give it to the server itself", name)
		}
	}
	for _, name := range slices.Concat([]string{"mount", "env"}, imageFlagNames, sourceFlagNames) {
		if given(name) && given("thread") {
			return fmt.Errorf("--%s cannot be used with --thread: a thread keeps the environment that it started with", name)
		}
	}
	return nil
}

func (f *runFlags) run(ctx context.Context, args []string) (err error) {
	job := task{threadID: f.thread, explains: f.explain, view: terminal.NewTranscript(os.Stdout, terminal.LookOf(os.Stdout))}
	if f.json {
		job.view = terminal.JSONLines{Out: os.Stdout}
	}
	if job.cwd, err = realWorkingDir(); err != nil {
		return err
	}
	if err := f.configure(&job, args); err != nil {
		return err
	}
	if job.environment, err = f.image.parse(); err != nil {
		return err
	}
	if job.environment.Mounts, job.environment.Env, err = f.share.parse(); err != nil {
		return err
	}
	if job.input, err = f.input.parse(args); err != nil {
		return err
	}
	if err := f.goal.apply(&job); err != nil {
		return err
	}
	if f.server != "" {
		return attended(ctx, func(user attention) error { return f.runOnServer(user, &job) })
	}
	return f.local.run(ctx, &job)
}

// configure gives the task its settings, its agent and someone to ask.
func (f *runFlags) configure(job *task, args []string) (err error) {
	if job.settings, err = f.settings.parse(job.cwd); err != nil {
		return err
	}
	var hasPerson bool
	job.asker, hasPerson = newAsker(args)
	if f.thread == "" { // A thread that exists keeps what no flag names.
		job.settings.Attended = cmp.Or(job.settings.Attended, new(true)) // With nobody there, the asker declines.
		if !hasPerson {
			job.settings.AskUser = cmp.Or(job.settings.AskUser, new(false))
		}
	}
	if f.agent != "" {
		job.agent, err = parseAgent(f.agent)
	}
	return err
}

func (f *runFlags) runOnServer(user attention, job *task) error {
	api, err := dialServer(user.interrupted, f.server)
	if err != nil {
		return err
	}
	defer api.Close()
	if job.threadID == "" {
		if err := f.source.fill(user.interrupted, job.environment, job.cwd); err != nil {
			return err
		}
	}
	if job.environment.GetBound() == nil {
		makeRelative(job.settings.GetPermissions().GetWritablePaths(), job.cwd)
	}
	if err = job.run(user, api); err == nil && f.apply {
		err = plainly(bringBack(user.present, api, job.threadID, job.cwd))
	} else if f.apply && job.started {
		remark(terminal.Yellow, "not applied:", fmt.Sprintf("to take the changes all the same, run: spindle thread apply --server %s %s", shellWord(f.server), job.threadID))
	}
	if job.started && !f.json {
		remark(terminal.Dim, "continue with:", fmt.Sprintf("spindle run --server %s --thread %s", shellWord(f.server), job.threadID))
	}
	return err
}
