package turn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func nameOf(model *samplerv1.Model) *spindlev1.ModelName {
	return &spindlev1.ModelName{Provider: model.GetProvider(), Model: model.GetName()}
}

// chooseModel makes the model of the turn's settings its own.
func (t *runner) chooseModel(ctx context.Context) error {
	entry, err := t.Sampler.Lookup(ctx, t.info.Settings.GetModelProvider(), t.info.Settings.GetModel())
	if err != nil {
		return err
	}
	if chosen := t.info.Settings; chosen.GetModel() != entry.GetName() || chosen.GetModelProvider() != entry.GetProvider() { // As for "ollama/NAME".
		t.info.Settings = proto.CloneOf(chosen)
		t.info.Settings.Model, t.info.Settings.ModelProvider = entry.GetName(), entry.GetProvider()
	}
	t.info.Model = adjusted(entry, t.info.Settings)
	return nil
}

// adjusted returns a catalog entry with what the settings say in place of it.
func adjusted(entry *samplerv1.Model, chosen *spindlev1.Settings) *samplerv1.Model {
	model := proto.CloneOf(entry)
	model.Instructions = cmp.Or(chosen.GetBaseInstructions(), model.GetInstructions())
	model.ToolMode = cmp.Or(chosen.GetToolMode(), model.GetToolMode())
	if window := int64(chosen.GetModelContextWindow()); window > 0 {
		forResponse := min(entry.GetContextWindow()-entry.GetAutoCompactTokens(), window/4)
		model.ContextWindow, model.AutoCompactTokens = window, window-forResponse
	}
	limit := cmp.Or(int64(chosen.GetModelAutoCompactTokenLimit()), model.GetAutoCompactTokens())
	model.AutoCompactTokens = min(limit, model.GetContextWindow()*9/10)
	// One output must not be enough to fill a small context.
	model.ToolOutputTokens = cmp.Or(int64(chosen.GetToolOutputTokenLimit()), min(model.GetToolOutputTokens(), max(model.GetContextWindow()/4, 1)))
	return model
}

// usable returns the entry of a model that is not the one of the settings, or nil if it is unknown, not allowed, or has had an outage in this turn.
func (t *runner) usable(entry *samplerv1.Model, err error) *samplerv1.Model {
	if err != nil || t.down[entry.GetProvider()+"/"+entry.GetName()] || !settings.AllowsModel(t.info.Requirements, entry.GetProvider(), entry.GetName()) ||
		proto.Equal(nameOf(entry), nameOf(t.info.Model)) {
		return nil
	}
	// The settings' window was meant for their own model.
	return adjusted(entry, &spindlev1.Settings{BaseInstructions: t.info.Settings.GetBaseInstructions(), ToolOutputTokenLimit: t.info.Settings.GetToolOutputTokenLimit(), ToolMode: t.info.Settings.GetToolMode()})
}

// fallback returns the model that stands in for the turn's, or nil.
func (t *runner) fallback(ctx context.Context) *samplerv1.Model {
	if named := t.info.Model.GetFallback(); named != nil {
		return t.usable(t.Sampler.Lookup(ctx, named.GetProvider(), named.GetModel()))
	}
	return nil
}

// fallBack goes on with another model for the rest of the turn.
func (t *runner) fallBack(to *samplerv1.Model, cause *spindlev1.Error) error {
	warning := fmt.Sprintf("%s has an outage, so %s takes over for this turn: %s", t.info.Model.GetName(), to.GetName(), cause.GetMessage())
	t.replaceModel(to)
	t.room = room{}
	return t.Journal.Stage(func(log *thread.Log) { log.Warn(warning) })
}

// resumeFallback goes back to the model of the turn's last step, if an earlier owner had fallen back to it.
// That takes two steps: a first one under another model is a compaction by the last turn's.
func (t *runner) resumeFallback(ctx context.Context, steps int32) {
	if steps < 2 {
		return
	}
	first := t.info
	for !proto.Equal(nameOf(t.info.Model), first.EarlierModel) {
		next := t.fallback(ctx)
		if next == nil {
			t.info, t.down = first, map[string]bool{}
			return
		}
		t.replaceModel(next)
	}
	t.info.EarlierModel = first.EarlierModel
}

func (t *runner) replaceModel(to *samplerv1.Model) {
	info, from := *t.info, t.info.Model
	t.down[from.GetProvider()+"/"+from.GetName()] = true
	info.Model, info.EarlierModel, info.Settings = to, nameOf(from), proto.CloneOf(info.Settings)
	info.Settings.Model, info.Settings.ModelProvider = to.GetName(), to.GetProvider()
	if !slices.Contains(to.GetReasoningEfforts(), info.Settings.GetReasoningEffort()) {
		info.Settings.ReasoningEffort = ""
	}
	t.info = &info
}
