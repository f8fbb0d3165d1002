package turn

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type vettedGrant struct{ given, usable *spindlev1.Permissions }

func (t *runner) sandboxes() sandbox.Set {
	purpose := sandbox.PurposeOf(t.info.Settings, t.info.AgentName)
	purpose.TurnID, purpose.Files, purpose.Priority = t.info.ID, t.files, t.info.Settings.GetPriority()
	purpose.Waiting = func(reason string) {
		_ = t.Journal.Commit(func(log *thread.Log) { log.AwaitExecutor(reason) }) // An error has ended the wait.
	}
	return t.Thread.Executor.Sandboxes(purpose)
}

// impatientInfo is the view of a turn that is being wound up, and should not queue for an executor.
func (t *runner) impatientInfo() *extension.Turn {
	info := *t.info
	info.Sandboxes = make(sandbox.Set, len(t.info.Sandboxes))
	for i, in := range t.info.Sandboxes {
		info.Sandboxes[i] = in.Impatient()
	}
	return &info
}

// grant gives hooks a new view of the turn, with what people have added to its
// permissions, and leaves the view that they have as it is. It fails if ctx has ended.
func (t *runner) grant(ctx context.Context, granted thread.Grants) error {
	info := *t.info
	info.Sandboxes = t.sandboxes()
	for i, in := range info.Sandboxes {
		allowed, _ := settings.ConfineGrant(granted[in.Environment().GetId()], info.Settings, info.Requirements)
		usable, err := t.vet(ctx, in, allowed)
		if err != nil {
			return err
		}
		info.Sandboxes[i] = in.With(usable)
	}
	t.info = &info
	return context.Cause(ctx)
}

// vet leaves out a grant's paths if one of them has gone since it was given. No sandbox could start with it.
func (t *runner) vet(ctx context.Context, in sandbox.Sandbox, grant *spindlev1.Permissions) (*spindlev1.Permissions, error) {
	id := in.Environment().GetId()
	if len(grant.GetWritablePaths())+len(grant.GetReadablePaths()) == 0 {
		return grant, nil
	}
	if earlier := t.vetted[id]; proto.Equal(earlier.given, grant) {
		return earlier.usable, nil
	}
	usable, err := grant, in.With(grant).Check(ctx)
	if refusal, ok := errors.AsType[*fault.Request](err); ok {
		usable = &spindlev1.Permissions{AllowedHosts: grant.GetAllowedHosts()}
		err = t.Journal.Stage(func(log *thread.Log) { log.WarnOnce("the paths that were granted are left out: " + refusal.Error()) })
	}
	t.vetted[id] = vettedGrant{given: grant, usable: usable}
	return usable, err
}
