package codemode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/shell"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	running = spindlev1.ScriptState_SCRIPT_STATE_RUNNING
	lost    = spindlev1.ScriptState_SCRIPT_STATE_LOST

	usualHeapMiB, usualComputeSeconds = 256, 60
)

// A runner is exec and wait, for one step.
type runner struct {
	*feature
	turn  *extension.Turn
	offer *offer
}

// A ledger is the thread's scripts as they stand, which may be ahead of the log by results that
// wait for their commit. Calls of exec and wait run one at a time, so only `served` is shared.
type ledger struct {
	thread.Scripts
	// store is nil until it is loaded.
	store map[string]string
	// served has the ids of the cells whose calls this turn is carrying.
	served sync.Map
}

type ledgerKey struct{}

func ledgerOf(turn *extension.Turn) (*ledger, error) {
	if noted, has := turn.Notes.Load(ledgerKey{}); has {
		return noted.(*ledger), nil
	}
	l := &ledger{}
	turn.Notes.Store(ledgerKey{}, l)
	return l, turn.Journal.Read(func(log *thread.Log) { l.Scripts = log.Scripts.Clone() })
}

// A watch is one call's wait for a script.
type watch struct {
	runner
	*ledger
	began time.Time
	// script has the ids of the script, and gets the rest at the end.
	script  *spindlev1.ScriptResult
	request *executorv1.CollectCellRequest
}

func (r runner) watch(call extension.Call, yield time.Duration, tokens float64) (*watch, error) {
	l, err := ledgerOf(r.turn)
	return &watch{runner: r, ledger: l, began: time.Now(), script: &spindlev1.ScriptResult{}, request: &executorv1.CollectCellRequest{
		CollectorId: call.ID, Yield: durationpb.New(yield), MaxOutputBytes: shell.OutputBudget(tokens, r.turn.Model.GetToolOutputTokens()),
	}}, err
}

func (r runner) start(ctx context.Context, call extension.Call, source string) (*spindlev1.ToolResult, error) {
	options, err := readPragma(source)
	if err != nil {
		return nil, err
	}
	w, err := r.watch(call, execYield.Of(options.YieldTimeMS), options.MaxOutputTokens)
	if err = cmp.Or(err, w.loadStore(ctx)); err != nil {
		return nil, err
	}
	w.script.CallId = call.ID
	limits := r.turn.Settings.GetCodeMode()
	err = r.turn.Sandboxes[0].StartCell(ctx, call.Effect(), &executorv1.StartCellRequest{
		Source: source, Tools: r.offer.names, Catalog: r.offer.catalog(), Store: w.store, Timezone: r.turn.Settings.GetTimezone(),
		MaxHeapBytes: int64(cmp.Or(limits.GetMaxHeapMib(), usualHeapMiB)) << 20,
		MaxCompute:   durationpb.New(time.Duration(cmp.Or(limits.GetMaxComputeSeconds(), usualComputeSeconds)) * time.Second),
	})
	// If it may have started, the executor knows whether it is there.
	if err != nil && !errors.Is(err, sandbox.ErrUnknownOutcome) {
		return nil, err
	}
	return w.follow(ctx)
}

func (r runner) resume(ctx context.Context, call extension.Call, args waitArgs) (*spindlev1.ToolResult, error) {
	w, err := r.watch(call, waitYield.Of(args.YieldTimeMS), args.MaxTokens)
	if err != nil {
		return nil, err
	}
	w.script.CellId, w.request.Terminate = args.CellID.number(), args.Terminate
	if w.script.CallId = w.Cells[w.script.GetCellId()]; w.script.GetCallId() == "" {
		return nil, fmt.Errorf("there is no cell %.20q: it has ended, or never existed", args.CellID)
	}
	return w.follow(ctx)
}

// follow has the script's calls carried out, until it ends or the time is up.
func (w *watch) follow(ctx context.Context) (*spindlev1.ToolResult, error) {
	id := w.script.GetCallId()
	if w.request.CellId = id; !w.request.GetTerminate() {
		w.serve(id)
	}
	collected, err := w.collect(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, err
	} else if err != nil {
		collected = &executorv1.CollectCellResponse{State: lost}
	}
	if w.script.State = collected.GetState(); w.script.GetState() == running {
		w.script.CellId = cmp.Or(w.script.GetCellId(), w.LastCellID+1)
	} else {
		// The calls of a script that is lost were wanted, and may just have been approved.
		err = cmp.Or(w.turn.Nest.Close(ctx, id, w.script.GetState() != lost), err)
	}
	result, failure := w.report(ctx, collected)
	w.Note(w.script)
	result.Detail = &spindlev1.ToolResult_Script{Script: w.script}
	return result, cmp.Or(err, failure)
}

// collect does not return while a person is being asked: the model could only ask again, and pay for it.
func (w *watch) collect(ctx context.Context) (*executorv1.CollectCellResponse, error) {
	for {
		collected, err := w.turn.Sandboxes[0].CollectCell(ctx, w.request)
		if err != nil || collected.GetState() != running {
			return collected, err
		}
		if waited, err := w.turn.Nest.AwaitAnswers(ctx, w.script.GetCallId()); err != nil || !waited {
			return collected, err
		}
	}
}
