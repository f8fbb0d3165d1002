package access

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// keyPrefix lets a scanner for leaked secrets know a key.
	keyPrefix          = "spindle_"
	defaultKeyLifetime = 90 * 24 * time.Hour
)

func (s *server) GetIdentity(ctx context.Context, _ *spindlev1.GetIdentityRequest) (*spindlev1.Identity, error) {
	principal := auth.From(ctx)
	identity := &spindlev1.Identity{Tenant: principal.TenantName, TenantId: principal.Tenant.String(), Role: principal.Role, Actor: principal.Actor}
	if !principal.Expires.IsZero() {
		identity.ExpireTime = timestamppb.New(principal.Expires)
	}
	return identity, nil
}

// CreateKey adds the value only after the receipt is stored, and only if this very call made the key.
func (s *server) CreateKey(ctx context.Context, request *spindlev1.CreateKeyRequest) (*spindlev1.CreateKeyResponse, error) {
	if request.GetRole() > auth.From(ctx).Role {
		return nil, fault.New(fault.KindForbidden, "a key cannot have a role above your own")
	}
	tenant, err := caller.TenantNamed(ctx, s.Directory, request.GetTenant())
	if err != nil {
		return nil, err
	}
	value, response := keyPrefix+rand.Text(), &spindlev1.CreateKeyResponse{}
	response.Key, err = once.Elsewhere(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Key, error) {
		hash, key := sha256.Sum256([]byte(value)), &spindlev1.Key{Id: once.ID(ctx, receipt).String(), Name: request.GetName(), Role: request.GetRole()}
		if !request.GetNeverExpires() {
			key.ExpireTime = timestamppb.New(time.Now().Add(cmp.Or(request.GetLifetime().AsDuration(), defaultKeyLifetime)))
		}
		stored, err := s.Records.CreateKey(ctx, &metadatav1.CreateKeyRequest{TenantId: tenant.String(), Key: &metadatav1.HashedKey{Key: key, Sha256: hash[:]}})
		if bytes.Equal(stored.GetSha256(), hash[:]) {
			response.Value = value
		}
		return stored.GetKey(), err
	})
	return response, err
}

func (s *server) ListKeys(ctx context.Context, request *spindlev1.ListKeysRequest) (*spindlev1.ListKeysResponse, error) {
	tenant, err := caller.TenantNamed(ctx, s.Directory, request.GetTenant())
	if err != nil {
		return nil, err
	}
	return s.Records.ListKeys(ctx, &metadatav1.ListKeysRequest{TenantId: tenant.String()})
}

func (s *server) GetKey(ctx context.Context, request *spindlev1.GetKeyRequest) (*spindlev1.Key, error) {
	all, err := s.ListKeys(ctx, &spindlev1.ListKeysRequest{Tenant: request.GetTenant()})
	if i := slices.IndexFunc(all.GetKeys(), func(key *spindlev1.Key) bool { return strings.EqualFold(key.GetId(), request.GetKeyId()) }); i >= 0 {
		return all.GetKeys()[i], nil
	}
	return nil, cmp.Or(err, fault.NotFound("key", request.GetKeyId()))
}

func (s *server) UpdateKey(ctx context.Context, request *spindlev1.UpdateKeyRequest) (*spindlev1.Key, error) {
	edit := &metadatav1.ChangeKeyRequest{Name: request.Name}
	if lifetime := request.GetLifetime(); lifetime != nil {
		edit.End = &metadatav1.ChangeKeyRequest_ExpireTime{ExpireTime: timestamppb.New(time.Now().Add(lifetime.AsDuration()))}
	} else if request.GetNeverExpires() {
		edit.End = &metadatav1.ChangeKeyRequest_NeverExpires{NeverExpires: true}
	}
	return s.changeKey(ctx, request, edit)
}

func (s *server) RevokeKey(ctx context.Context, request *spindlev1.RevokeKeyRequest) (*spindlev1.Key, error) {
	return s.changeKey(ctx, request, &metadatav1.ChangeKeyRequest{End: &metadatav1.ChangeKeyRequest_Revoke{Revoke: true}})
}

type keyChange interface {
	once.Request
	GetTenant() string
	GetKeyId() string
}

func (s *server) changeKey(ctx context.Context, request keyChange, edit *metadatav1.ChangeKeyRequest) (*spindlev1.Key, error) {
	tenant, err := caller.TenantNamed(ctx, s.Directory, request.GetTenant())
	if err != nil {
		return nil, err
	}
	edit.TenantId, edit.KeyId, edit.Role = tenant.String(), request.GetKeyId(), auth.From(ctx).Role
	return changeAccess(ctx, s, request, func() (*spindlev1.Key, error) { return s.Records.ChangeKey(ctx, edit) })
}
