package codemode

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

// maxInputBytes bounds one call's input, which goes into the log.
const maxInputBytes = 1 << 20

var errAbandoned = errors.New("the call's turn ended before the script got its result. It may have run, and was not run again")

// serve starts a cell's calls for the rest of the turn, unless that is being done.
func (w *watch) serve(cellID string) {
	if _, already := w.served.LoadOrStore(cellID, true); already {
		return
	}
	done := w.turn.Nest.Expect()
	w.turn.Go(func(ctx context.Context) {
		defer done()
		defer w.served.Delete(cellID) // After a failure, the next wait tries again.
		for after := int32(0); ; {
			made, err := w.turn.Sandboxes[0].Impatient().AwaitCellCalls(ctx, cellID, after)
			if err != nil || made.GetEnded() || w.startCalls(ctx, cellID, made.GetCalls()) != nil {
				return
			}
			for _, call := range made.GetCalls() {
				after = call.GetNumber()
			}
		}
	})
}

func (r runner) startCalls(ctx context.Context, cellID string, made []*executorv1.CellCall) error {
	var calls []*spindlev1.ToolCall
	for _, one := range made {
		call := &spindlev1.ToolCall{ParentCallId: cellID, NestedNumber: one.GetNumber(), Arguments: one.GetInput(), Freeform: one.GetFreeform()}
		switch i, known := r.offer.byName[one.GetTool()]; {
		case !known:
			settle(ctx, r.turn, call, nil, fmt.Errorf("there is no longer a tool %.100q", one.GetTool()))
		case len(call.GetArguments()) > maxInputBytes:
			settle(ctx, r.turn, call, nil, fmt.Errorf("a call's input may have at most %d KiB", maxInputBytes>>10))
		default:
			call.Namespace, call.Name = r.offer.tools[i].spec.GetNamespace(), r.offer.tools[i].spec.GetName()
			calls = append(calls, call)
		}
	}
	over, err := r.turn.Nest.Start(ctx, calls...)
	for _, call := range over {
		settle(ctx, r.turn, call, nil, errAbandoned)
	}
	return err
}

// answer gives a script the result of its call.
func answer(ctx context.Context, turn *extension.Turn, call *spindlev1.ToolCall, result *spindlev1.ToolResult) {
	value, err := valueOf(ctx, turn.Blobs, result)
	settle(ctx, turn, call, value, err)
}

// settle resolves a call's promise to a value or, given a failure, rejects it.
func settle(ctx context.Context, turn *extension.Turn, call *spindlev1.ToolCall, value any, failure error) {
	encoded, err := json.Marshal(value)
	if failure = cmp.Or(failure, err); failure != nil {
		encoded, _ = json.Marshal(failure.Error()) // It is a string.
	}
	// If the executor is gone, so is the cell, and its exec or wait says so.
	_ = turn.Sandboxes[0].Impatient().AnswerCellCall(ctx, &executorv1.AnswerCellCallRequest{
		CellId: call.GetParentCallId(), Number: call.GetNestedNumber(), Value: encoded, Failed: failure != nil,
	})
}

// valueOf returns a result as a script gets it: its JSON, an object for an image, or else its text.
func valueOf(ctx context.Context, blobs extension.Blobs, result *spindlev1.ToolResult) (any, error) {
	said := extension.TextOf(result)
	switch value := extension.ValueOf(result); {
	case value != nil:
		return value, nil
	case result.GetStatus() != spindlev1.ToolStatus_TOOL_STATUS_COMPLETED || result.GetWithheld():
		return nil, errors.New(said)
	}
	for _, part := range result.GetParts() {
		if image := part.GetImage(); image != nil {
			data, err := blobs.Get(ctx, image.GetSha256())
			value := map[string]string{"image_url": "data:" + image.GetMediaType() + ";base64," + base64.StdEncoding.EncodeToString(data), "detail": "high"}
			if image.GetOriginalDetail() {
				value["detail"] = "original"
			}
			if said != "" {
				value["output_hint"] = said
			}
			return value, err
		}
	}
	return said, nil
}
