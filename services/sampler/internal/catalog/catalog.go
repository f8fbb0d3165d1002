// Package catalog has what Spindle knows about models, and what it tells them.
// Every model that it returns is the caller's to change.
package catalog

import (
	_ "embed"
	"regexp"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// What is assumed of a model that is not in the catalog.
const (
	defaultContextWindow    = 128_000
	defaultToolOutputTokens = 10_000
)

var (
	//go:embed models.json
	modelsJSON []byte
	//go:embed instructions.md
	baseInstructions string
	//go:embed patches.md
	patchInstructions string

	snapshotDate = regexp.MustCompile(`-\d{4}-\d\d-\d\d$`)
)

var bundled = sync.OnceValue(func() []*samplerv1.Model {
	var list samplerv1.ListModelsResponse
	if err := protojson.Unmarshal(modelsJSON, &list); err != nil {
		panic("the bundled models.json is broken: " + err.Error())
	}
	return list.GetModels()
})

// Names lists the catalog, hidden models included.
func Names() []string {
	var names []string
	for _, model := range bundled() {
		names = append(names, model.GetName())
	}
	return names
}

// Lookup returns a model's entry, which its dated snapshots share, or else the defaults.
func Lookup(name string) *samplerv1.Model {
	undated := snapshotDate.ReplaceAllString(name, "")
	for _, entry := range bundled() {
		if entry.GetName() == undated {
			model := proto.CloneOf(entry)
			model.Name, model.Known, model.Instructions = name, true, baseInstructions
			return model
		}
	}
	return &samplerv1.Model{
		Name:        name,
		DisplayName: name,
		Description: "Not in Spindle's catalog, so cautious defaults apply.",
		// Without a grammar to hold it to the format, a model needs it explained.
		Instructions:      baseInstructions + "\n" + patchInstructions,
		ContextWindow:     defaultContextWindow,
		AcceptsImages:     true,
		ParallelToolCalls: true,
		ToolOutputTokens:  defaultToolOutputTokens,
	}
}

// Scripted returns the scripted model. It can do all that the default model
// can, under any name, and always shows that it is scripted.
func Scripted(name string) *samplerv1.Model {
	model := Lookup(config.DefaultModel)
	model.Name, model.DisplayName = name, name+" (scripted, not a real model)"
	if name == config.ScriptedModel {
		model.DisplayName = "Scripted (not a real model)"
	}
	model.Description = "Plays a script, or echoes its input. It costs nothing and needs no key."
	return model
}
