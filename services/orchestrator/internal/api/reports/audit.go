package reports

import (
	"context"
	"slices"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

func (s *server) ListAuditEntries(ctx context.Context, request *spindlev1.ListAuditEntriesRequest) (_ *spindlev1.ListAuditEntriesResponse, err error) {
	filter := store.AuditFilter{From: audit.FirstIDAt(request.GetSince().AsTime()), Terms: audit.Wanted(request), Limit: paging.Size(request) + 1}
	if filter.Before, err = auditCursor(request); err != nil {
		return nil, err
	}
	if filter.Tenant, err = caller.TenantOrEveryone(ctx, s.Directory, request); err != nil {
		return nil, err
	}
	if err := s.Audit.Flush(ctx); err != nil {
		return nil, err
	}
	found, err := s.Store.Audit(ctx, filter)
	response := &spindlev1.ListAuditEntriesResponse{}
	response.Entries, response.NextPageToken = paging.Cut(found, request, (*spindlev1.AuditEntry).GetId)
	return response, err
}

// auditCursor returns the id below which a page lies.
func auditCursor(request *spindlev1.ListAuditEntriesRequest) (uuid.UUID, error) {
	end := uuid.Max
	if request.GetUntil() != nil {
		end = audit.FirstIDAt(request.GetUntil().AsTime())
	}
	last, err := paging.ID(request, end)
	if err != nil || slices.Compare(last[:], end[:]) > 0 {
		return end, paging.ErrToken
	}
	return last, nil
}
