// Package clienttools offers the model tools that a client runs. A call is a question in the
// log, so it needs no connection, and no owner, while it waits.
package clienttools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/toolschema"
)

const family = "client"

// toolsKey finds the tools among a turn's notes.
type toolsKey struct{}

// Register must come after all that offers the model tools of its own, whose names win.
func Register(registry *extension.Registry) {
	registry.Tools = append(registry.Tools, offer)
	registry.Arrangers = append(registry.Arrangers, dropNamesakes)
}

func offer(turn *extension.Turn) (tools []extension.Tool) {
	declared := turn.Settings.GetClientTools()
	if len(declared) == 0 {
		return nil
	}
	if known, ok := turn.Notes.Load(toolsKey{}); ok {
		return known.([]extension.Tool)
	}
	for _, tool := range declared {
		parameters, _ := toolschema.Fit(tool.GetInputSchema()) // The settings were checked when they were given.
		spec := &samplerv1.Tool{
			Namespace: tool.GetNamespace(), NamespaceDescription: tool.GetNamespaceDescription(), Name: tool.GetName(), Description: tool.GetDescription(),
			Input: &samplerv1.Tool_Parameters{Parameters: parameters},
		}
		if len(spec.GetName()) > toolname.MaxBytes {
			spec.Name = toolname.Marked(tool.GetName(), tool.GetName())
		}
		run := func(ctx context.Context, call extension.Call) (*spindlev1.ToolResult, error) {
			return ask(ctx, call, tool)
		}
		tools = append(tools, extension.Tool{Spec: spec, Deferred: tool.GetDeferLoading(), Family: family, Run: run})
	}
	turn.Notes.Store(toolsKey{}, tools)
	return tools
}

// dropNamesakes leaves out, with a warning, a client's tool that has the name of another.
func dropNamesakes(turn *extension.Turn, tools []extension.Tool) []extension.Tool {
	if len(turn.Settings.GetClientTools()) == 0 {
		return tools
	}
	taken := map[string]bool{}
	for i := range tools {
		if tools[i].Family == "" && !tools[i].ForUser {
			taken[toolname.Of(tools[i].Spec)] = true
		}
	}
	return slices.DeleteFunc(tools, func(tool extension.Tool) bool {
		clashes := tool.Family == family && taken[toolname.Of(tool.Spec)]
		if clashes && turn.Journal != nil { // A prewarm has none.
			_ = turn.Journal.Stage(func(log *thread.Log) { // After an error, no step follows.
				log.WarnOnce(fmt.Sprintf("the client's tool %s is left out, since Spindle has one of that name", toolname.Of(tool.Spec)))
			})
		}
		return clashes
	})
}

func ask(ctx context.Context, call extension.Call, tool *spindlev1.ClientTool) (*spindlev1.ToolResult, error) {
	arguments, err := call.Object()
	if err != nil {
		return nil, err
	}
	answer, err := call.Ask(ctx, &spindlev1.Question{Kind: &spindlev1.Question_ClientTool{
		ClientTool: &spindlev1.ClientToolCall{Namespace: tool.GetNamespace(), Name: tool.GetName(), Arguments: arguments},
	}})
	switch {
	case err != nil:
		return nil, err
	case extension.Accepted(answer):
		return &spindlev1.ToolResult{Parts: answer.GetParts()}, nil
	case answer.GetDecision() == spindlev1.Decision_DECISION_EXPIRED:
		return nil, errors.New("the client did not answer in time. It may have run the call all the same")
	}
	return nil, errors.New(strings.TrimSuffix("the client reports a failure: "+extension.TextOf(answer), ": "))
}
