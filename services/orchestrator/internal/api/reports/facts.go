package reports

import (
	"context"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
)

func (s *server) GetFact(ctx context.Context, request *spindlev1.GetFactRequest) (*spindlev1.TurnFact, error) {
	return s.Facts.GetFact(ctx, &metadatav1.GetFactRequest{TenantId: caller.TenantID(ctx), TurnId: request.GetTurnId()})
}

func (s *server) ListFacts(ctx context.Context, request *spindlev1.ListFactsRequest) (*spindlev1.ListFactsResponse, error) {
	return s.Facts.ListFacts(ctx, &metadatav1.ListFactsRequest{TenantId: caller.TenantID(ctx), Query: request})
}

func (s *server) GetStats(ctx context.Context, request *spindlev1.GetStatsRequest) (*spindlev1.Stats, error) {
	tenant, err := caller.TenantOrEveryone(ctx, s.Directory, request)
	if err != nil {
		return nil, err
	}
	ask := &metadatav1.GetStatsRequest{Query: request}
	if tenant.Valid {
		ask.TenantId = tenant.UUID.String()
	}
	return s.Stats.GetStats(ctx, ask)
}
