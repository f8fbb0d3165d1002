// Package catalog has what Spindle knows about models, and what it tells them.
// Every model that it returns is the caller's to change.
package catalog

import (
	"cmp"
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// What is assumed of a model that is not in the catalog.
const (
	defaultContextWindow    = 128_000
	defaultToolOutputTokens = 10_000
	// defaultMaxOutputTokens is for the Messages API, which wants a limit in each request.
	defaultMaxOutputTokens = 16_384
)

var (
	//go:embed models.json
	modelsJSON []byte
	//go:embed instructions.md
	baseInstructions string
	//go:embed patches.md
	patchInstructions string

	snapshotDate = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)
)

// bundled has each entry's maker as its provider.
var bundled = sync.OnceValue(func() []*samplerv1.Model {
	var list samplerv1.ListModelsResponse
	if err := protojson.Unmarshal(modelsJSON, &list); err != nil {
		panic("the bundled models.json is broken: " + err.Error())
	}
	return list.GetModels()
})

// A Catalog has one provider's models. Of what is said of a model, the operator's word
// counts most, then the provider's own list, and then what Spindle comes with.
type Catalog struct {
	id, origin string
	settings   config.Provider
	listed     atomic.Pointer[map[string]config.Model]
}

// New returns the catalog of a provider, whose WireAPI must be set.
func New(id, origin string, settings config.Provider) *Catalog {
	c := &Catalog{id: id, origin: origin, settings: settings}
	c.listed.Store(&map[string]config.Model{})
	return c
}

// Models lists the catalog, hidden models included, without their instructions.
func (c *Catalog) Models() []*samplerv1.Model {
	var names []string
	for _, entry := range bundled() {
		if c.isMakersAPI(entry) {
			names = append(names, entry.GetName())
		}
	}
	if c.settings.WireAPI == config.WireScripted {
		names = []string{config.ScriptedModel}
	}
	others := slices.AppendSeq(slices.Collect(maps.Keys(c.settings.Models)), maps.Keys(*c.listed.Load()))
	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(name string) bool { return slices.Contains(names, name) })
	var models []*samplerv1.Model
	for _, name := range append(names, others...) {
		models = append(models, c.describe(name))
	}
	return models
}

// Model returns a model's entry, or else the defaults.
func (c *Catalog) Model(name string) *samplerv1.Model {
	model := c.describe(name)
	// Without a grammar to hold it to the format, a model needs it explained.
	if model.Instructions = baseInstructions; !model.GetAcceptsFreeformTools() || bundledEntry(name) == nil && c.settings.WireAPI != config.WireScripted {
		model.Instructions += "\n" + patchInstructions
	}
	return model
}

func (c *Catalog) describe(name string) *samplerv1.Model {
	model := c.base(name)
	model.Name, model.Provider, model.Origin = name, c.id, c.origin
	if facts, ok := (*c.listed.Load())[name]; ok {
		// OpenAI's list has only names, and most are not of models that can take a turn.
		model.Hidden = model.GetHidden() || !model.GetKnown() && facts.ContextWindow == 0 && c.id == config.OpenAI && !c.settings.Gateway
		overlay(model, facts)
	}
	if facts, ok := c.settings.Models[name]; ok {
		model.Hidden = false
		overlay(model, facts)
	}
	window := model.GetContextWindow()
	if c.settings.WireAPI == config.WireMessages && model.GetMaxOutputTokens() == 0 {
		model.MaxOutputTokens = min(defaultMaxOutputTokens, window/4)
	}
	roomy := window - max(window/10, min(model.GetMaxOutputTokens(), window/4))
	model.AutoCompactTokens = min(cmp.Or(model.GetAutoCompactTokens(), roomy), roomy)
	model.ToolOutputTokens = min(defaultToolOutputTokens, window/8)
	model.RequestMaxRetries = int32(*cmp.Or(c.settings.RequestMaxRetries, new(config.DefaultRequestMaxRetries)))
	model.StreamMaxRetries = int32(*cmp.Or(c.settings.StreamMaxRetries, new(config.DefaultStreamMaxRetries)))
	model.ProviderMaxConcurrentRequests = int32(c.settings.MaxConcurrentRequests)
	model.SearchesWeb, model.ImageModel, model.Draws = c.settings.WebSearch, c.settings.ImageModel, name == c.settings.ImageModel
	model.Hidden = model.GetHidden() || model.GetDraws()
	model.Prewarms, model.CompactsRemotely = c.settings.WebSockets, c.settings.RemoteCompaction
	return model
}

func (c *Catalog) base(name string) *samplerv1.Model {
	if c.settings.WireAPI == config.WireScripted {
		return scriptedModel(name)
	}
	entry := bundledEntry(name)
	switch {
	case entry == nil:
		return &samplerv1.Model{
			DisplayName: name, Description: unknownDescription,
			ContextWindow: defaultContextWindow, AcceptsImages: true, ParallelToolCalls: true,
		}
	case c.isMakersAPI(entry):
		model := proto.CloneOf(entry)
		model.Known = true
		return model
	}
	// Through another API, only what is true of the model itself still holds.
	return &samplerv1.Model{
		Known: true, DisplayName: entry.GetDisplayName(), Description: entry.GetDescription(), ContextWindow: entry.GetContextWindow(),
		ReasoningEfforts: slices.Clone(entry.GetReasoningEfforts()), AcceptsImages: entry.GetAcceptsImages(), ParallelToolCalls: true, ToolMode: entry.GetToolMode(),
	}
}

func (c *Catalog) isMakersAPI(entry *samplerv1.Model) bool {
	return entry.GetProvider() == map[string]string{config.WireResponses: config.OpenAI, config.WireMessages: config.Anthropic}[c.settings.WireAPI]
}

// bundledEntry also knows a model by its dated snapshots, and with its maker in front.
func bundledEntry(name string) *samplerv1.Model {
	undated := snapshotDate.ReplaceAllString(name, "")
	for _, entry := range bundled() {
		if entry.GetName() == strings.TrimPrefix(undated, entry.GetProvider()+"/") {
			return entry
		}
	}
	return nil
}

// scriptedModel can do all that the newest model with direct tools can, under any name, and always shows that it is scripted.
func scriptedModel(name string) *samplerv1.Model {
	model := proto.CloneOf(bundledEntry(config.DirectModel))
	model.Known, model.DisplayName = true, name+" (scripted, not a real model)"
	if name == config.ScriptedModel {
		model.DisplayName = "Scripted (not a real model)"
	}
	model.Description = "Plays a script, or echoes its input. It costs nothing and needs no key."
	return model
}
