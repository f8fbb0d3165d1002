package agents

import (
	"cmp"
	"context"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

func (s *server) ListModels(ctx context.Context, request *spindlev1.ListModelsRequest) (*spindlev1.ListModelsResponse, error) {
	defaults, err := s.defaults(ctx, unattended)
	if err != nil {
		return nil, err
	}
	withPerson, err := s.defaults(ctx, attended)
	if err != nil {
		return nil, err
	}
	provider := cmp.Or(request.GetModelProvider(), defaults.GetSettings().GetModelProvider())
	models := s.Sampler.Catalog(caller.Tenant(ctx))
	usual, err := models.Lookup(ctx, provider, defaults.GetSettings().GetModel())
	if err != nil {
		return nil, settings.BlameProvider(err)
	}
	catalog, err := models.List(ctx, provider)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(catalog, func(entry *samplerv1.Model) bool { return entry.GetName() == usual.GetName() }) {
		catalog = slices.Insert(catalog, 0, usual)
	}
	response := &spindlev1.ListModelsResponse{Defaults: defaults.GetSettings(), AttendedDefaults: withPerson.GetSettings()}
	for _, entry := range catalog {
		if !settings.AllowsModel(defaults.GetRequirements(), entry.GetProvider(), entry.GetName()) {
			continue
		}
		response.Models = append(response.Models, &spindlev1.Model{
			Name: entry.GetName(), DisplayName: entry.GetDisplayName(), Description: entry.GetDescription(),
			ContextWindow: entry.GetContextWindow(), AcceptsImages: entry.GetAcceptsImages(),
			ReasoningEfforts: entry.GetReasoningEfforts(), DefaultReasoningEffort: entry.GetDefaultReasoningEffort(),
			Hidden: entry.GetHidden() && entry.GetName() != usual.GetName(),
		})
	}
	return response, nil
}

// These are never changed, so their resolutions are remembered.
var unattended, attended = &spindlev1.Settings{}, &spindlev1.Settings{Attended: new(true)}

// defaults returns the configuration of a thread that has only these settings, without its long texts.
func (s *server) defaults(ctx context.Context, own *spindlev1.Settings) (*spindlev1.Configuration, error) {
	whole, _, err := s.Settings.Resolve(ctx, settings.Request{Tenant: caller.Tenant(ctx), Thread: own})
	if err != nil {
		return nil, err
	}
	brief := settings.Brief(whole.GetSettings())
	brief.PermissionProfiles = settings.PermissionProfiles(whole.GetSettings())
	return &spindlev1.Configuration{Settings: brief, Requirements: whole.GetRequirements()}, nil
}
