package turn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// end is the one way in which a turn closes, whatever its outcome: every call
// gets a result, and the end is committed with its fact. It reports false if
// the turn was about to complete, and has been given more to do, or halted, meanwhile.
func (t *runner) end(ctx, work context.Context, outcome error) (ended bool, err error) {
	t.recallSettings(ctx)
	results := map[string]*spindlev1.Item{}
	for _, call := range slices.Concat(t.calls.drain(), t.nest.drain()) {
		results[call.callID] = call.result
	}
	ending := &extension.Ending{}
	var openCalls []*spindlev1.Item
	err = t.Journal.Read(func(log *thread.Log) {
		ending.Record, ending.UsedExecutor = t.conclude(log.Turn, outcome), log.Turn.UsedExecutor
		openCalls = slices.Clone(log.Turn.OpenCalls)
		for _, call := range openCalls {
			if results[call.GetId()] == nil {
				ending.Abandoned = append(ending.Abandoned, log.Turn.Dispatched(call)...)
			}
		}
	})
	if err != nil {
		return false, err
	}
	// A turn that is completing is still at work: it waits for an executor, and can be stopped or suspended meanwhile.
	info := t.info
	if outcome != nil {
		work, info = ctx, t.impatientInfo()
	}
	for _, contribute := range t.Extensions.TurnEnding {
		contribute(work, info, ending)
	}
	if work.Err() != nil {
		return false, nil //nolint:nilerr // The turn was stopped meanwhile, and its caller ends it as that.
	}
	ending.Record.TraceId = recordedTrace(ctx)

	err = t.Journal.Commit(func(log *thread.Log) {
		overtaken := log.Turn.Need() != thread.NeedsNothing || log.Turn.StopReason != ""
		if outcome == nil && overtaken {
			return
		}
		ended = true
		for _, call := range openCalls {
			result := results[call.GetId()]
			if result == nil {
				result = abortedItem(call, log.Turn.HeldBack(call.GetId()))
			}
			log.AddResult(result)
		}
		t.close(log, ending)
	})
	if ended && err == nil {
		t.traceEnding(ctx, ending.Record)
		for _, cleanUp := range t.Extensions.Cleanup {
			cleanUp(ctx, t.info, ending)
		}
	}
	return ended, err
}

// close ends a turn whose calls all have their results, with what hooks have added to its ending.
func (t *runner) close(log *thread.Log, ending *extension.Ending) {
	for _, input := range slices.Clone(log.Turn.Pending) {
		if ending.RefusePending != "" && len(input.GetInput().GetParts()) > 0 {
			log.Refuse(input, ending.RefusePending)
		}
	}
	for _, message := range ending.Warnings {
		log.Warn(message)
	}
	ending.Record.Profile, ending.Record.EndTime = t.clock.Complete(), timestamppb.Now()
	last := log.Turn
	log.End(ending.Record, ending.Parting)
	for _, follow := range ending.Sequels {
		follow(log, last)
	}
}

func abortedItem(call *spindlev1.Item, heldBack bool) *spindlev1.Item {
	began, detail := call.GetEndTime().AsTime(), "it may have had part of its effect"
	if heldBack {
		detail = "it was not approved, and did not run"
	}
	return resultItem(call, nil, fmt.Errorf("%w after %.1f seconds; %s", errAborted, time.Since(began).Seconds(), detail), began)
}

func (t *runner) conclude(turn *thread.Turn, outcome error) *spindlev1.Turn {
	record := proto.CloneOf(turn.Record)
	record.Settings = settings.Brief(t.info.Settings)
	failure, explained := errors.AsType[*fault.Turn](outcome)
	if refusal, ok := errors.AsType[*fault.Request](outcome); ok && !explained {
		// The executor refuses the thread's sandbox, as when a path of its settings is gone.
		failure, explained = &fault.Turn{Code: spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE, Message: refusal.Error()}, true
	}
	switch {
	case outcome == nil:
		record.Status, record.Answer = spindlev1.TurnStatus_TURN_STATUS_COMPLETED, turn.Answer
	case turn.StopReason != "":
		record.Status, record.AbortReason = spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED, turn.StopReason
	case explained:
		record.Status, record.Error = spindlev1.TurnStatus_TURN_STATUS_FAILED, failure.Proto()
	default:
		t.Logger.Error("a turn failed", "error", outcome)
		record.Status = spindlev1.TurnStatus_TURN_STATUS_FAILED
		record.Error = &spindlev1.Error{Code: spindlev1.ErrorCode_ERROR_CODE_INTERNAL, Message: "internal error: the orchestrator's log has the cause"}
	}
	return record
}
