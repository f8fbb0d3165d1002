package api

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
)

func (s *threadService) ListInbox(ctx context.Context, request *spindlev1.ListInboxRequest) (*spindlev1.ListInboxResponse, error) {
	after := optionalID(request.GetPageToken())
	if request.GetPageToken() != "" && !after.Valid {
		return nil, errPageToken
	}
	asking, next, err := s.Store.Inbox(ctx, auth.From(ctx).Tenant, after.UUID, pageSize(request))
	response := &spindlev1.ListInboxResponse{Threads: asking}
	if next != uuid.Nil {
		response.NextPageToken = next.String()
	}
	return response, err
}
