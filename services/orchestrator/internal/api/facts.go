package api

import (
	"context"
	"time"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
)

const factsTimeout = 30 * time.Second

// factService passes questions on to the metadata service, for the caller's tenant.
type factService struct {
	spindlev1.UnimplementedFactServiceServer
	metadata metadatav1.MetadataServiceClient
}

func (s *factService) GetFact(ctx context.Context, request *spindlev1.GetFactRequest) (*spindlev1.TurnFact, error) {
	ctx, cancel := context.WithTimeout(ctx, factsTimeout)
	defer cancel()
	return s.metadata.GetFact(ctx, &metadatav1.GetFactRequest{TenantId: auth.From(ctx).Tenant.String(), TurnId: request.GetTurnId()})
}

func (s *factService) ListFacts(ctx context.Context, request *spindlev1.ListFactsRequest) (*spindlev1.ListFactsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, factsTimeout)
	defer cancel()
	return s.metadata.ListFacts(ctx, &metadatav1.ListFactsRequest{TenantId: auth.From(ctx).Tenant.String(), Query: request})
}
