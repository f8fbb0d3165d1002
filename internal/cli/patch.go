package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxUnappliedTurns bounds the search for the last turn whose changes a folder has.
const maxUnappliedTurns = 20

// workspaceOf returns a thread's first environment.
func workspaceOf(ctx context.Context, api *client.Client, threadID string) (*spindlev1.Environment, error) {
	thread, err := getThread(ctx, api, threadID)
	if err != nil {
		return nil, err
	} else if len(thread.GetEnvironments()) == 0 {
		return nil, exitUsage.errorf("the thread has no workspace")
	}
	return thread.GetEnvironments()[0], nil
}

// bringBack makes a thread's changes in the working tree around a folder, less those that it has from an earlier time.
func bringBack(ctx context.Context, api *client.Client, threadID, cwd string) error {
	tree, err := treeAround(cwd)
	if err != nil {
		return err
	}
	workspace, err := workspaceOf(ctx, api, threadID)
	if err != nil {
		return err
	}
	var whole bytes.Buffer
	if err := api.Download(ctx, &spindlev1.DownloadRequest{EnvironmentId: workspace.GetId(), Kind: spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH}, &whole); err != nil {
		return err
	}
	var conflict error
	if whole.Len() > 0 && !tree.Has(ctx, whole.Bytes()) {
		if conflict = tree.Apply(ctx, whole.Bytes()); conflict == nil {
			remark(terminal.Green, "applied", "the changes to "+tree.Root)
			return nil
		}
	}
	if applied, err := applyLatestTurns(ctx, api, tree, threadID, workspace.GetId()); err != nil {
		return err
	} else if applied {
		remark(terminal.Green, "applied", "the latest changes to "+tree.Root)
		return nil
	} else if conflict == nil {
		remark(terminal.Dim, "nothing to apply:", tree.Root+" has all of the thread's changes")
		return nil
	}
	return exitFailed.wrap(fmt.Errorf("the changes do not fit the files here, so none was made (%w): to take those that do, run `spindle thread patch %s | git apply --reject`", conflict, threadID))
}

// applyLatestTurns looks for the last turn whose changes the tree has, and applies those of the turns after it.
// A tree that has the thread's whole patch can still need them, since a turn may undo another.
func applyLatestTurns(ctx context.Context, api *client.Client, tree worktree.Tree, threadID, environmentID string) (applied bool, _ error) {
	listed, err := api.Threads.ListTurns(ctx, &spindlev1.ListTurnsRequest{ThreadId: threadID, NewestFirst: true, PageSize: maxUnappliedTurns + 1})
	if err != nil {
		return false, err
	}
	var missing []byte
	for _, turn := range listed.GetTurns() {
		i := slices.IndexFunc(turn.GetDiffs(), func(diff *spindlev1.Diff) bool { return diff.GetEnvironmentId() == environmentID })
		if i < 0 {
			continue
		}
		patch, err := api.Patch(ctx, threadID, turn.GetDiffs()[i])
		if err != nil || turn.GetDiffs()[i].GetWarning() != "" {
			return false, err
		}
		if tree.Has(ctx, patch) {
			return len(missing) > 0 && tree.Apply(ctx, missing) == nil, nil
		}
		missing = slices.Concat(patch, missing)
	}
	return false, nil
}
