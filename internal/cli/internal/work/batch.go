package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/batch"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/taskflags"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxParallelTasks = 1000

type batchFlags struct {
	server            *string
	out, agent        string
	parallel, retries uint16
	pause             time.Duration
	settings          taskflags.Settings
}

func batchCommand() *cobra.Command {
	var f batchFlags
	command := &cobra.Command{
		Use:   "batch TASKS.jsonl",
		Short: "Run a file of tasks on a server",
		Long: `Runs each line of a file as a thread of its own, and writes its outcome, patch,
cost and time to a folder. A line is a JSON object with an id and a prompt, and
any of image, environment, limits, checks, settings and labels:

  {"id": "t1", "prompt": "Fix the test.", "checks": [{"command": "make test"}]}

The same command again goes on from where the last one stopped. Only failures
of Spindle or of the model's provider are retried, never the model's own.

Exit codes: 0 all completed, 1 some had an error, 2 usage, 3 cannot run,
4 some failed or reached a limit, 130 interrupted.`,
		Example: `  spindle batch tasks.jsonl --parallel 32 --max-tokens 1000000`,
		Args:    cobra.ExactArgs(1),
		RunE:    action.Of(f.run),
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.server = remote.Flag(flags)
	flags.StringVar(&f.out, "out", "", "keep the results in `DIR` (default: the file's name, with .results for .jsonl)")
	flags.Uint16Var(&f.parallel, "parallel", 8, "run `N` tasks at once")
	flags.Uint16Var(&f.retries, "retries", 2, "try a task `N` more times after a failure that is not its own")
	flags.DurationVar(&f.pause, "retry-after", 5*time.Second, "wait `DURATION` before a task's first retry, and twice as long before each next")
	flags.StringVar(&f.agent, "agent", "", "run the server's agent `NAME[@VERSION]`")
	f.settings.Register(command)
	return command
}

func (f *batchFlags) run(ctx context.Context, args []string) (err error) {
	if f.parallel < 1 || f.parallel > maxParallelTasks {
		return exit.Usage.Errorf("--parallel is %d: use 1 to %d", f.parallel, maxParallelTasks)
	}
	tasks, err := f.readTasks(args[0])
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	api, err := remote.Dial(ctx, *f.server)
	if err != nil {
		return err
	}
	defer api.Close()
	folder, err := batch.OpenFolder(cmp.Or(f.out, strings.TrimSuffix(args[0], filepath.Ext(args[0]))+".results"))
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	defer func() { err = cmp.Or(folder.Close(), err) }()
	if err := folder.Check(tasks); err != nil {
		return exit.Usage.Wrap(err)
	}
	job := &batch.Batch{API: api, Folder: folder, Parallel: int(f.parallel), Retries: int(f.retries), Pause: f.pause}
	return action.Attended(ctx, func(user action.Attention) error { return runBatch(user.Interrupted, job, tasks) })
}

func (f *batchFlags) readTasks(path string) (_ []batch.Task, err error) {
	shared := &spindlev1.CreateThreadRequest{}
	cwd, err := worktree.WorkingDir()
	if err != nil {
		return nil, err
	}
	if shared.Settings, err = f.settings.ParseForElsewhere(cwd); err != nil {
		return nil, err
	}
	if f.agent != "" {
		if shared.Agent, err = cmdline.Agent(f.agent); err != nil {
			return nil, err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, exit.BadPath("the tasks", err)
	}
	defer file.Close()
	tasks, lossy, err := batch.ReadTasks(path, file, shared)
	if lossy {
		output.Warn(path + " " + text.NotUTF8)
	}
	return tasks, err
}

func runBatch(ctx context.Context, job *batch.Batch, tasks []batch.Task) error {
	var earlier []batch.Result
	for _, task := range tasks {
		if result := job.Folder.Result(task); result.Final() {
			earlier = append(earlier, result)
		}
	}
	board := terminal.NewBoard(os.Stdout, terminal.LookOf(os.Stdout), len(tasks), earlier)
	job.Ended = board.Show
	stopTicking := tickBoard(board)
	err := job.Run(ctx, tasks)
	stopTicking()
	counts, unshown := board.Finish()
	output.Remark(terminal.Dim, "results:", filepath.Join(job.Folder.Path, batch.ResultsName))
	const resume = "turns that had started go on at the server, and the same command picks them up"
	switch failed := counts[batch.Failed] + counts[batch.Limited]; {
	case errors.Is(err, context.Canceled):
		return exit.Interrupted.Errorf("interrupted: %s", resume)
	case err != nil:
		return fmt.Errorf("%w; %s", err, resume)
	case counts[batch.Error] > 0:
		return exit.Failed.Errorf("%d of the tasks had an error: the same command tries those again", counts[batch.Error])
	case failed > 0:
		return exit.CheckFailed.Errorf("%d of the tasks did not pass", failed)
	}
	return unshown
}

func tickBoard(board *terminal.Board) (stop func()) {
	var ticking sync.WaitGroup
	stopped := make(chan struct{})
	ticking.Go(func() {
		for ticks := time.Tick(terminal.TickInterval); board.Tick() == nil; {
			select {
			case <-ticks:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		ticking.Wait()
	}
}
