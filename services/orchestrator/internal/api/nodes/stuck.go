package nodes

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/stuck"
)

func (s *server) ListStuckTurns(ctx context.Context, request *spindlev1.ListStuckTurnsRequest) (_ *spindlev1.ListStuckTurnsResponse, err error) {
	silence := cmp.Or(request.GetSilentFor(), durationpb.New(stuck.Silence)).AsDuration()
	filter := store.RunningFilter{ParkedToo: request.GetWaiting(), UnchangedSince: time.Now().Add(-silence), Limit: paging.Size(request)}
	if filter.After, err = paging.ID(request, uuid.Nil); err != nil {
		return nil, err
	}
	if filter.Tenant.Valid = request.GetTenant() != ""; filter.Tenant.Valid {
		if filter.Tenant.UUID, err = caller.TenantNamed(ctx, s.Directory, request.GetTenant()); err != nil {
			return nil, err
		}
	}
	return stuck.Finder{Store: s.Store, TenantName: s.Directory.NameOf}.Find(ctx, filter)
}
