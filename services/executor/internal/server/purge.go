package server

import (
	"context"
	"errors"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
)

func (s *service) PurgeTenants(ctx context.Context, request *executorv1.PurgeTenantsRequest) (_ *executorv1.PurgeTenantsResponse, err error) {
	for _, tenant := range request.GetTenantIds() {
		err = errors.Join(err, s.purge(ctx, tenant, request.GetSearchObjectStore()))
	}
	return &executorv1.PurgeTenantsResponse{}, toStatus(err)
}

// purge first ends whatever could still write. The tenant's folders go last, as they are what shows that the object store may have more.
func (s *service) purge(ctx context.Context, tenant string, searchObjectStore bool) error {
	if err := datadir.CheckID("tenant_id", tenant); err != nil {
		return err
	}
	folders, err := s.Data.TenantFolders(tenant)
	if err := errors.Join(err, s.Threads.CloseTenant(tenant), s.Replicas.DeleteTenant(ctx, tenant)); err != nil {
		return err
	}
	if searchObjectStore || len(folders) > 0 {
		if err := s.Replicas.Store.Purge(ctx, tenant); err != nil {
			return err
		}
	}
	s.Skills.Forget(tenant)
	s.Systems.Cache.Forget(tenant)
	s.Workspaces.Remotes.Cache.Forget(tenant)
	for _, folder := range folders {
		err = errors.Join(err, s.Data.Discard(folder))
	}
	return err
}
