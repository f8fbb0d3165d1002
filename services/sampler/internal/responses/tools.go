package responses

import (
	"cmp"
	"encoding/json"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// defaultNamespace is where a model sees the tools that have none.
const defaultNamespace = "functions"

type namespace struct {
	Type        string `json:"type"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Strict      *bool           `json:"strict,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Format      *grammar        `json:"format,omitempty"`
}

type grammar struct {
	Type       string `json:"type"`
	Syntax     string `json:"syntax"`
	Definition string `json:"definition"`
}

// writeTools lists the tools. A namespace stands, with all its tools, where its first does.
func (e *encoder) writeTools(tools []*samplerv1.Tool) {
	members := map[string][]int{}
	for i, t := range tools {
		members[t.GetNamespace()] = append(members[t.GetNamespace()], i)
	}
	separator := "["
	for i, t := range tools {
		// The Lite form has no tool outside a namespace.
		if t.GetNamespace() == "" && (!e.model.GetResponsesLite() || !e.model.GetAcceptsToolNamespaces()) {
			e.body.Syntax(separator)
			e.body.Tool(i, encodeTool(t))
		} else if group := members[t.GetNamespace()]; group[0] == i {
			e.body.Syntax(separator)
			e.writeNamespace(tools, group)
		}
		separator = ","
	}
	e.body.Syntax("]")
}

func (e *encoder) writeNamespace(tools []*samplerv1.Tool, members []int) {
	head := namespace{Type: "namespace", Name: defaultNamespace}
	if first := tools[members[0]]; first.GetNamespace() != "" {
		head.Name, head.Description = first.GetNamespace(), cmp.Or(first.GetNamespaceDescription(), "The tools of "+first.GetNamespace()+".")
	}
	e.body.Open(head)
	separator := `,"tools":[`
	for _, i := range members {
		e.body.Syntax(separator)
		e.body.Tool(i, encodeTool(tools[i]))
		separator = ","
	}
	e.body.Syntax("]}")
}

func encodeTool(t *samplerv1.Tool) any {
	if t.GetSearch() != nil {
		return encodeSearch(t.GetSearch())
	}
	encoded := tool{Name: t.GetName(), Description: t.GetDescription()}
	if _, freeform := t.GetInput().(*samplerv1.Tool_Grammar); freeform {
		encoded.Type = "custom"
		if t.GetGrammar() != "" {
			encoded.Format = &grammar{Type: "grammar", Syntax: "lark", Definition: t.GetGrammar()}
		}
		return encoded
	}
	// Strict is this API's default, and would make every optional parameter required.
	encoded.Type, encoded.Strict, encoded.Parameters = "function", new(false), wire.Parameters(t)
	return encoded
}
