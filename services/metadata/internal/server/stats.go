package server

import (
	"context"

	"github.com/google/uuid"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/stats"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

// GetStats implements MetadataService.
func (s *Server) GetStats(ctx context.Context, request *metadatav1.GetStatsRequest) (*spindlev1.Stats, error) {
	query, err := stats.Parse(request.GetQuery())
	tenant := uuid.NullUUID{Valid: !request.GetQuery().GetEveryone()}
	if err == nil && tenant.Valid {
		tenant.UUID, err = store.ParseID("tenant_id", request.GetTenantId())
	}
	if err != nil {
		return nil, invalid(err)
	}
	return withStore(ctx, s, "", func(ctx context.Context) (*spindlev1.Stats, error) { return s.store.Stats(ctx, tenant, query) })
}
