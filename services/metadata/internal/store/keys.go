package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

const (
	// maxKeys bounds a tenant's keys that work, and those of the others that are remembered.
	maxKeys = 1000

	operatorRole = spindlev1.AccessRole_ACCESS_ROLE_OPERATOR
)

// keyring is all the keys of a tenant, whose row is locked.
type keyring struct {
	tenantName string
	keys       []db.MetadataKey
}

func lockKeys(ctx context.Context, queries *db.Queries, tenant uuid.UUID) (ring keyring, err error) {
	if ring.tenantName, err = queries.LockTenant(ctx, tenant); err == nil {
		ring.keys, err = queries.ListKeys(ctx, []uuid.UUID{tenant})
	}
	return ring, err
}

func (r keyring) find(id uuid.UUID) *db.MetadataKey {
	if i := slices.IndexFunc(r.keys, func(key db.MetadataKey) bool { return key.ID == id }); i >= 0 {
		return &r.keys[i]
	}
	return nil
}

// working counts the keys that work and have at least a role.
func (r keyring) working(role spindlev1.AccessRole) (count int) {
	for _, key := range r.keys {
		if works(key) && spindlev1.AccessRole(key.Role) >= role {
			count++
		}
	}
	return count
}

func works(key db.MetadataKey) bool {
	return !key.RevokeTime.Valid && (!key.ExpireTime.Valid || key.ExpireTime.Time.After(time.Now()))
}

func checkRoleIn(tenantName string, role spindlev1.AccessRole) error {
	if role == operatorRole && tenantName != defaultTenant {
		return refuse(codes.InvalidArgument, "role: there can be operators only in the tenant %s", defaultTenant)
	}
	return nil
}

// CreateKey stores a key, unless the tenant has one with its id, and returns the one that it has then.
func (s *Store) CreateKey(ctx context.Context, tenant, id uuid.UUID, given *metadatav1.HashedKey) (*metadatav1.HashedKey, error) {
	return transact(ctx, s, func(queries *db.Queries) (*metadatav1.HashedKey, error) {
		ring, err := lockKeys(ctx, queries, tenant)
		if err := cmp.Or(err, checkRoleIn(ring.tenantName, given.GetKey().GetRole())); err != nil {
			return nil, err
		}
		if earlier := ring.find(id); earlier != nil {
			return decodeKey(*earlier), nil
		}
		if ring.working(0) >= maxKeys {
			return nil, refuse(codes.ResourceExhausted, "a tenant can have at most %d keys that work: revoke one", maxKeys)
		}
		row, err := queries.InsertKey(ctx, db.InsertKeyParams{
			ID: id, Sha256: given.GetSha256(), TenantID: tenant, Name: given.GetKey().GetName(),
			Role: int16(given.GetKey().GetRole()), ExpireTime: timeColumn(given.GetKey().GetExpireTime()),
		})
		if err != nil {
			return nil, err
		}
		return decodeKey(row), queries.ForgetEndedKeys(ctx, db.ForgetEndedKeysParams{TenantID: tenant, Kept: maxKeys})
	})
}

// ChangeKey renames a key, moves its expiry or revokes it.
func (s *Store) ChangeKey(ctx context.Context, tenant, id uuid.UUID, change *metadatav1.ChangeKeyRequest) (*spindlev1.Key, error) {
	return transact(ctx, s, func(queries *db.Queries) (*spindlev1.Key, error) {
		ring, err := lockKeys(ctx, queries, tenant)
		key := ring.find(id)
		switch {
		case err != nil || key == nil:
			return nil, cmp.Or(err, ErrNotFound)
		case spindlev1.AccessRole(key.Role) > change.GetRole():
			return nil, refuse(codes.PermissionDenied, "key %s has a role above your own", id)
		case !works(*key) && change.GetRevoke():
			return decodeKey(*key).GetKey(), nil
		case !works(*key):
			return nil, refuse(codes.FailedPrecondition, "key %s has expired or been revoked: make another", id)
		case change.GetRevoke() && spindlev1.AccessRole(key.Role) == operatorRole && ring.working(operatorRole) == 1:
			return nil, refuse(codes.FailedPrecondition, "key %s is the last operator's key that works: make another first", id)
		}
		applyChange(key, change)
		return decodeKey(*key).GetKey(), queries.UpdateKey(ctx, db.UpdateKeyParams{
			TenantID: tenant, ID: id, Name: key.Name, ExpireTime: key.ExpireTime, RevokeTime: key.RevokeTime,
		})
	})
}

func applyChange(key *db.MetadataKey, change *metadatav1.ChangeKeyRequest) {
	key.Name = cmp.Or(change.GetName(), key.Name)
	if change.GetRevoke() {
		key.RevokeTime = pgtype.Timestamptz{Time: time.Now().Truncate(time.Microsecond), Valid: true}
	} else if change.GetEnd() != nil {
		key.ExpireTime = timeColumn(change.GetExpireTime())
	}
}

// SetOperatorKey puts a key in place of the one that was set before, and reports whether it works.
// That one is revoked for good or, if it may return, forgotten.
func (s *Store) SetOperatorKey(ctx context.Context, key string, earlierMayReturn bool) (bool, error) {
	return transact(ctx, s, func(queries *db.Queries) (bool, error) { return setOperatorKey(ctx, queries, key, earlierMayReturn) })
}

func setOperatorKey(ctx context.Context, queries *db.Queries, key string, earlierMayReturn bool) (bool, error) {
	sum := sha256.Sum256([]byte(key))
	tenant, err := queries.EnsureTenant(ctx, db.EnsureTenantParams{Name: defaultTenant})
	if err == nil && earlierMayReturn {
		err = queries.ForgetOtherConfiguredKeys(ctx, sum[:])
	}
	if err != nil {
		return false, err
	}
	row, err := queries.ConfigureOperatorKey(ctx, db.ConfigureOperatorKeyParams{Sha256: sum[:], TenantID: tenant.ID})
	if errors.Is(err, ErrNotFound) {
		return false, errors.New("the key that is to be the operator's is a tenant's, and is not promoted: unset SPINDLE_TOKEN, or set it to another")
	}
	return works(row), err
}

// HasOperator reports whether any operator's key works.
func (s *Store) HasOperator(ctx context.Context) (bool, error) {
	return s.queries.HasOperatorKey(ctx)
}

// Keys lists a tenant's keys, oldest first.
func (s *Store) Keys(ctx context.Context, tenant uuid.UUID) ([]*spindlev1.Key, error) {
	rows, err := s.queries.ListKeys(ctx, []uuid.UUID{tenant})
	keys := make([]*spindlev1.Key, len(rows))
	for i, row := range rows {
		keys[i] = decodeKey(row).GetKey()
	}
	return keys, err
}

// ResolveKey returns who holds the admin's or the operator's key that has this SHA-256.
func (s *Store) ResolveKey(ctx context.Context, sum []byte) (*metadatav1.Principal, error) {
	key, err := s.queries.ResolveAdminKey(ctx, sum)
	if err != nil {
		return nil, fmt.Errorf("look up a key: %w", err)
	}
	return &metadatav1.Principal{TenantId: key.TenantID.String(), Operator: key.Operator}, nil
}

func decodeKey(row db.MetadataKey) *metadatav1.HashedKey {
	return &metadatav1.HashedKey{Sha256: row.Sha256, Key: &spindlev1.Key{
		Id: row.ID.String(), Name: row.Name, Role: spindlev1.AccessRole(row.Role), CreateTime: timestamppb.New(row.CreateTime),
		ExpireTime: timestamp(row.ExpireTime), RevokeTime: timestamp(row.RevokeTime), LastUseTime: timestamp(row.LastUseTime),
	}}
}
