package api

import (
	"context"
	"slices"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

type auditService struct {
	spindlev1.UnimplementedAuditServiceServer
	*Config
}

func (s *auditService) ListAuditEntries(ctx context.Context, request *spindlev1.ListAuditEntriesRequest) (_ *spindlev1.ListAuditEntriesResponse, err error) {
	filter := store.AuditFilter{From: audit.FirstIDAt(request.GetSince().AsTime()), Terms: audit.Wanted(request), Limit: pageSize(request) + 1}
	if filter.Before, err = auditCursor(request); err != nil {
		return nil, err
	}
	if filter.Tenant, err = s.tenantOrEveryone(ctx, request); err != nil {
		return nil, err
	}
	if err := s.Audit.Flush(ctx); err != nil {
		return nil, err
	}
	found, err := s.Store.Audit(ctx, filter)
	response := &spindlev1.ListAuditEntriesResponse{}
	response.Entries, response.NextPageToken = cutPage(found, pageSize(request), (*spindlev1.AuditEntry).GetId)
	return response, err
}

// auditCursor returns the id below which a page lies.
func auditCursor(request *spindlev1.ListAuditEntriesRequest) (uuid.UUID, error) {
	end := uuid.Max
	if request.GetUntil() != nil {
		end = audit.FirstIDAt(request.GetUntil().AsTime())
	}
	if request.GetPageToken() == "" {
		return end, nil
	}
	last, err := uuid.Parse(request.GetPageToken())
	if err != nil || slices.Compare(last[:], end[:]) > 0 {
		return end, errPageToken
	}
	return last, nil
}
