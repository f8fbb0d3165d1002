// Package codemode gives the model exec and wait, with which it calls its other tools from JavaScript.
// Each script is a cell on the executor. This package carries its calls to the turn, and their results back.
package codemode

import (
	"context"
	_ "embed"
	"maps"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	execName = "exec"
	// execGrammar takes any text that is not empty.
	execGrammar = "start: SOURCE\nSOURCE: /[\\s\\S]+/\n"
)

//go:embed exec.md
var execDescription string

type execArgs struct {
	Input string `json:"input" jsonschema:"The JavaScript source."`
}

type waitArgs struct {
	CellID      cellID   `json:"cell_id" jsonschema:"The cell ID that exec returned."`
	YieldTimeMS *float64 `json:"yield_time_ms,omitempty" jsonschema:"How long to wait for it to end. The default is 10000."`
	MaxTokens   float64  `json:"max_tokens,omitempty" jsonschema:"The most output to return, by default 10000 tokens. The middle is left out."`
	Terminate   bool     `json:"terminate,omitempty" jsonschema:"End the script, and abort its calls."`
}

// A History has what a thread has done, further back than its session remembers.
type History interface {
	Scan(ctx context.Context, key thread.Key, after, through int64, see func(*spindlev1.Event)) error
}

type feature struct {
	history History
	exec    extension.Function[execArgs]
	wait    extension.Function[waitArgs]
}

// Extension offers the tools to models whose tool mode asks for them. It must come before whatever cancels a turn's abandoned calls.
func Extension(history History) extension.Extension {
	f := &feature{
		history: history, exec: extension.NewFunction[execArgs](execName, ""),
		wait: extension.NewFunction[waitArgs]("wait", "Waits for a script that exec has left running, and returns the output that is new. Use it only with a cell ID."),
	}
	return func(registry *extension.Registry) {
		registry.Arrangers = append(registry.Arrangers, f.arrange)
		registry.NestedEnded = append(registry.NestedEnded, answer)
		registry.TurnEnding = append(registry.TurnEnding, endCells)
	}
}

// arrange adds the two tools. In CODE_MODE_ONLY, it also hides those that a script can call.
func (f *feature) arrange(turn *extension.Turn, tools []extension.Tool) []extension.Tool {
	mode := turn.Model.GetToolMode()
	if mode < spindlev1.ToolMode_TOOL_MODE_CODE_MODE || len(turn.Sandboxes) == 0 {
		return tools
	}
	r := runner{feature: f, turn: turn, offer: f.offerFor(turn, tools)}
	for i, tool := range tools {
		tools[i].Deferred = tool.Deferred || mode == spindlev1.ToolMode_TOOL_MODE_CODE_MODE_ONLY && callable(tool)
	}
	fromJSON := f.exec.Bind(func(ctx context.Context, call extension.Call, args execArgs) (*spindlev1.ToolResult, error) {
		return r.start(ctx, call, args.Input)
	})
	exec := func(ctx context.Context, call extension.Call) (*spindlev1.ToolResult, error) {
		if call.GetFreeform() {
			return r.start(ctx, call, call.GetArguments())
		}
		return fromJSON(ctx, call)
	}
	return slices.Insert(tools, 0,
		extension.Tool{Spec: r.offer.exec, Nests: true, OnExecutor: true, Run: exec},
		extension.Tool{Spec: f.wait.Spec(turn), Nests: true, Run: f.wait.Bind(r.resume)})
}

func (f *feature) execSpec(turn *extension.Turn, description string) *samplerv1.Tool {
	spec := &samplerv1.Tool{Name: execName, Description: description, Input: &samplerv1.Tool_Grammar{Grammar: execGrammar}}
	if !turn.Model.GetAcceptsFreeformTools() {
		spec.Input = f.exec.Spec(turn).GetInput()
	}
	return spec
}

// endCells has a turn that is stopped, or fails, take the thread's running scripts with it.
func endCells(_ context.Context, turn *extension.Turn, ending *extension.Ending) {
	if ending.Record.GetStatus() != spindlev1.TurnStatus_TURN_STATUS_COMPLETED {
		_ = turn.Journal.Read(func(log *thread.Log) { // After an error, the turn does not end here.
			ending.Abandoned = slices.AppendSeq(ending.Abandoned, maps.Values(log.Scripts.Cells))
		})
	}
}
