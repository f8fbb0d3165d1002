package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

const maxToolErrorBytes = 16 << 10

// A toolbox is one step's tools.
type toolbox []extension.Tool

// toolbox returns the tools as a model is offered them.
func (t *runner) toolbox(model *samplerv1.Model) (tools toolbox) {
	info := t.info
	if model != info.Model {
		info = new(*info)
		info.Model = model
	}
	for _, offer := range t.Extensions.Tools {
		tools = append(tools, offer(info)...)
	}
	for _, arrange := range t.Extensions.Arrangers {
		tools = arrange(info, tools)
	}
	return tools
}

func (b toolbox) specs() (specs []*samplerv1.Tool) {
	for _, tool := range b {
		if !tool.ForUser && !tool.Deferred {
			specs = append(specs, tool.Spec)
		}
	}
	return specs
}

// find returns a call's tool or, if there is none, one that says so.
func (b toolbox) find(call *spindlev1.ToolCall) extension.Tool {
	for _, tool := range b {
		if tool.ForUser == call.GetByUser() && tool.Spec.GetName() == call.GetName() && tool.Spec.GetNamespace() == call.GetNamespace() {
			return tool
		}
	}
	// A model that takes no namespaces knows a tool by its flat name.
	wanted := toolname.Of(call)
	var names []string
	for _, tool := range b {
		switch name := toolname.Of(tool.Spec); {
		case tool.ForUser != call.GetByUser():
		case name == wanted:
			return tool
		case !tool.Deferred:
			names = append(names, name)
		}
	}
	return extension.Tool{Parallel: extension.Always, Run: func(context.Context, extension.Call) (*spindlev1.ToolResult, error) {
		return nil, fmt.Errorf("there is no tool %q: the tools are %s", wanted, strings.Join(names, ", "))
	}}
}

// address finds a call's tool, and writes into the call that tool's own name, and which executor may run it.
func (t *runner) address(tools toolbox, call *spindlev1.ToolCall) (tool extension.Tool, to thread.Address) {
	if tool = tools.find(call); tool.Spec != nil {
		call.Namespace, call.Name = tool.Spec.GetNamespace(), tool.Spec.GetName()
	}
	if tool.OnExecutor {
		to = t.Thread.Executor.Address()
		call.ExecutorIncarnation, call.WorkspaceGeneration = to.Incarnation, to.Generation
	}
	return tool, to
}

// An openCall is in the log, and has no result there.
type openCall struct {
	item *spindlev1.Item
	tool extension.Tool
	// address is the one that the log has for it, and inherited whether an earlier owner may have sent it there.
	address   thread.Address
	inherited bool
}

// dispatch starts one of the model's calls, or the user's.
func (t *runner) dispatch(ctx context.Context, call openCall) {
	info := t.info
	log := t.newCallJournal(info, call)
	t.calls.start(ctx, log, call.tool, call.item.GetToolCall(), func() (*spindlev1.Item, error) { return t.perform(ctx, info, call, log) })
}

// perform is the one path of every call. It returns the result or, for a call that was abandoned, none. An error ends the turn.
func (t *runner) perform(ctx context.Context, info *extension.Turn, call openCall, log *callJournal) (*spindlev1.Item, error) {
	name := toolname.Of(call.tool.Spec)
	ctx, span := t.traceCall(ctx, name, call.item)
	defer span.End()
	log.began = time.Now()
	result, err := t.runTool(ctx, info, call, log)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if errors.Is(err, fault.ErrFenced) {
		return nil, err
	}
	item := resultItem(call.item, result, err, log.began)
	traceResult(span, item.GetToolResult())
	for _, observe := range t.Extensions.ToolEnded {
		observe(cmp.Or(call.tool.Family, name), item.GetToolResult().GetStatus(), time.Since(log.began))
	}
	if failure, ok := errors.AsType[*fault.Turn](err); ok {
		return item, failure
	}
	return item, nil
}

func (t *runner) runTool(ctx context.Context, info *extension.Turn, call openCall, log *callJournal) (result *spindlev1.ToolResult, _ error) {
	preview := text.NewWriter(func(output string) {
		delta := &spindlev1.Delta{ItemId: call.item.GetId(), Kind: spindlev1.DeltaKind_DELTA_KIND_COMMAND_OUTPUT, Text: output}
		t.Journal.Deltas(&spindlev1.Event{Time: timestamppb.Now(), TurnId: call.item.GetTurnId(), Kind: &spindlev1.Event_Delta{Delta: delta}})
	})
	run := func(ctx context.Context, final extension.Call) (*spindlev1.ToolResult, error) {
		log.call = final
		return call.tool.Run(ctx, final)
	}
	for _, intercept := range slices.Backward(t.Extensions.Interceptors) {
		next := run
		run = func(ctx context.Context, given extension.Call) (*spindlev1.ToolResult, error) {
			return intercept(ctx, info, call.tool, given, next)
		}
	}
	err := t.guard(func() (err error) {
		result, err = run(ctx, extension.Call{ID: call.item.GetId(), ToolCall: call.item.GetToolCall(), CallLog: log, Preview: preview})
		return err
	})
	return result, err
}

// resultItem answers a call with what its tool returned. An error takes the place of a result's parts.
func resultItem(call *spindlev1.Item, result *spindlev1.ToolResult, err error, began time.Time) *spindlev1.Item {
	detail := result.GetDetail()
	switch {
	case err == nil:
		result.Status = spindlev1.ToolStatus_TOOL_STATUS_COMPLETED
	case errors.Is(err, errAborted):
		result = extension.TextResult(errorText(err))
		result.Status = spindlev1.ToolStatus_TOOL_STATUS_ABORTED
	case errors.Is(err, sandbox.ErrUnknownOutcome):
		result = extension.TextResult("The outcome of this call is unknown: " + errorText(err) +
			"\nIt may have run in full, in part or not at all, and it was not run again. Check its effects before you repeat it.")
		result.Status = spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME
	case errors.Is(err, extension.ErrDeclined):
		result = extension.TextResult(errorText(err))
		result.Status = spindlev1.ToolStatus_TOOL_STATUS_DECLINED
	default:
		result = extension.TextResult(errorText(err))
		result.Status = spindlev1.ToolStatus_TOOL_STATUS_FAILED
	}
	result.CallId, result.Detail = call.GetId(), detail
	return &spindlev1.Item{StartTime: timestamppb.New(began), EndTime: timestamppb.Now(), Kind: &spindlev1.Item_ToolResult{ToolResult: result}}
}

func errorText(err error) string {
	return text.Head(text.FromBytes([]byte(err.Error())), maxToolErrorBytes)
}

// settleCalls waits for the calls that are running, and logs their results in call order.
func (t *runner) settleCalls() (failure error) {
	if t.calls.idle() {
		return nil
	}
	defer t.clock.Begin(timing.ToolBlocking)()
	for !t.calls.idle() {
		if holdups := t.calls.await(min(t.ParkAfter, briefWait), t.holdups); len(holdups) > 0 && failure == nil {
			return parkedError{holdups}
		}
		results, err := t.calls.next()
		if len(results) == 0 {
			return err
		}
		if failure == nil {
			failure = err
		}
		// The last results share the commit that must follow in any case.
		err = t.write(t.calls.idle(), func(log *thread.Log) {
			for _, result := range results {
				log.AddResult(result)
			}
		})
		if err != nil {
			return err
		}
	}
	return failure
}
