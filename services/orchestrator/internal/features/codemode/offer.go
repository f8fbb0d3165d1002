package codemode

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

// An offer is the tools as scripts have them. It never changes.
type offer struct {
	model *samplerv1.Model
	tools []offered
	exec  *samplerv1.Tool
	// byName has the index of each tool, by its property of `tools`.
	byName map[string]int
	names  []string
	// catalog is the JSON of ALL_TOOLS. A step that runs no script does without it.
	catalog func() string
}

type offered struct {
	spec     *samplerv1.Tool
	returns  string
	deferred bool
}

// offerKey notes a turn's last offer.
type offerKey struct{}

func callable(tool extension.Tool) bool { return !tool.ForUser && !tool.Direct }

// offerFor returns the very same offer for as long as the tools are the same, which spares each step the encoding of its setup.
func (f *feature) offerFor(turn *extension.Turn, tools []extension.Tool) *offer {
	o := &offer{model: turn.Model, tools: make([]offered, 0, len(tools))}
	for _, tool := range tools {
		if callable(tool) {
			o.tools = append(o.tools, offered{tool.Spec, tool.Returns, tool.Deferred})
		}
	}
	if noted, _ := turn.Notes.Load(offerKey{}); noted != nil {
		if last := noted.(*offer); last.model == o.model && slices.Equal(last.tools, o.tools) {
			return last
		}
	}
	o.name()
	o.exec, o.catalog = f.execSpec(turn, o.describe()), sync.OnceValue(o.list)
	turn.Notes.Store(offerKey{}, o)
	return o
}

// name gives each tool an identifier of its own.
func (o *offer) name() {
	o.byName = make(map[string]int, len(o.tools))
	for i, tool := range o.tools {
		flat := toolname.Of(tool.spec)
		name := strings.ReplaceAll(flat, "-", "_")
		if _, taken := o.byName[name]; taken {
			name = toolname.Marked(name, flat)
		}
		o.byName[name], o.names = i, append(o.names, name)
	}
}

// describe says no more of a tool than its name and value, if the model is shown that too.
func (o *offer) describe() string {
	var description strings.Builder
	description.WriteString(execDescription + "\nTools:\n")
	namespace := ""
	for i, tool := range o.tools {
		switch {
		case tool.deferred:
		case o.model.GetToolMode() == spindlev1.ToolMode_TOOL_MODE_CODE_MODE:
			fmt.Fprintf(&description, "- `tools.%s(input): Promise<%s>`\n", o.names[i], cmp.Or(tool.returns, "string"))
		default:
			if about := tool.spec.GetNamespaceDescription(); tool.spec.GetNamespace() != namespace && about != "" {
				fmt.Fprintf(&description, "\n## %s\n%s\n", tool.spec.GetNamespace(), about)
			}
			namespace = tool.spec.GetNamespace()
			fmt.Fprintf(&description, "\n### %s\n%s\n", o.names[i], o.declare(i))
		}
	}
	return description.String()
}

// declare returns a tool's description, with its signature in TypeScript.
func (o *offer) declare(i int) string {
	tool, input, grammar := o.tools[i], "input: string", ""
	if tool.spec.GetGrammar() == "" {
		input = "args: " + typeScript(tool.spec.GetParameters())
	} else {
		grammar = "\nThe string has this Lark grammar:\n```\n" + strings.TrimSpace(tool.spec.GetGrammar()) + "\n```"
	}
	return fmt.Sprintf("%s\n```ts\ntools.%s(%s): Promise<%s>\n```%s", tool.spec.GetDescription(), o.names[i], input, cmp.Or(tool.returns, "string"), grammar)
}

func (o *offer) list() string {
	type entry struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	entries := make([]entry, len(o.tools))
	for i, name := range o.names {
		entries[i] = entry{name, o.declare(i)}
	}
	encoded, _ := json.Marshal(entries) // It has only strings.
	return string(encoded)
}
