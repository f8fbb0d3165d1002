package turn

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const maxToolErrorBytes = 16 << 10

// A callPath is the one way of every call, whoever has made it. It never changes,
// and is all that the calls' goroutines have of the turn: the runner is its own goroutine's.
type callPath struct {
	hooks     *extension.CallHooks
	journal   Journal
	executor  *sandbox.Thread
	parkAfter time.Duration
	tracer    trace.Tracer
	logger    *slog.Logger
}

func newCallPath(c Config) *callPath {
	return &callPath{hooks: &c.Extensions.CallHooks, journal: c.Journal, executor: c.Thread.Executor, parkAfter: c.ParkAfter, tracer: c.Tracer, logger: c.Logger}
}

// An openCall is in the log, and has no result there.
type openCall struct {
	item *spindlev1.Item
	tool extension.Tool
	// address is the one that the log has for it, and inherited whether an earlier owner may have sent it there.
	address   thread.Address
	inherited bool
}

// address finds a call's tool, and writes into the call that tool's own name, and which executor may run it.
func (p *callPath) address(tools toolbox, call *spindlev1.ToolCall) (tool extension.Tool, to thread.Address) {
	if tool = tools.find(call); tool.Spec != nil {
		call.Namespace, call.Name = tool.Spec.GetNamespace(), tool.Spec.GetName()
	}
	if tool.OnExecutor {
		to = p.executor.Address()
		call.ExecutorIncarnation, call.WorkspaceGeneration = to.Incarnation, to.Generation
	}
	return tool, to
}

// perform returns the result or, for a call that was abandoned, none. An error ends the turn.
func (p *callPath) perform(ctx context.Context, info *extension.Turn, call openCall, log *callJournal) (*spindlev1.Item, error) {
	name := toolname.Of(call.tool.Spec)
	ctx, span := p.traceCall(ctx, name, call.item)
	defer span.End()
	log.began = time.Now()
	result, err := p.runTool(ctx, info, call, log)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if errors.Is(err, fault.ErrFenced) {
		return nil, err
	}
	item := resultItem(call.item, result, err, log.began)
	traceResult(span, item.GetToolResult())
	for _, observe := range p.hooks.ToolEnded {
		observe(cmp.Or(call.tool.Family, name), item.GetToolResult().GetStatus(), time.Since(log.began))
	}
	if failure, ok := errors.AsType[*fault.Turn](err); ok {
		return item, failure
	}
	return item, nil
}

func (p *callPath) runTool(ctx context.Context, info *extension.Turn, call openCall, log *callJournal) (result *spindlev1.ToolResult, _ error) {
	preview := text.NewWriter(func(output string) {
		delta := &spindlev1.Delta{ItemId: call.item.GetId(), Kind: spindlev1.DeltaKind_DELTA_KIND_COMMAND_OUTPUT, Text: output}
		p.journal.Deltas(&spindlev1.Event{Time: timestamppb.Now(), TurnId: call.item.GetTurnId(), Kind: &spindlev1.Event_Delta{Delta: delta}})
	})
	run := func(ctx context.Context, final extension.Call) (*spindlev1.ToolResult, error) {
		log.call = final
		return call.tool.Run(ctx, final)
	}
	for _, intercept := range slices.Backward(p.hooks.Interceptors) {
		next := run
		run = func(ctx context.Context, given extension.Call) (*spindlev1.ToolResult, error) {
			return intercept(ctx, info, call.tool, given, next)
		}
	}
	err := guard(p.logger, func() (err error) {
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
