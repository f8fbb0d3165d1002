package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// A Catalog knows the providers' models.
type Catalog interface {
	Lookup(ctx context.Context, provider, model string) (*samplerv1.Model, error)
	List(ctx context.Context, provider string) ([]*samplerv1.Model, error)
}

// A choice is a model as settings name it.
type choice struct{ provider, model string }

// settleModel returns the entry of the model that the turn will have.
func (c *composition) settleModel(ctx context.Context, catalog Catalog) (*samplerv1.Model, error) {
	if err := c.returnToProvider(ctx, catalog); err != nil {
		return nil, err
	}
	model, err := catalog.Lookup(ctx, c.merged.GetModelProvider(), c.merged.GetModel())
	if err != nil {
		return nil, err
	}
	if broken, is := againstModel(c.requirements, model.GetProvider(), model.GetName()); is {
		if model, err = c.requireModel(ctx, catalog, broken); err != nil {
			return nil, err
		}
	}
	c.fitTo(model)
	return model, nil
}

// returnToProvider sets aside a provider that came with one of its own models, when a later layer
// names a model that it does not list and that an earlier layer's provider does.
func (c *composition) returnToProvider(ctx context.Context, catalog Catalog) (err error) {
	model, provider := c.holding(modelField, ""), c.holding(providerField, "")
	if model == nil || provider == nil || model.layer <= provider.layer || model.layer == spindlev1.Layer_LAYER_PROJECT {
		return nil
	}
	lists := func(provider, name string) bool {
		listed, failure := catalog.List(ctx, provider)
		err = cmp.Or(err, failure)
		return slices.ContainsFunc(listed, func(entry *samplerv1.Model) bool { return entry.GetName() == name })
	}
	inherited, name := c.merged.GetModelProvider(), c.merged.GetModel()
	earlier := slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool {
		return e.field != providerField || e.value.String() == inherited || e.layer >= provider.layer
	})
	if len(earlier) == 0 || lists(inherited, name) || !lists(inherited, provider.model) {
		return err
	}
	for _, e := range slices.Backward(earlier) {
		if lists(e.value.String(), name) {
			c.substitute(providerField, &spindlev1.Settings{ModelProvider: e.value.String()}, e.author, "it does not have "+name)
			break
		}
	}
	return err
}

// requireModel goes back to the latest layer's model that is allowed, or else to the first that a requirement lists.
func (c *composition) requireModel(ctx context.Context, catalog Catalog, broken rule) (*samplerv1.Model, error) {
	by, why := c.blame(broken)
	c.object(modelField, why)
	if broken.name == "allowed_model_providers" && !strings.Contains(c.merged.GetModel(), "/") {
		c.object(providerField, why)
	}
	for _, candidate := range c.candidates() {
		model, err := catalog.Lookup(ctx, candidate.provider, candidate.model)
		if err != nil && !IsUnknownProvider(err) {
			return nil, err
		}
		if err == nil && AllowsModel(c.requirements, model.GetProvider(), model.GetName()) {
			allowed := &spindlev1.Settings{ModelProvider: candidate.provider, Model: candidate.model}
			for _, f := range []*field{modelField, providerField} {
				if value, _ := f.in(allowed); !value.Equal(c.holding(f, "").value) {
					c.substitute(f, allowed, by, why)
				}
			}
			return model, nil
		}
	}
	return nil, fault.Invalid(modelField.path, "%s cannot be used, and no other is allowed: %s", c.merged.GetModel(), why)
}

func (c *composition) candidates() []choice {
	candidates := slices.Clone(c.choices)
	slices.Reverse(candidates)
	providers, models := []string{c.usual.GetModelProvider()}, []string(nil)
	for _, r := range c.requirements {
		providers, models = append(providers, r.GetAllowedModelProviders()...), append(models, r.GetAllowedModels()...)
	}
	for _, model := range append(models, c.usual.GetModel()) {
		for _, provider := range providers {
			candidates = append(candidates, choice{provider, model})
		}
	}
	return candidates
}

// fitTo sets aside what was meant for another model.
func (c *composition) fitTo(model *samplerv1.Model) {
	other := func(e *entry) (why string, is bool) {
		meant := cmp.Or(e.model, c.usual.GetModel())
		return "it was given for " + meant, meant != model.GetName() && meant != model.GetProvider()+"/"+model.GetName()
	}
	for _, f := range []*field{windowField, compactLimitField, effortField} {
		e := c.holding(f, "")
		if e == nil {
			continue
		}
		why, unfit := other(e)
		if f == effortField && model.GetKnown() {
			inherited, efforts := unfit, model.GetReasoningEfforts()
			why = fmt.Sprintf("%s takes one of: %s", model.GetName(), strings.Join(efforts, ", "))
			if len(efforts) == 0 {
				why = model.GetName() + " takes no reasoning effort"
			}
			if unfit = !slices.Contains(efforts, e.value.String()); unfit && !inherited {
				c.object(f, why)
			}
		}
		if unfit {
			c.withdraw(f.path, why)
		}
	}
}

// IsUnknownProvider reports whether a lookup failed because no such provider is configured.
func IsUnknownProvider(err error) bool {
	failure, ok := errors.AsType[*fault.Turn](err)
	return ok && failure.Code == spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND
}

// BlameProvider makes the lookup of an unknown provider the fault of a request's model_provider.
func BlameProvider(err error) error {
	if IsUnknownProvider(err) {
		return fault.Invalid(providerField.path, "%s", err)
	}
	return err
}
