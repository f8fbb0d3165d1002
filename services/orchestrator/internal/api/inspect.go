package api

import (
	"cmp"
	"context"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	defaultInspectTimeout = 10 * time.Second
	maxInspectBytes       = 1 << 20
)

func (s *threadService) InspectWorkspace(ctx context.Context, request *spindlev1.InspectWorkspaceRequest) (*spindlev1.InspectWorkspaceResponse, error) {
	key := threadKey(ctx, request.GetThreadId())
	sandboxes, err := s.onlookers(ctx, key, "")
	if err != nil {
		return nil, err
	}
	if len(sandboxes) == 0 {
		return nil, fault.New(fault.KindConflict, "the thread has no environment")
	}
	in, err := sandboxes.Select(request.GetEnvironmentId())
	if err != nil {
		return nil, fault.Invalid("environment_id", "%v", err)
	}
	done, err := s.Admission.AdmitInspection(ctx, key, len(sandboxes), quotasOf(ctx))
	if err != nil {
		return nil, err
	}
	defer done()
	process, err := in.Exec(ctx, sandbox.Unlogged(), &executorv1.ExecRequest{
		Command: request.GetCommand(), Workdir: request.GetWorkdir(),
		Yield: cmp.Or(request.GetTimeout(), durationpb.New(defaultInspectTimeout)), KillOnYield: true, MaxOutputBytes: maxInspectBytes,
	}, io.Discard)
	if err != nil {
		return nil, err
	}
	return &spindlev1.InspectWorkspaceResponse{
		ExitCode: process.GetExitCode(), Output: append(process.GetHead(), process.GetTail()...),
		OmittedBytes: process.GetOmittedBytes(), TimedOut: process.GetTimedOut(),
	}, nil
}

// onlookers returns read-only sandboxes of a thread's, in a working folder or else in the thread's own.
func (c *Config) onlookers(ctx context.Context, key thread.Key, cwd string) (sandbox.Set, error) {
	loaded, err := c.Sessions.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	stored, err := c.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(loaded.Environments) > 0 && cwd != "" {
		if _, err := sandbox.WorkingFolder(loaded.Environments[0], cwd); err != nil {
			return nil, fault.Invalid("cwd", "%v", err)
		}
	}
	set := loaded.Executor.Sandboxes(sandbox.Purpose{Permissions: &spindlev1.Permissions{SandboxMode: permission.ReadOnly}, Cwd: cmp.Or(cwd, stored.GetSettings().GetCwd())})
	for _, in := range set {
		if err := in.Workspace().Refresh(ctx); err != nil {
			return nil, err
		}
	}
	return set, nil
}
