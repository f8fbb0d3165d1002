package work

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func threadCommand() *cobra.Command {
	return remote.Group(&cobra.Command{
		Use:   "thread",
		Short: "Start, follow, steer and keep threads on a server",
		Long:  `A thread is a conversation and its workspace. "spindle run --server" starts one and stays with it.`,
		Example: `  THREAD=$(spindle thread create --git https://github.com/acme/app --label team=core "fix the flaky test")
  spindle thread follow "$THREAD"
  spindle thread patch "$THREAD" | git apply`,
	},
		threadCreateCommand(), threadListCommand(),
		remote.Command("get THREAD", "Show how a thread stands", cobra.ExactArgs(1), showThread),
		threadFollowCommand(), threadSendCommand(), threadInterruptCommand(), threadTurnsCommand(),
		remote.Command("turn THREAD [TURN]", "Show the outcome of a thread's last turn, or of another", cobra.RangeArgs(1, 2), showTurn),
		threadItemsCommand(),
		remote.Command("apply THREAD", "Make a thread's changes to the files here", cobra.ExactArgs(1), applyThread),
		remote.RawCommand("patch THREAD", "Print all of a thread's changes, for git apply", cobra.ExactArgs(1), printThreadPatch),
		remote.RawCommand("blob THREAD SHA256", "Print an attachment or a large diff", cobra.ExactArgs(2), printBlob),
		threadInspectCommand(),
		remote.Command("processes THREAD", "List the commands that are still running", cobra.ExactArgs(1), listProcesses),
		remote.Command("stop-processes THREAD", "End the commands that are still running; the files stay", cobra.ExactArgs(1), stopProcesses),
		remote.Command("fork THREAD [TURN]", "Copy a thread as it stood after a turn, and print the new id", cobra.RangeArgs(1, 2), forkThread),
		remote.Command("revert THREAD TURN", "Take a thread's history and files back to the end of a turn", cobra.ExactArgs(2), revertThread),
		remote.Command("rename THREAD NAME", "Name a thread", cobra.ExactArgs(2), renameThread),
		remote.Command("archive THREAD", "Stop a thread, and leave it out of the list", cobra.ExactArgs(1), archiveThread(true)),
		remote.Command("restore THREAD", "Bring an archived thread back", cobra.ExactArgs(1), archiveThread(false)),
		remote.Command("delete THREAD", "Remove a thread, its workspaces and its sub-agents for good", cobra.ExactArgs(1), deleteThread),
	)
}

func threadListCommand() *cobra.Command {
	var (
		request spindlev1.ListThreadsRequest
		state   string
		limit   uint
	)
	command := remote.Command("list", "List threads, newest first", cobra.NoArgs, func(ctx context.Context, api *client.Client, _ []string) (err error) {
		if request.State, err = cmdline.Enum[spindlev1.ThreadState]("--state", state); err != nil {
			return err
		}
		listed, err := remote.AllPages(ctx, api.Threads.ListThreads, &request, limit)
		if err != nil {
			return err
		}
		table := output.NewTable("THREAD", "STATE", "UPDATED", "AGENT", "LABELS", "TITLE")
		for _, t := range listed.GetThreads() {
			table.Row(t.GetId(), enum.Name(t.GetState()), output.Time(t.GetUpdateTime()), t.GetAgent().GetName(), output.Labels(t.GetLabels()), output.Abridged(wording.Title(t)))
		}
		return table.Show(ctx, listed)
	})
	command.Flags().StringArrayVar(&request.Label, "label", nil, "list only those with the label `NAME=VALUE` (repeatable)")
	command.Flags().StringVar(&state, "state", "", "list only those in `STATE`: idle, running or archived (default all but archived)")
	command.Flags().StringVar(&request.Search, "search", "", "list only those whose name or first words have this `TEXT`")
	remote.RegisterLimit(command, &limit)
	return command
}

func showThread(ctx context.Context, api *client.Client, args []string) error {
	thread, err := remote.Thread(ctx, api, args[0])
	if err != nil {
		return err
	}
	table := output.NewTable("thread", thread.GetId())
	table.Fields("title", wording.Title(thread), "state", enum.Name(thread.GetState()), "key", thread.GetKey(), "labels", output.Labels(thread.GetLabels()),
		"created", output.Time(thread.GetCreateTime()), "updated", output.Time(thread.GetUpdateTime()), "last turn", thread.GetLastTurnId(),
		"fork of", thread.GetFork().GetParentThreadId(), "sub-agent of", thread.GetSubAgent().GetParentThreadId(), "goal", thread.GetGoal().GetObjective(),
		"waits for", cmp.Or(thread.GetWaitingForExecutor(), thread.GetWaitingForShare().GetReason()))
	if agent := thread.GetAgent(); agent != nil {
		table.Row("agent", agent.GetName()+"@"+strconv.FormatInt(agent.GetVersion(), 10))
	}
	for _, environment := range thread.GetEnvironments() {
		table.Row("environment", environment.GetId()+" ("+sourceText(environment.GetSpec())+")")
	}
	for _, question := range thread.GetQuestions() {
		table.Row("question", question.GetId()+" ("+wording.Asks(question)+")")
	}
	return table.Show(ctx, thread)
}

func forkThread(ctx context.Context, api *client.Client, args []string) error {
	fork, err := api.Threads.ForkThread(ctx, &spindlev1.ForkThreadRequest{ThreadId: args[0], LastTurnId: cmdline.Arg(args, 1)})
	if err != nil {
		return err
	}
	return output.Say(ctx, fork, "%s", fork.GetId())
}

func revertThread(ctx context.Context, api *client.Client, args []string) error {
	thread, err := api.Threads.RevertThread(ctx, &spindlev1.RevertThreadRequest{ThreadId: args[0], Point: &spindlev1.RevertThreadRequest_LastTurnId{LastTurnId: args[1]}})
	if err != nil {
		return err
	}
	return output.Say(ctx, thread, "The thread stands as it did after turn %s.", thread.GetLastTurnId())
}

func updateThread(ctx context.Context, api *client.Client, request *spindlev1.UpdateThreadRequest) error {
	thread, err := api.Threads.UpdateThread(ctx, request)
	if err != nil {
		return err
	}
	return output.Say(ctx, thread, "%s is %s.", output.Abridged(wording.Title(thread)), enum.Name(thread.GetState()))
}

func renameThread(ctx context.Context, api *client.Client, args []string) error {
	return updateThread(ctx, api, &spindlev1.UpdateThreadRequest{ThreadId: args[0], Name: &args[1]})
}

func archiveThread(archived bool) remote.Action {
	return func(ctx context.Context, api *client.Client, args []string) error {
		return updateThread(ctx, api, &spindlev1.UpdateThreadRequest{ThreadId: args[0], Archived: &archived})
	}
}

func deleteThread(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Threads.DeleteThread(ctx, &spindlev1.DeleteThreadRequest{ThreadId: args[0]})
	return err
}
