package server

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/sealing"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

type vault struct {
	metadatav1.UnimplementedVaultServiceServer
	*Server
	keys sealing.Ring
}

// Vault returns the service that keeps tenants' secrets under these keys.
func (s *Server) Vault(keys sealing.Ring) metadatav1.VaultServiceServer {
	return vault{Server: s, keys: keys}
}

// A holding is a request about the secrets of a tenant, or of one of its threads.
type holding interface {
	GetTenantId() string
	GetThreadId() string
}

func onSecrets[T any](ctx context.Context, v vault, request holding, notFound string, query func(context.Context, store.Vault, store.Holder) (*T, error)) (*T, error) {
	tenant, err := store.ParseID("tenant_id", request.GetTenantId())
	holder := store.Holder{Tenant: tenant}
	if err == nil && request.GetThreadId() != "" {
		if holder.Thread, err = store.ParseID("thread_id", request.GetThreadId()); err == nil && (holder.Thread == uuid.Nil || holder.Thread == store.WebhookShelf) {
			err = errors.New("no thread has that id")
		}
	}
	if err != nil {
		return nil, invalid(err)
	}
	return withStore(ctx, v.Server, notFound, func(ctx context.Context) (*T, error) { return query(ctx, v.store.Vault(v.keys), holder) })
}

func (v vault) StoreSecret(ctx context.Context, request *metadatav1.StoreSecretRequest) (*spindlev1.Secret, error) {
	return onSecrets(ctx, v, request, "the tenant is gone", func(ctx context.Context, in store.Vault, holder store.Holder) (*spindlev1.Secret, error) {
		return in.Put(ctx, holder, request.GetSecret())
	})
}

func (v vault) DescribeSecrets(ctx context.Context, request *metadatav1.DescribeSecretsRequest) (*spindlev1.ListSecretsResponse, error) {
	return onSecrets(ctx, v, request, "", func(ctx context.Context, in store.Vault, holder store.Holder) (*spindlev1.ListSecretsResponse, error) {
		described, err := in.Describe(ctx, holder)
		return &spindlev1.ListSecretsResponse{Secrets: described}, err
	})
}

func (v vault) RemoveSecrets(ctx context.Context, request *metadatav1.RemoveSecretsRequest) (*emptypb.Empty, error) {
	if request.GetName() == "" && request.GetThreadId() == "" {
		return nil, invalid(errors.New("name a secret or a thread"))
	}
	return onSecrets(ctx, v, request, "secret "+request.GetName()+" not found", func(ctx context.Context, in store.Vault, holder store.Holder) (*emptypb.Empty, error) {
		err := in.Remove(ctx, holder, request.GetName())
		if request.GetName() == "" && errors.Is(err, store.ErrNotFound) {
			err = nil
		}
		return &emptypb.Empty{}, err
	})
}

func (v vault) OpenSecrets(ctx context.Context, request *metadatav1.OpenSecretsRequest) (*metadatav1.OpenSecretsResponse, error) {
	return onSecrets(ctx, v, request, "", func(ctx context.Context, in store.Vault, holder store.Holder) (*metadatav1.OpenSecretsResponse, error) {
		return in.Open(ctx, holder, request.GetProviders())
	})
}

func (v vault) CheckTenants(ctx context.Context, request *metadatav1.CheckTenantsRequest) (*metadatav1.CheckTenantsResponse, error) {
	var tenants []uuid.UUID
	for _, id := range request.GetTenantIds() {
		if tenant, err := uuid.Parse(id); err == nil { // Any other is a tenant that does not exist.
			tenants = append(tenants, tenant)
		}
	}
	return withStore(ctx, v.Server, "", func(ctx context.Context) (*metadatav1.CheckTenantsResponse, error) {
		standings, err := v.store.Standings(ctx, tenants...)
		return &metadatav1.CheckTenantsResponse{Tenants: standings}, err
	})
}

func (v vault) ListEncryptionKeys(ctx context.Context, _ *spindlev1.ListEncryptionKeysRequest) (*spindlev1.ListEncryptionKeysResponse, error) {
	return withStore(ctx, v.Server, "", func(ctx context.Context) (*spindlev1.ListEncryptionKeysResponse, error) {
		keys, err := v.store.Vault(v.keys).Keys(ctx)
		return &spindlev1.ListEncryptionKeysResponse{Keys: keys}, err
	})
}

func (v vault) ReencryptBatch(ctx context.Context, request *metadatav1.ReencryptBatchRequest) (*metadatav1.ReencryptBatchResponse, error) {
	return withStore(ctx, v.Server, "", func(ctx context.Context) (*metadatav1.ReencryptBatchResponse, error) {
		next, err := v.store.Vault(v.keys).Reseal(ctx, request.GetAfter())
		return &metadatav1.ReencryptBatchResponse{Next: next}, err
	})
}
