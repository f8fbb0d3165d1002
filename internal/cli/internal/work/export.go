package work

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/cli/internal/taskflags"
	"github.com/spindle/spindle/internal/threadfile"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func exportCommand() *cobra.Command {
	command := remote.Command("export THREAD FILE", "Write a thread's history and workspaces to a new file", cobra.ExactArgs(2), exportThread)
	command.Example = `  spindle export --server lab "$THREAD" fix.zip
  spindle import --server prod fix.zip`
	return command
}

func exportThread(ctx context.Context, api *client.Client, args []string) error {
	path := args[1]
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return exit.Usage.Errorf("%s is there already: remove it, or name another file", path)
	}
	contents, err := gatherThread(ctx, api, args[0])
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return exit.BadPath("write", err)
	}
	if err := cmp.Or(threadfile.Write(file, contents), file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot write %s: %w", path, err), os.Remove(path))
	}
	return output.Say(ctx, contents.Thread, "wrote %s and %s to %s", wording.Plural(int64(len(contents.History.GetTurns())), "turn"), wording.Plural(int64(len(contents.Workspaces)), "workspace"), path)
}

// gatherThread fails if the history and the files could be of different times.
func gatherThread(ctx context.Context, api *client.Client, threadID string) (contents threadfile.Contents, err error) {
	if contents.Thread, err = remote.Thread(ctx, api, threadID); err != nil {
		return contents, err
	}
	switch thread := contents.Thread; {
	case thread.GetSubAgent() != nil:
		return contents, exit.Usage.Errorf("a sub-agent cannot move by itself: export its root, %s", thread.GetSubAgent().GetRootThreadId())
	case thread.GetState() == spindlev1.ThreadState_THREAD_STATE_RUNNING:
		return contents, exit.Failed.Errorf("a turn is running: let it end, or run `spindle thread interrupt %s`", threadID)
	}
	var received atomic.Int64
	defer output.Progress(func() terminal.Stage { return terminal.Stage{Doing: "downloading", Done: received.Load()} })()
	if contents.History, err = gatherHistory(ctx, api, threadID); err != nil {
		return contents, err
	}
	for _, environment := range contents.Thread.GetEnvironments() {
		var archive bytes.Buffer
		request := &spindlev1.DownloadRequest{EnvironmentId: environment.GetId(), Kind: spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE}
		if err := api.Download(ctx, request, io.MultiWriter(uploadable{&received}, &archive)); err != nil {
			return contents, err
		}
		contents.Workspaces = append(contents.Workspaces, archive.Bytes())
	}
	after, err := remote.Thread(ctx, api, threadID)
	if err == nil && after.GetLastTurnId() != contents.Thread.GetLastTurnId() {
		err = exit.Failed.Errorf("the thread has gone on meanwhile: export it again once it is idle")
	}
	return contents, err
}

// uploadable counts bytes, and fails once no import could take them.
type uploadable struct{ count *atomic.Int64 }

func (u uploadable) Write(data []byte) (int, error) {
	if u.count.Add(int64(len(data))) > taskflags.MaxUploadBytes {
		return 0, exit.Failed.Errorf("the workspaces are over %d MiB, compressed: remove what can be built again, with `spindle thread send --command`", taskflags.MaxUploadBytes>>20)
	}
	return len(data), nil
}

func gatherHistory(ctx context.Context, api *client.Client, threadID string) (*spindlev1.History, error) {
	turns, badTurns := remote.AllPages(ctx, api.Threads.ListTurns, &spindlev1.ListTurnsRequest{ThreadId: threadID}, 0)
	items, badItems := remote.AllPages(ctx, api.Threads.ListItems, &spindlev1.ListItemsRequest{ThreadId: threadID}, 0)
	if err := cmp.Or(badTurns, badItems); err != nil {
		return nil, err
	}
	history, itemsOf := &spindlev1.History{Blobs: map[string][]byte{}}, map[string][]*spindlev1.Item{}
	for _, item := range items.GetItems() {
		itemsOf[item.GetTurnId()] = append(itemsOf[item.GetTurnId()], item)
	}
	for _, turn := range turns.GetTurns() {
		if turn.GetStartTime() != nil { // Any other was withdrawn from the queue.
			history.Turns = append(history.Turns, &spindlev1.PastTurn{Turn: turn, Items: itemsOf[turn.GetId()]})
		}
	}
	for _, name := range threadfile.BlobsOf(history.GetTurns()) {
		blob, err := api.Threads.GetBlob(ctx, &spindlev1.GetBlobRequest{ThreadId: threadID, Sha256: name})
		if err != nil {
			return nil, err
		}
		history.Blobs[name] = blob.GetData()
	}
	return history, nil
}

type importFlags struct {
	command    *cobra.Command
	agent, key string
}

func importCommand() *cobra.Command {
	f := new(importFlags)
	f.command = remote.Command("import FILE", "Make a thread from a file that export wrote, and print its id", cobra.ExactArgs(1), f.run)
	f.command.Flags().StringVar(&f.agent, "agent", "", "run the agent `NAME[@VERSION]`, or none if that is empty (default the newest of the name that it ran)")
	f.command.Flags().StringVar(&f.key, "key", "", "give it this `KEY`, or none if that is empty (default the one that it had)")
	return f.command
}

func (f *importFlags) run(ctx context.Context, api *client.Client, args []string) error {
	contents, err := readThreadFile(args[0])
	if err != nil {
		return err
	}
	request, err := f.creation(contents)
	if err != nil {
		return err
	}
	stop := task.ShowSending(api, int64(proto.Size(request)), "unpacking")
	created, err := api.Threads.CreateThread(ctx, request)
	if stop(); err != nil {
		return output.Quoted(exit.Refusal(err))
	} else if !created.GetCreated() {
		return exit.Failed.Errorf("nothing was imported, since thread %s has the key %q: give another with --key", created.GetThread().GetId(), request.GetKey())
	}
	return output.Say(ctx, created.GetThread(), "%s", created.GetThread().GetId())
}

func readThreadFile(path string) (contents threadfile.Contents, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return contents, exit.BadPath("read", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		contents, err = threadfile.Read(file, info.Size())
	}
	if err != nil {
		return contents, exit.Usage.Errorf("nothing was imported from %s: %w", path, err)
	}
	return contents, nil
}

func (f *importFlags) creation(contents threadfile.Contents) (_ *spindlev1.CreateThreadRequest, err error) {
	was := contents.Thread
	request := &spindlev1.CreateThreadRequest{
		Name: was.GetName(), Key: f.key, Labels: was.GetLabels(), Settings: was.GetSettings(), History: contents.History, NoEnvironment: len(contents.Workspaces) == 0,
	}
	if !f.command.Flags().Changed("key") {
		request.Key = was.GetKey()
	}
	agent := f.agent
	if !f.command.Flags().Changed("agent") {
		agent = was.GetAgent().GetName()
	}
	if agent != "" {
		request.Agent, err = cmdline.Agent(agent)
	}
	for i, environment := range was.GetEnvironments() {
		spec := cmp.Or(environment.GetSpec(), new(spindlev1.EnvironmentSpec))
		spec.Source = &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: contents.Workspaces[i]}}
		request.Environments = append(request.Environments, &spindlev1.EnvironmentChoice{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}})
	}
	return request, err
}
