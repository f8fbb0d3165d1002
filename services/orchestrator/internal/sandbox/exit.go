package sandbox

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
)

// AwaitExit waits up to a time for a process to exit, and reports whether it still runs. One whose executor is gone does not.
func (t *Thread) AwaitExit(ctx context.Context, process *spindlev1.ProcessExit, yield time.Duration) (running bool, _ error) {
	i := slices.IndexFunc(t.links, func(l *link) bool { return l.workspace.Environment().Proto.GetId() == process.GetEnvironmentId() })
	if i < 0 {
		return false, nil
	}
	request := &executorv1.AwaitExitRequest{
		TenantId: t.owner.GetTenantId(), ThreadId: t.owner.GetThreadId(), SessionId: process.GetSessionId(), Yield: durationpb.New(yield),
	}
	holder := custody.ExecutorID(t.links[i].workspace.Environment().Workspace)
	err := t.client.Pool.At(ctx, t.client.briefly(), holder, func(ctx context.Context, e placement.Executor) error {
		ctx, cancel := context.WithTimeout(ctx, yield+controlTimeout)
		defer cancel()
		answer, err := e.RPC.AwaitExit(ctx, request)
		running = answer.GetRunning()
		return err
	})
	return running, explain(err)
}
