package thread

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/cell"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	// maxRunningCells bounds a thread's scripts, and maxEndedCells those that are kept only for their output.
	maxRunningCells = 8
	maxEndedCells   = 16
	// callsPatience is how long one AwaitCellCalls waits.
	callsPatience = 30 * time.Second
)

// A namedCell has the id of the call that started it.
type namedCell struct {
	*cell.Cell
	id string
}

// cells are in the order of their start.
type cells []namedCell

func (c cells) find(id string) *cell.Cell {
	if i := slices.IndexFunc(c, func(one namedCell) bool { return one.id == id }); i >= 0 {
		return c[i].Cell
	}
	return nil
}

func (c *cells) confirm(collectorIDs []string) {
	*c = slices.DeleteFunc(*c, func(one namedCell) bool { return one.Confirm(collectorIDs) })
}

// makeRoom forgets the oldest cells that have ended, if there are too many.
func (c *cells) makeRoom() error {
	ended := slices.DeleteFunc(slices.Clone(*c), namedCell.Running)
	if len(*c)-len(ended) >= maxRunningCells {
		return fault.Invalid.Errorf("%d scripts are running already: wait for one, or terminate it", maxRunningCells)
	}
	stale := ended[:max(0, len(ended)-maxEndedCells)]
	*c = slices.DeleteFunc(*c, func(one namedCell) bool { return slices.Contains(stale, one) })
	return nil
}

// StartCell starts a script. Its result is a StartCellResponse.
func (r *Registry) StartCell(request *executorv1.StartCellRequest) (*Call, error) {
	return r.once(request.GetScope(), request.GetCall(), func(ctx context.Context, v *visit, _ *process.Preview) (proto.Message, error) {
		if r.Overtime() {
			return nil, errShuttingDown
		}
		v.mu.Lock()
		err := v.cells.makeRoom()
		v.mu.Unlock()
		if err != nil {
			return nil, err
		}
		b, err := v.boxBy(ctx, cellBoxKey(v.scope), v.startCellBox)
		if err != nil {
			return nil, err
		}
		started, err := cell.Start(&r.goroutines, b.Sandbox, request)
		if err != nil {
			return nil, err
		}
		v.mu.Lock()
		v.cells = append(v.cells, namedCell{started, request.GetCall().GetId()})
		v.mu.Unlock()
		if ctx.Err() != nil { // A Cancel has come too early to find it.
			started.Terminate()
		}
		r.goroutines.Go(func() { r.endWithGrace(started) })
		return &executorv1.StartCellResponse{}, nil
	})
}

func (r *Registry) endWithGrace(running *cell.Cell) {
	select {
	case <-running.Gone():
	case <-r.grace.Done():
		running.End(spindlev1.ScriptState_SCRIPT_STATE_LOST, "Its executor is shutting down.")
	}
}

func cellBoxKey(scope *executorv1.Scope) string {
	return "cells of " + boxKey(&executorv1.Scope{Workspace: scope.GetWorkspace()})
}

// startCellBox starts a sandbox with no files and no hosts. So a script that broke out of its
// interpreter would still get nothing done but through calls, and no image can keep one from starting.
func (v *visit) startCellBox(context.Context) (_ *box, err error) {
	b := &box{workspace: v.scope.GetWorkspace(), site: v.site}
	spec := sandbox.Spec{User: idmap.Unprivileged(), Bare: true, Dir: homeDir(v.dir, b.workspace.GetId()), Limits: v.limits()}
	b.Sandbox, err = v.site.Start(spec)
	return b, err
}

// inCell serves a request about a cell, which is nil if it is not here.
func inCell[Response any](r *Registry, scope *executorv1.Scope, id string, do func(*cell.Cell) (Response, error)) (none Response, _ error) {
	var found *cell.Cell
	t, err := r.inScope(scope, func(t *thread) error {
		found = t.cells.find(id)
		return nil
	})
	if err != nil {
		return none, err
	}
	defer t.leave()
	return do(found)
}

// CollectCell waits for a script's end, and returns its output.
func (r *Registry) CollectCell(ctx context.Context, request *executorv1.CollectCellRequest) (*executorv1.CollectCellResponse, error) {
	return inCell(r, request.GetScope(), request.GetCellId(), func(found *cell.Cell) (*executorv1.CollectCellResponse, error) {
		if found == nil {
			return &executorv1.CollectCellResponse{State: spindlev1.ScriptState_SCRIPT_STATE_LOST}, nil
		}
		return found.Collect(ctx, request, min(request.GetYield().AsDuration(), maxYield))
	})
}

// AwaitCellCalls waits for a script to make calls.
func (r *Registry) AwaitCellCalls(ctx context.Context, request *executorv1.AwaitCellCallsRequest) (*executorv1.AwaitCellCallsResponse, error) {
	return inCell(r, request.GetScope(), request.GetCellId(), func(found *cell.Cell) (*executorv1.AwaitCellCallsResponse, error) {
		if found == nil {
			return &executorv1.AwaitCellCallsResponse{Ended: true}, nil
		}
		return found.Calls(ctx, request.GetAfter(), callsPatience), nil
	})
}

// AnswerCellCall gives a script the result of a call.
func (r *Registry) AnswerCellCall(request *executorv1.AnswerCellCallRequest) (*executorv1.AnswerCellCallResponse, error) {
	return inCell(r, request.GetScope(), request.GetCellId(), func(found *cell.Cell) (*executorv1.AnswerCellCallResponse, error) {
		if found != nil {
			found.Answer(request)
		}
		return &executorv1.AnswerCellCallResponse{}, nil
	})
}
