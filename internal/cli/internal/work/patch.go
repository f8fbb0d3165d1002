package work

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxUnappliedTurns bounds the search for the last turn whose changes a folder has.
const maxUnappliedTurns = 20

// writePatch writes all that has changed in a thread's first workspace, and returns the thread.
func writePatch(ctx context.Context, api *client.Client, threadID string, to io.Writer) (*spindlev1.Thread, error) {
	thread, err := remote.Thread(ctx, api, threadID)
	if err != nil {
		return nil, err
	} else if len(thread.GetEnvironments()) == 0 {
		return nil, exit.Usage.Errorf("the thread has no workspace")
	}
	return thread, api.Download(ctx, &spindlev1.DownloadRequest{EnvironmentId: thread.GetEnvironments()[0].GetId(), Kind: spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH}, to)
}

// bringBack makes a thread's changes in the working tree around a folder, less those that it has from an earlier time.
func bringBack(ctx context.Context, api *client.Client, threadID, cwd string) error {
	tree, err := worktree.Around(cwd)
	if err != nil {
		return err
	}
	var whole bytes.Buffer
	thread, err := writePatch(ctx, api, threadID, &whole)
	if err != nil {
		return err
	}
	if whole.Len() > 0 && tree.Has(ctx, whole.Bytes()) {
		whole.Reset()
	}
	applied, conflict := applyUnlessEmpty(ctx, tree, whole.Bytes())
	if !applied {
		latest, err := missingTurns(ctx, api, tree, thread)
		if err != nil {
			return err
		} else if len(latest) > 0 {
			applied, conflict = applyUnlessEmpty(ctx, tree, latest)
		}
	}
	switch {
	case conflict != nil:
		return exit.Failed.Errorf("the changes do not fit the files here, so none was made (%w): to take those that do, run `spindle thread patch %s | git apply --reject`", conflict, threadID)
	case applied:
		output.Remark(terminal.Green, "applied", "the changes to "+tree.Root)
	default:
		output.Remark(terminal.Dim, "nothing to apply:", tree.Root+" has all of the thread's changes")
	}
	return nil
}

func applyUnlessEmpty(ctx context.Context, tree worktree.Tree, patch []byte) (applied bool, conflict error) {
	if len(patch) == 0 {
		return false, nil
	}
	conflict = tree.Apply(ctx, patch)
	return conflict == nil, conflict
}

// missingTurns returns the diffs of the turns after the last one whose changes a tree has, or nothing if it cannot tell.
// A tree that has the workspace's whole patch can still lack some: a turn may undo another, and an import begins that patch anew.
func missingTurns(ctx context.Context, api *client.Client, tree worktree.Tree, thread *spindlev1.Thread) (missing []byte, _ error) {
	listed, err := remote.AllPages(ctx, api.Threads.ListTurns, &spindlev1.ListTurnsRequest{ThreadId: thread.GetId(), NewestFirst: true}, maxUnappliedTurns)
	if err != nil {
		return nil, err
	}
	for _, turn := range listed.GetTurns() {
		// The earlier turns of a fork or an import name the workspace that its own is a copy of.
		i := slices.IndexFunc(turn.GetDiffs(), func(diff *spindlev1.Diff) bool {
			return len(thread.GetEnvironments()) == 1 || diff.GetEnvironmentId() == thread.GetEnvironments()[0].GetId()
		})
		if i < 0 {
			continue
		}
		patch, err := api.Patch(ctx, thread.GetId(), turn.GetDiffs()[i])
		if err != nil || turn.GetDiffs()[i].GetWarning() != "" {
			return nil, err
		} else if tree.Has(ctx, patch) {
			return missing, nil
		}
		missing = slices.Concat(patch, missing)
	}
	if listed.GetNextPageToken() != "" {
		return nil, nil
	}
	return missing, nil
}
