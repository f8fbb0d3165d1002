package server

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

const noTenant = "the tenant has been deleted"

type directory struct {
	metadatav1.UnimplementedDirectoryServiceServer
	*Server
}

// Directory returns the service that keeps tenants, keys and issuers.
func (s *Server) Directory() metadatav1.DirectoryServiceServer { return directory{Server: s} }

func (d directory) Sync(ctx context.Context, request *metadatav1.SyncRequest) (*metadatav1.SyncResponse, error) {
	used := make([]uuid.UUID, len(request.GetUsedKeyIds()))
	for i, id := range request.GetUsedKeyIds() {
		var err error
		if used[i], err = store.ParseID("used_key_ids", id); err != nil {
			return nil, invalid(err)
		}
	}
	return withStore(ctx, d.Server, "", func(ctx context.Context) (*metadatav1.SyncResponse, error) {
		// A database that takes no writes, as on a full disk, must not hold up the news of a revocation.
		if err := d.store.MarkUsed(ctx, used); err != nil && ctx.Err() == nil {
			d.logger.WarnContext(ctx, "the last use of keys was not recorded", "error", err)
		}
		return d.store.Sync(ctx, request.GetRevisions())
	})
}

func (d directory) CreateTenant(ctx context.Context, request *metadatav1.CreateTenantRequest) (*spindlev1.Tenant, error) {
	return withStore(ctx, d.Server, noTenant, func(ctx context.Context) (*spindlev1.Tenant, error) {
		return d.store.CreateTenant(ctx, request.GetName(), request.GetAllowance(), request.GetRequestId())
	})
}

func (d directory) GetTenant(ctx context.Context, request *metadatav1.GetTenantRequest) (*spindlev1.Tenant, error) {
	return forTenant(ctx, d.Server, request, noTenant, func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Tenant, error) {
		return d.store.Tenant(ctx, tenant)
	})
}

// ListTenants gives a page's last name as its token or, among the deleted, its last id.
func (d directory) ListTenants(ctx context.Context, request *spindlev1.ListTenantsRequest) (*spindlev1.ListTenantsResponse, error) {
	size := pageSize(request.GetPageSize())
	return withStore(ctx, d.Server, "", func(ctx context.Context) (*spindlev1.ListTenantsResponse, error) {
		list, tokenAfter := d.store.Tenants, (*spindlev1.Tenant).GetName
		if request.GetDeleted() {
			list, tokenAfter = d.store.DeletedTenants, (*spindlev1.Tenant).GetId
		}
		tenants, err := list(ctx, request.GetPageToken(), size+1)
		page, next := pageOf(tenants, size, tokenAfter)
		return &spindlev1.ListTenantsResponse{Tenants: page, NextPageToken: next}, err
	})
}

func (d directory) PutAllowance(ctx context.Context, request *metadatav1.PutAllowanceRequest) (*spindlev1.Tenant, error) {
	return forTenant(ctx, d.Server, request, noTenant, func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Tenant, error) {
		return d.store.PutAllowance(ctx, tenant, request.GetAllowance(), request.ExpectedVersion)
	})
}

func (d directory) PutPause(ctx context.Context, request *metadatav1.PutPauseRequest) (*spindlev1.Tenant, error) {
	return forTenant(ctx, d.Server, request, noTenant, func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Tenant, error) {
		return d.store.PutPause(ctx, tenant, request.GetPause())
	})
}

func (d directory) DeleteTenant(ctx context.Context, request *metadatav1.DeleteTenantRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, d.Server, request, "", func(ctx context.Context, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, d.store.DeleteTenant(ctx, tenant)
	})
}

func (d directory) FinishPurge(ctx context.Context, request *metadatav1.FinishPurgeRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, d.Server, request, "", func(ctx context.Context, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, d.store.FinishPurge(ctx, tenant)
	})
}

func (d directory) CreateKey(ctx context.Context, request *metadatav1.CreateKeyRequest) (*metadatav1.HashedKey, error) {
	id, err := store.ParseID("key.id", request.GetKey().GetKey().GetId())
	if err != nil {
		return nil, invalid(err)
	}
	return forTenant(ctx, d.Server, request, noTenant, func(ctx context.Context, tenant uuid.UUID) (*metadatav1.HashedKey, error) {
		return d.store.CreateKey(ctx, tenant, id, request.GetKey())
	})
}

func (d directory) ListKeys(ctx context.Context, request *metadatav1.ListKeysRequest) (*spindlev1.ListKeysResponse, error) {
	return forTenant(ctx, d.Server, request, "", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.ListKeysResponse, error) {
		keys, err := d.store.Keys(ctx, tenant)
		return &spindlev1.ListKeysResponse{Keys: keys}, err
	})
}

func (d directory) ChangeKey(ctx context.Context, request *metadatav1.ChangeKeyRequest) (*spindlev1.Key, error) {
	id, err := store.ParseID("key_id", request.GetKeyId())
	if err != nil {
		return nil, invalid(err)
	}
	return forTenant(ctx, d.Server, request, "key "+id.String()+" not found", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Key, error) {
		return d.store.ChangeKey(ctx, tenant, id, request)
	})
}

func (d directory) PutIssuer(ctx context.Context, request *spindlev1.PutIssuerRequest) (*spindlev1.Issuer, error) {
	return withStore(ctx, d.Server, "", func(ctx context.Context) (*spindlev1.Issuer, error) {
		return d.store.PutIssuer(ctx, request.GetName(), cmp.Or(request.GetSpec(), &spindlev1.IssuerSpec{}))
	})
}

func (d directory) ListIssuers(ctx context.Context, _ *spindlev1.ListIssuersRequest) (*spindlev1.ListIssuersResponse, error) {
	return withStore(ctx, d.Server, "", func(ctx context.Context) (*spindlev1.ListIssuersResponse, error) {
		issuers, err := d.store.Issuers(ctx)
		return &spindlev1.ListIssuersResponse{Issuers: issuers}, err
	})
}

func (d directory) DeleteIssuer(ctx context.Context, request *spindlev1.DeleteIssuerRequest) (*emptypb.Empty, error) {
	return withStore(ctx, d.Server, "", func(ctx context.Context) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, d.store.DeleteIssuer(ctx, request.GetName())
	})
}
