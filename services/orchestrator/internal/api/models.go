package api

import (
	"cmp"
	"context"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type modelService struct {
	spindlev1.UnimplementedModelServiceServer
	*Config
}

func (s *modelService) ListModels(ctx context.Context, request *spindlev1.ListModelsRequest) (*spindlev1.ListModelsResponse, error) {
	provider := cmp.Or(request.GetModelProvider(), s.Defaults.GetModelProvider())
	usual, err := s.Sampler.Lookup(ctx, provider, s.Defaults.GetModel())
	if err != nil {
		return nil, blameProvider("model_provider", err)
	}
	catalog, err := s.Sampler.List(ctx, provider)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(catalog, func(model *samplerv1.Model) bool { return model.GetName() == usual.GetName() }) {
		catalog = slices.Insert(catalog, 0, usual)
	}
	response := &spindlev1.ListModelsResponse{Defaults: s.Defaults}
	for _, model := range catalog {
		response.Models = append(response.Models, &spindlev1.Model{
			Name: model.GetName(), DisplayName: model.GetDisplayName(), Description: model.GetDescription(),
			ContextWindow: model.GetContextWindow(), AcceptsImages: model.GetAcceptsImages(),
			ReasoningEfforts: model.GetReasoningEfforts(), DefaultReasoningEffort: model.GetDefaultReasoningEffort(),
			Hidden: model.GetHidden() && model.GetName() != usual.GetName(),
		})
	}
	return response, nil
}
