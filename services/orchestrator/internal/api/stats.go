package api

import (
	"context"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type statsService struct {
	spindlev1.UnimplementedStatsServiceServer
	*Config
}

func (s *statsService) GetStats(ctx context.Context, request *spindlev1.GetStatsRequest) (*spindlev1.Stats, error) {
	tenant, err := s.tenantOrEveryone(ctx, request)
	if err != nil {
		return nil, err
	}
	ask := &metadatav1.GetStatsRequest{Query: request}
	if tenant.Valid {
		ask.TenantId = tenant.UUID.String()
	}
	return askMetadata(ctx, s.Stats.GetStats, ask)
}
