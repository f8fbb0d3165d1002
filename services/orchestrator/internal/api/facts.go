package api

import (
	"context"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// factService passes questions on to the metadata service, for the caller's tenant.
type factService struct {
	spindlev1.UnimplementedFactServiceServer
	metadata metadatav1.MetadataServiceClient
}

func (s *factService) GetFact(ctx context.Context, request *spindlev1.GetFactRequest) (*spindlev1.TurnFact, error) {
	return askMetadata(ctx, s.metadata.GetFact, &metadatav1.GetFactRequest{TenantId: tenantID(ctx), TurnId: request.GetTurnId()})
}

func (s *factService) ListFacts(ctx context.Context, request *spindlev1.ListFactsRequest) (*spindlev1.ListFactsResponse, error) {
	return askMetadata(ctx, s.metadata.ListFacts, &metadatav1.ListFactsRequest{TenantId: tenantID(ctx), Query: request})
}
