// Package server implements the sampler's gRPC service.
package server

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/provider"
)

type server struct {
	samplerv1.UnimplementedSamplerServiceServer

	providers map[string]*provider.Provider
	settings  map[string]config.Provider
	cache     *prompt.Cache
	logger    *slog.Logger
}

// New returns the service for these providers, by id.
func New(providers map[string]*provider.Provider, cache *prompt.Cache, logger *slog.Logger) samplerv1.SamplerServiceServer {
	settings := map[string]config.Provider{}
	for id, p := range providers {
		settings[id] = p.Settings()
	}
	return &server{providers: providers, settings: settings, cache: cache, logger: logger}
}

func (s *server) GetModel(ctx context.Context, request *samplerv1.GetModelRequest) (*samplerv1.Model, error) {
	id, name := request.GetProvider(), request.GetModel()
	if !request.GetExact() {
		id, name = config.Resolve(s.settings, id, name)
	}
	p, err := s.provider(id)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, status.Error(codes.InvalidArgument, "model is required")
	}
	return p.Model(ctx, name), nil
}

func (s *server) ListModels(ctx context.Context, request *samplerv1.ListModelsRequest) (*samplerv1.ListModelsResponse, error) {
	p, err := s.provider(request.GetProvider())
	if err != nil {
		return nil, err
	}
	return &samplerv1.ListModelsResponse{Models: p.Models(ctx)}, nil
}

func (s *server) provider(id string) (*provider.Provider, error) {
	if p, ok := s.providers[id]; ok {
		return p, nil
	}
	return nil, status.Errorf(codes.NotFound, "model provider %q is not configured: choose one of %q", id, slices.Sorted(maps.Keys(s.providers)))
}
