package api

import (
	"cmp"
	"context"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

type modelService struct {
	spindlev1.UnimplementedModelServiceServer
	*Config
}

func (s *modelService) ListModels(ctx context.Context, request *spindlev1.ListModelsRequest) (*spindlev1.ListModelsResponse, error) {
	defaults, err := s.defaults(ctx, unattended)
	if err != nil {
		return nil, err
	}
	withPerson, err := s.defaults(ctx, attended)
	if err != nil {
		return nil, err
	}
	provider := cmp.Or(request.GetModelProvider(), defaults.GetSettings().GetModelProvider())
	models := s.Sampler.Catalog(auth.From(ctx).Tenant)
	usual, err := models.Lookup(ctx, provider, defaults.GetSettings().GetModel())
	if err != nil {
		return nil, blameProvider("model_provider", err)
	}
	catalog, err := models.List(ctx, provider)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(catalog, func(model *samplerv1.Model) bool { return model.GetName() == usual.GetName() }) {
		catalog = slices.Insert(catalog, 0, usual)
	}
	response := &spindlev1.ListModelsResponse{Defaults: defaults.GetSettings(), AttendedDefaults: withPerson.GetSettings()}
	for _, model := range catalog {
		if !settings.AllowsModel(defaults.GetRequirements(), model.GetProvider(), model.GetName()) {
			continue
		}
		response.Models = append(response.Models, &spindlev1.Model{
			Name: model.GetName(), DisplayName: model.GetDisplayName(), Description: model.GetDescription(),
			ContextWindow: model.GetContextWindow(), AcceptsImages: model.GetAcceptsImages(),
			ReasoningEfforts: model.GetReasoningEfforts(), DefaultReasoningEffort: model.GetDefaultReasoningEffort(),
			Hidden: model.GetHidden() && model.GetName() != usual.GetName(),
		})
	}
	return response, nil
}

// These are never changed, so their resolutions are remembered.
var unattended, attended = &spindlev1.Settings{}, &spindlev1.Settings{Attended: new(true)}

// defaults returns the configuration of a thread that has only these settings, without its long texts.
func (s *modelService) defaults(ctx context.Context, own *spindlev1.Settings) (*spindlev1.Configuration, error) {
	whole, _, err := s.Settings.Resolve(ctx, settings.Request{Tenant: auth.From(ctx).Tenant, Thread: own, Project: noProject})
	if err != nil {
		return nil, err
	}
	brief := settings.Brief(whole.GetSettings())
	brief.PermissionProfiles = settings.PermissionProfiles(whole.GetSettings())
	return &spindlev1.Configuration{Settings: brief, Requirements: whole.GetRequirements()}, nil
}

func noProject(*spindlev1.Settings) settings.Project { return nil }
