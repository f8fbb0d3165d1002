package prompt

import (
	"errors"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// These notes stand for what a model cannot be shown.
const (
	imageNote      = "[An image is left out here, because this model cannot see images.]"
	compactionNote = "[Earlier history is left out here, because another provider compacted it. Check the state of the work before you go on.]"
)

// adapt changes an item that any model may have made into one that this model can take, or returns nil.
func adapt(item *samplerv1.Item, model *samplerv1.Model) (*samplerv1.Item, error) {
	switch kind := item.GetKind().(type) {
	case *samplerv1.Item_Message:
		if role := kind.Message.GetRole(); role < spindlev1.Role_ROLE_DEVELOPER || role > spindlev1.Role_ROLE_ASSISTANT {
			return nil, errors.New("message.role is required")
		}
		if kind.Message.Content = adaptContent(kind.Message.GetContent(), model); len(kind.Message.GetContent()) == 0 {
			return nil, nil
		}
	case *samplerv1.Item_Reasoning:
		if kind.Reasoning.GetOpaque().GetOrigin() != model.GetOrigin() {
			return nil, nil
		}
	case *samplerv1.Item_Compaction:
		if kind.Compaction.GetOrigin() != model.GetOrigin() {
			return wire.Message(spindlev1.Role_ROLE_DEVELOPER, compactionNote), nil
		}
	case *samplerv1.Item_ToolCall:
		adaptCall(kind.ToolCall, model)
	case *samplerv1.Item_ToolOutput:
		kind.ToolOutput.Freeform = kind.ToolOutput.GetFreeform() && model.GetAcceptsFreeformTools()
		kind.ToolOutput.Content = adaptContent(kind.ToolOutput.GetContent(), model)
	default:
		return nil, errors.New("an item's kind is required")
	}
	return item, nil
}

// flatten takes tools out of their namespaces. The first of each says what the namespace would have.
func flatten(tools []*samplerv1.Tool) {
	introduced := map[string]bool{}
	for _, tool := range tools {
		if about := tool.GetNamespaceDescription(); about != "" && !introduced[tool.GetNamespace()] {
			tool.Description += "\n\nAbout all the tools of " + tool.GetNamespace() + ": " + about
		}
		introduced[tool.GetNamespace()] = true
		tool.Namespace, tool.NamespaceDescription, tool.Name = "", "", toolname.Of(tool)
	}
}

func adaptCall(call *samplerv1.ToolCall, model *samplerv1.Model) {
	if !model.GetAcceptsToolNamespaces() {
		call.Namespace, call.Name = "", toolname.Of(call)
	}
	switch {
	case call.GetFreeform() && !model.GetAcceptsFreeformTools():
		call.Freeform, call.Arguments = false, string(wire.JSON(map[string]string{"input": call.GetArguments()}))
	case !call.GetFreeform() && !wire.IsObject([]byte(call.GetArguments())):
		call.Arguments = "{}"
	}
}

func adaptContent(content []*samplerv1.Content, model *samplerv1.Model) []*samplerv1.Content {
	for i, piece := range content {
		if piece.GetImage() != nil && !model.GetAcceptsImages() {
			content[i] = wire.Text(imageNote)
		}
	}
	return slices.DeleteFunc(content, func(piece *samplerv1.Content) bool {
		return piece.GetImage() == nil && strings.TrimSpace(piece.GetText()) == ""
	})
}

// An order lets nothing come between a reply's calls and their outputs.
type order struct {
	// open has the ids of the calls that wait for an output, and answered is set once one of their reply's has come.
	open     map[string]bool
	answered bool
	held     []wire.Entry
}

func (o *order) push(item wire.Entry, emit func(wire.Entry)) {
	switch output := item.GetToolOutput(); {
	case output != nil && o.open[output.GetCallId()]:
		delete(o.open, output.GetCallId())
		emit(item)
		if o.answered = len(o.open) > 0; !o.answered {
			o.release(emit)
		}
	case len(o.open) == 0 || item.FromModel() && !o.answered && len(o.held) == 0:
		if call := item.GetToolCall(); call != nil {
			if o.open == nil {
				o.open = map[string]bool{}
			}
			o.open[call.GetCallId()] = true
		}
		emit(item)
	default:
		o.held = append(o.held, item)
	}
}

func (o *order) release(emit func(wire.Entry)) {
	held := o.held
	o.held = nil
	for _, item := range held {
		o.push(item, emit)
	}
}
