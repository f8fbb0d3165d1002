package scripted

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func (p *prompt) readResponses() {
	p.instructions, p.schema = p.fields["instructions"].Str, p.fields["text"].Get("format.schema").Raw
	tools, input := p.fields["tools"], p.fields["input"].Array()
	if p.lite {
		if tools.Exists() || p.instructions != "" || p.fields["parallel_tool_calls"].Bool() {
			p.refuse("A Lite model takes its tools and instructions as input, and makes no parallel calls.")
		}
		if len(input) > 0 && input[0].Get("type").Str == "additional_tools" {
			tools, input = input[0].Get("tools"), input[1:]
		}
		if len(input) > 0 && input[0].Get("role").Str == "developer" {
			p.instructions, input = readResponsesItem(input[0]).Text, input[1:]
		}
	}
	if last := len(input) - 1; last >= 0 && input[last].Get("type").Str == "compaction_trigger" {
		p.compacts, input = true, input[:last]
	}
	for _, tool := range tools.Array() {
		if kind := tool.Get("type").Str; kind == "namespace" {
			p.addNamespace(tool)
		} else if kind != "web_search" || p.lite { // That is the provider's own, which the Lite form lacks.
			p.addTool(kind, tool, "parameters")
		}
	}
	for _, item := range input {
		p.input = append(p.input, readResponsesItem(item))
	}
}

func (p *prompt) addNamespace(namespace gjson.Result) {
	name, tools := namespace.Get("name").Str, namespace.Get("tools").Array()
	if name == "functions" {
		name = ""
	} else if !legalName.MatchString(name) || slices.ContainsFunc(p.tools, func(tool Tool) bool { return tool.Namespace == name }) {
		p.refuse("The namespace %q is illegal or repeated.", name)
	}
	if len(tools) == 0 || !namespace.Get("description").Exists() {
		p.refuse("The namespace %q needs a description and a tool.", name)
	}
	for _, tool := range tools {
		p.addTool(tool.Get("type").Str, tool, "parameters")
		p.tools[len(p.tools)-1].Namespace = name
	}
}

func readResponsesItem(raw gjson.Result) Item {
	if raw.Type == gjson.String {
		return Item{Type: "message", Role: "user", Text: raw.Str, Raw: raw.Raw, texts: []string{raw.Str}}
	}
	fields := raw.Map()
	item := Item{
		Type:      cmp.Or(fields["type"].Str, "message"),
		Role:      fields["role"].Str,
		Phase:     fields["phase"].Str,
		CallID:    fields["call_id"].Str,
		Namespace: fields["namespace"].Str,
		Name:      fields["name"].Str,
		Arguments: cmp.Or(fields["arguments"].Str, fields["input"].Str),
		Encrypted: fields["encrypted_content"].Str,
		Raw:       raw.Raw,
	}
	for _, name := range []string{"summary", "content", "output"} {
		item.addParts(fields[name])
	}
	if item.Type == "compaction" {
		payload, _, _ := strings.Cut(item.Encrypted, ".")
		summary, _ := base64.StdEncoding.DecodeString(payload) // The seal's check refuses what is not the model's own.
		item.Text = string(summary)
	}
	return item
}
