// Package secrets serves SecretService. It passes values on to the metadata service, and keeps nothing of them.
// Its changes have no receipts: a repeat does no harm, and a request's digest would let a weak value be guessed.
package secrets

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Service is what the handlers stand on.
type Service struct {
	Vault    metadatav1.VaultServiceClient
	Store    *store.Store
	Sessions *session.Registry
	Sampler  *model.Client
	Tenants  *tenants.Cache
}

type server struct {
	Service
	spindlev1.UnimplementedSecretServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	spindlev1.RegisterSecretServiceServer(on, &server{Service: s})
}

// storeSecret also tells this node of the change, so that the caller's next turn here has it.
func (s Service) storeSecret(ctx context.Context, threadID string, request *spindlev1.PutSecretRequest) (*spindlev1.Secret, error) {
	defer s.Tenants.Recheck(ctx, caller.Tenant(ctx))
	return s.Vault.StoreSecret(ctx, &metadatav1.StoreSecretRequest{TenantId: caller.TenantID(ctx), ThreadId: threadID, Secret: request})
}

func (s *server) removeSecrets(ctx context.Context, threadID, name string) (*emptypb.Empty, error) {
	defer s.Tenants.Recheck(ctx, caller.Tenant(ctx))
	return s.Vault.RemoveSecrets(ctx, &metadatav1.RemoveSecretsRequest{TenantId: caller.TenantID(ctx), ThreadId: threadID, Name: name})
}

// Give stores those of a thread that is being created. If that fails, they go with its other leftovers.
func (s Service) Give(ctx context.Context, key thread.Key, secrets []*spindlev1.PutSecretRequest) error {
	for i, request := range secrets {
		if _, err := s.storeSecret(ctx, key.ID.String(), request); status.Code(err) == codes.InvalidArgument {
			return fault.Invalid(fmt.Sprintf("secrets[%d]", i), "%s", status.Convert(err).Message())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) PutSecret(ctx context.Context, request *spindlev1.PutSecretRequest) (*spindlev1.Secret, error) {
	if credential := request.GetUse().GetProvider(); credential != nil {
		if err := s.checkProvider(ctx, credential); err != nil {
			return nil, err
		}
	}
	return s.storeSecret(ctx, "", request)
}

// checkProvider keeps a tenant's own provider from taking the id of one of the operator's, by which requirements know that.
func (s *server) checkProvider(ctx context.Context, credential *spindlev1.ProviderCredential) error {
	err := s.Sampler.FindOperators(ctx, credential.GetId())
	switch unknown, own := settings.IsUnknownProvider(err), credential.GetOwn() != nil; {
	case unknown && own:
		return nil
	case unknown:
		return fault.Invalid("use.provider.id", "%v, or give the base URL of a provider of your own", err)
	case err == nil && own:
		return fault.Invalid("use.provider.id", "%s is one of the operator's providers: give your own another id", credential.GetId())
	}
	return err
}

func (s *server) ListSecrets(ctx context.Context, _ *spindlev1.ListSecretsRequest) (*spindlev1.ListSecretsResponse, error) {
	return s.Vault.DescribeSecrets(ctx, &metadatav1.DescribeSecretsRequest{TenantId: caller.TenantID(ctx)})
}

func (s *server) DeleteSecret(ctx context.Context, request *spindlev1.DeleteSecretRequest) (*emptypb.Empty, error) {
	return s.removeSecrets(ctx, "", request.GetName())
}

// PutThreadSecret runs on the node that has the thread, so that the thread's next step knows of it.
func (s *server) PutThreadSecret(ctx context.Context, request *spindlev1.PutThreadSecretRequest) (*spindlev1.Secret, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	if loaded, err := s.Sessions.Thread(ctx, key); err != nil {
		return nil, err
	} else if loaded.SubAgent != nil {
		return nil, fault.New(fault.KindConflict, "a sub-agent has the secrets of its root: give this one to thread %s", loaded.Root().ID)
	}
	stored, err := s.storeSecret(ctx, key.ID.String(), &spindlev1.PutSecretRequest{Name: request.GetName(), Value: request.GetValue(), Use: request.GetUse()})
	if _, gone := s.Store.Thread(ctx, key); fault.Is(gone, fault.KindNotFound) { // Its deletion may have come first.
		_, err = s.removeSecrets(ctx, key.ID.String(), "")
		return nil, cmp.Or(err, gone)
	}
	return stored, err
}

func (s *server) ListThreadSecrets(ctx context.Context, request *spindlev1.ListThreadSecretsRequest) (*spindlev1.ListSecretsResponse, error) {
	if _, err := s.Store.Thread(ctx, caller.Thread(ctx, request.GetThreadId())); err != nil {
		return nil, err
	}
	return s.Vault.DescribeSecrets(ctx, &metadatav1.DescribeSecretsRequest{TenantId: caller.TenantID(ctx), ThreadId: request.GetThreadId()})
}

func (s *server) DeleteThreadSecret(ctx context.Context, request *spindlev1.DeleteThreadSecretRequest) (*emptypb.Empty, error) {
	if _, err := s.Sessions.Thread(ctx, caller.Thread(ctx, request.GetThreadId())); err != nil {
		return nil, err
	}
	return s.removeSecrets(ctx, request.GetThreadId(), request.GetName())
}

func (s *server) ListEncryptionKeys(ctx context.Context, request *spindlev1.ListEncryptionKeysRequest) (*spindlev1.ListEncryptionKeysResponse, error) {
	return s.Vault.ListEncryptionKeys(ctx, request)
}

func (s *server) ReencryptSecrets(ctx context.Context, _ *spindlev1.ReencryptSecretsRequest) (*spindlev1.ListEncryptionKeysResponse, error) {
	for request := new(metadatav1.ReencryptBatchRequest); ; {
		done, err := s.Vault.ReencryptBatch(ctx, request)
		if err != nil {
			return nil, err
		}
		if request.After = done.GetNext(); request.GetAfter() == 0 {
			return s.ListEncryptionKeys(ctx, &spindlev1.ListEncryptionKeysRequest{})
		}
	}
}
