package api

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/stuck"
)

type stuckTurnService struct {
	spindlev1.UnimplementedStuckTurnServiceServer
	*Config
}

func (s *stuckTurnService) ListStuckTurns(ctx context.Context, request *spindlev1.ListStuckTurnsRequest) (_ *spindlev1.ListStuckTurnsResponse, err error) {
	silence := cmp.Or(request.GetSilentFor(), durationpb.New(stuck.Silence)).AsDuration()
	filter := store.RunningFilter{ParkedToo: request.GetWaiting(), UnchangedSince: time.Now().Add(-silence), Limit: pageSize(request)}
	if filter.After, err = uuid.Parse(cmp.Or(request.GetPageToken(), uuid.Nil.String())); err != nil {
		return nil, errPageToken
	}
	if filter.Tenant.Valid = request.GetTenant() != ""; filter.Tenant.Valid {
		if filter.Tenant.UUID, err = s.tenantNamed(ctx, request.GetTenant()); err != nil {
			return nil, err
		}
	}
	return stuck.Finder{Store: s.Store, TenantName: s.Directory.NameOf}.Find(ctx, filter)
}
