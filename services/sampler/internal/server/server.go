// Package server implements the sampler's gRPC service.
package server

import (
	"context"
	"log/slog"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/tenancy"
)

type server struct {
	samplerv1.UnimplementedSamplerServiceServer

	providers *tenancy.Directory
	cache     *prompt.Cache
	setups    prompt.Setups
	beat      *beat
	logger    *slog.Logger
}

// New returns the service for these providers.
func New(providers *tenancy.Directory, cache *prompt.Cache, logger *slog.Logger) samplerv1.SamplerServiceServer {
	return &server{providers: providers, cache: cache, setups: prompt.NewSetups(), beat: newBeat(), logger: logger}
}

func (s *server) GetModel(ctx context.Context, request *samplerv1.GetModelRequest) (*samplerv1.Model, error) {
	view, err := s.providers.View(ctx, request)
	if err != nil {
		return nil, asStatus(err)
	}
	defer view.Close()
	id, name := request.GetProvider(), request.GetModel()
	if !request.GetExact() {
		id, name = view.Resolve(id, name)
	}
	p, err := view.Provider(id)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, status.Error(codes.InvalidArgument, "model is required")
	}
	return p.Model(ctx, name), nil
}

func (s *server) ListModels(ctx context.Context, request *samplerv1.ListModelsRequest) (*samplerv1.ListModelsResponse, error) {
	view, err := s.providers.View(ctx, request)
	if err != nil {
		return nil, asStatus(err)
	}
	defer view.Close()
	p, err := view.Provider(request.GetProvider())
	if err != nil {
		return nil, err
	}
	return &samplerv1.ListModelsResponse{Models: p.Models(ctx)}, nil
}
