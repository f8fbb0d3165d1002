package turn

import (
	"context"
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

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
