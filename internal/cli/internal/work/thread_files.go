package work

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func applyThread(ctx context.Context, api *client.Client, args []string) error {
	cwd, err := worktree.WorkingDir()
	if err != nil {
		return err
	}
	return bringBack(ctx, api, args[0], cwd)
}

func printThreadPatch(ctx context.Context, api *client.Client, args []string) error {
	_, err := writePatch(ctx, api, args[0], output.Raw())
	return err
}

func printBlob(ctx context.Context, api *client.Client, args []string) error {
	blob, err := api.Threads.GetBlob(ctx, &spindlev1.GetBlobRequest{ThreadId: args[0], Sha256: args[1]})
	if err == nil {
		_, err = output.Raw().Write(blob.GetData())
	}
	return err
}

func threadInspectCommand() *cobra.Command {
	var timeout time.Duration
	command := remote.Command(
		"inspect THREAD COMMAND", "Run a shell command that only looks, outside any turn", cobra.MinimumNArgs(2),
		func(ctx context.Context, api *client.Client, args []string) error {
			seen, err := api.Threads.InspectWorkspace(ctx, &spindlev1.InspectWorkspaceRequest{ThreadId: args[0], Command: strings.Join(args[1:], " "), Timeout: durationpb.New(timeout)})
			if err != nil {
				return err
			}
			return output.Show(ctx, seen, func() error { return printInspection(seen) })
		},
	)
	command.Example = `  spindle thread inspect "$THREAD" "git log --oneline -5"`
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Second, "end it after `DURATION`, at most 10m")
	return command
}

func printInspection(seen *spindlev1.InspectWorkspaceResponse) error {
	if _, err := output.Raw().Write(seen.GetOutput()); err != nil {
		return err
	}
	if seen.GetOmittedBytes() > 0 {
		output.Warn(fmt.Sprintf("%d bytes in the middle are left out: `spindle environment cat` gives a whole file", seen.GetOmittedBytes()))
	}
	if seen.GetTimedOut() {
		return exit.Failed.Errorf("the command ran out of time: raise --timeout")
	} else if seen.GetExitCode() != 0 {
		return exit.Failed.Errorf("the command exited with %d", seen.GetExitCode())
	}
	return nil
}

func listProcesses(ctx context.Context, api *client.Client, args []string) error {
	listed, err := api.Threads.ListProcesses(ctx, &spindlev1.ListProcessesRequest{ThreadId: args[0]})
	if err != nil {
		return err
	}
	table := output.NewTable("SESSION", "STARTED", "FOLDER", "COMMAND")
	for _, process := range listed.GetProcesses() {
		table.Row(strconv.Itoa(int(process.GetSessionId())), output.Time(process.GetStartTime()), process.GetCwd(), output.Abridged(process.GetCommand()))
	}
	return table.Show(ctx, listed)
}

func stopProcesses(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Threads.StopProcesses(ctx, &spindlev1.StopProcessesRequest{ThreadId: args[0]})
	return err
}
