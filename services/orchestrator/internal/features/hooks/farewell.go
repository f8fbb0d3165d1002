package hooks

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// endReason is the one that SessionEnd has.
const endReason = "other"

// noteFarewell keeps with the thread all that its SessionEnd hooks need. So a thread that has none is archived or deleted without being loaded.
func (f *feature) noteFarewell(ctx context.Context, turn *extension.Turn, _ *extension.Arrivals) error {
	s, err := f.setOf(ctx, turn)
	if err != nil || turn.SubAgent != nil || turn.Farewell == "" && len(s.of(hook.SessionEnd)) == 0 {
		return err
	}
	if _, noted := turn.Notes.LoadOrStore(farewellKey{}, true); noted {
		return nil
	}
	name, err := storeFarewell(ctx, turn, s)
	if err != nil || name == turn.Farewell {
		return err
	}
	return turn.Journal.Stage(func(log *thread.Log) { log.Update(&spindlev1.ThreadUpdated{FarewellSha256: &name}) })
}

type farewellKey struct{}

func storeFarewell(ctx context.Context, turn *extension.Turn, s *set) (name string, _ error) {
	farewell := &spindlev1.Settings{Permissions: turn.Settings.GetPermissions(), Cwd: turn.Settings.GetCwd(), ShellEnvironmentPolicy: turn.Settings.GetShellEnvironmentPolicy()}
	for _, h := range s.of(hook.SessionEnd) {
		if h.matches(endReason) {
			farewell.Hooks = append(farewell.Hooks, h.Hook)
		}
	}
	if len(farewell.GetHooks()) == 0 || len(turn.Sandboxes) == 0 {
		return "", nil
	}
	blob, err := thread.BlobOf(farewell)
	if err != nil || blob.SHA256 == turn.Farewell {
		return turn.Farewell, err
	}
	return turn.Blobs.Put(ctx, blob.Data)
}

// endThread fires SessionEnd. Its runs belong to no turn, and are not in the log.
func (f *feature) endThread(ctx context.Context, ended extension.Thread, summary *spindlev1.Thread) (warnings []string) {
	turn := &extension.Turn{Thread: ended, AgentName: summary.GetAgent().GetName(), Settings: &spindlev1.Settings{}}
	encoded, err := ended.Blobs.Get(ctx, summary.GetFarewellSha256())
	if err == nil {
		err = proto.Unmarshal(encoded, turn.Settings)
	}
	if turn.Sandboxes = ended.Executor.Sandboxes(sandbox.PurposeOf(turn.Settings, turn.AgentName)); err == nil {
		err = turn.Sandboxes[0].Workspace().Refresh(ctx)
	}
	if err != nil {
		return []string{"the SessionEnd hooks were not run: " + err.Error()}
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrent)
	input, warnings := inputOf(turn, occasion{event: hook.SessionEnd, fields: fields{"reason": endReason}}), make([]string, len(turn.Settings.GetHooks()))
	for i, h := range turn.Settings.GetHooks() {
		group.Go(func() error {
			run := &spindlev1.HookRun{Event: hook.SessionEnd, Name: hook.Name(h)}
			if (handler{f, turn, h, input}).handle(ctx, sandbox.Unlogged(), io.Discard, run) != nil {
				warnings[i] = failure(run)
			}
			return nil
		})
	}
	_ = group.Wait() // None returns an error.
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}
