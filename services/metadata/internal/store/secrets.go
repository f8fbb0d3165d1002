package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/secret"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/sealing"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// How many secrets a tenant may have, one of its threads, and all its threads together.
const (
	maxTenantSecrets     = 256
	maxThreadSecrets     = 32
	maxAllThreadsSecrets = 100_000
)

// A Holder has secrets: a thread, or with a zero Thread the tenant itself.
type Holder struct{ Tenant, Thread uuid.UUID }

// A Vault is the part of a store that needs the encryption keys. No value reaches Postgres unencrypted.
type Vault struct {
	store *Store
	keys  sealing.Ring
}

// Vault returns the store's secrets, as far as these keys open them.
func (s *Store) Vault(keys sealing.Ring) Vault { return Vault{s, keys} }

// label binds a value to its row, so that whoever can write to Postgres cannot move it or send it elsewhere.
func label(row db.MetadataSecret) []byte {
	return slices.Concat(row.TenantID[:], row.ThreadID[:], []byte(row.Name), []byte{0}, row.Use)
}

// open never fails: what cannot be read is marked, so that one bad row does not take the others with it.
func (v Vault) open(row db.MetadataSecret) *metadatav1.OpenSecret {
	described := &spindlev1.Secret{Name: row.Name, Use: new(spindlev1.SecretUse), UpdateTime: timestamppb.New(row.UpdateTime)}
	value, err := v.keys.Open(row.KeyID, row.Sealed, label(row))
	described.Unreadable = cmp.Or(proto.Unmarshal(row.Use, described.GetUse()), err) != nil
	if row.ThreadID != uuid.Nil {
		described.ThreadId = row.ThreadID.String()
	}
	if described.GetUse().GetHosts() != nil {
		described.Placeholder = secret.Placeholder(row.Name)
	}
	return &metadatav1.OpenSecret{Secret: described, Value: value}
}

func (v Vault) list(ctx context.Context, queries *db.Queries, holder Holder) (opened []*metadatav1.OpenSecret, _ error) {
	rows, err := queries.ListSecrets(ctx, db.ListSecretsParams{TenantID: holder.Tenant, ThreadID: holder.Thread})
	for _, row := range rows {
		opened = append(opened, v.open(row))
	}
	return opened, err
}

// Describe lists a holder's secrets by name, without their values.
func (v Vault) Describe(ctx context.Context, holder Holder) (described []*spindlev1.Secret, _ error) {
	opened, err := v.list(ctx, v.store.queries, holder)
	for _, each := range opened {
		described = append(described, each.GetSecret())
	}
	return described, err
}

// Open returns the values of a holder's secrets for providers, or of those for hosts.
// It reads the revision first, so that a change between its queries is fetched again.
func (v Vault) Open(ctx context.Context, holder Holder, providers bool) (*metadatav1.OpenSecretsResponse, error) {
	standings, err1 := v.store.Standings(ctx, holder.Tenant)
	opened, err2 := v.list(ctx, v.store.queries, holder)
	more, err3 := v.store.queries.CountThreadSecrets(ctx, db.CountThreadSecretsParams{TenantID: holder.Tenant, AtMost: 1})
	opened = slices.DeleteFunc(opened, func(s *metadatav1.OpenSecret) bool { return providers != (s.GetSecret().GetUse().GetProvider() != nil) })
	return &metadatav1.OpenSecretsResponse{Standing: standings[holder.Tenant.String()], Secrets: opened, ThreadsHaveMore: more > 0}, cmp.Or(err1, err2, err3)
}

// Standings returns, by id, those of the tenants that have one.
func (s *Store) Standings(ctx context.Context, tenants ...uuid.UUID) (map[string]*metadatav1.Standing, error) {
	rows, err := s.queries.ListStandings(ctx, tenants)
	standings := map[string]*metadatav1.Standing{}
	for _, row := range rows {
		var allowance spindlev1.Allowance
		err = errors.Join(err, proto.Unmarshal(row.Allowance, &allowance))
		standings[row.TenantID.String()] = &metadatav1.Standing{Revision: row.SecretsRevision, PrivateHosts: allowance.GetPrivateHosts()}
	}
	return standings, err
}

// Put stores a secret in place of any of its name, whose use it keeps if the request has none.
func (v Vault) Put(ctx context.Context, holder Holder, request *spindlev1.PutSecretRequest) (*spindlev1.Secret, error) {
	return transact(ctx, v.store, func(queries *db.Queries) (*spindlev1.Secret, error) {
		if _, err := queries.ReviseSecrets(ctx, holder.Tenant); err != nil {
			return nil, err
		}
		use, err := v.admit(ctx, queries, holder, request)
		if err != nil {
			return nil, err
		}
		row := db.MetadataSecret{TenantID: holder.Tenant, ThreadID: holder.Thread, Name: request.GetName()}
		if row.Use, err = proto.Marshal(use); err != nil {
			return nil, err
		}
		row, err = v.seal(ctx, queries, row, request.GetValue())
		return v.open(row).GetSecret(), err
	})
}

// seal stores a row with a value.
func (v Vault) seal(ctx context.Context, queries *db.Queries, row db.MetadataSecret, value string) (_ db.MetadataSecret, err error) {
	if row.KeyID, row.Sealed, err = v.keys.Seal(value, label(row)); err != nil {
		return row, refuse(codes.FailedPrecondition, "%v", err)
	}
	return queries.PutSecret(ctx, db.PutSecretParams{TenantID: row.TenantID, ThreadID: row.ThreadID, Name: row.Name, Use: row.Use, KeyID: row.KeyID, Sealed: row.Sealed})
}

// admit checks a secret, alone and among its holder's others, and returns its use.
func (v Vault) admit(ctx context.Context, queries *db.Queries, holder Holder, request *spindlev1.PutSecretRequest) (*spindlev1.SecretUse, error) {
	others, err := v.list(ctx, queries, holder)
	if err != nil {
		return nil, err
	}
	wanted := &spindlev1.Secret{Name: request.GetName(), Use: request.GetUse()}
	if holder.Thread != uuid.Nil {
		wanted.ThreadId = holder.Thread.String()
	}
	i := slices.IndexFunc(others, func(other *metadatav1.OpenSecret) bool { return other.GetSecret().GetName() == wanted.GetName() })
	if i < 0 {
		err = checkRoom(ctx, queries, holder, len(others))
	} else if earlier := others[i].GetSecret(); wanted.GetUse() == nil && earlier.GetUnreadable() {
		err = refuse(codes.FailedPrecondition, "the secret cannot be decrypted, so what is stored of its use cannot be trusted: give that again too")
	} else {
		wanted.Use, others = cmp.Or(wanted.GetUse(), earlier.GetUse()), slices.Delete(others, i, i+1)
	}
	if invalid := secret.Check(wanted, request.GetValue()); err == nil && invalid != nil {
		err = refuse(codes.InvalidArgument, "%v", invalid)
	}
	return wanted.GetUse(), cmp.Or(err, checkOnlyKey(wanted.GetUse().GetProvider().GetId(), others))
}

func checkRoom(ctx context.Context, queries *db.Queries, holder Holder, held int) error {
	full := func(who string, limit int) error {
		return refuse(codes.ResourceExhausted, "%s may have %d secrets: delete one first", who, limit)
	}
	switch {
	case holder.Thread == uuid.Nil && held >= maxTenantSecrets:
		return full("a tenant", maxTenantSecrets)
	case holder.Thread == uuid.Nil:
		return nil
	case held >= maxThreadSecrets:
		return full("a thread", maxThreadSecrets)
	}
	all, err := queries.CountThreadSecrets(ctx, db.CountThreadSecretsParams{TenantID: holder.Tenant, AtMost: maxAllThreadsSecrets})
	if all >= maxAllThreadsSecrets {
		return full("a tenant's threads together", maxAllThreadsSecrets)
	}
	return err
}

func checkOnlyKey(provider string, others []*metadatav1.OpenSecret) error {
	for _, other := range others {
		if provider != "" && other.GetSecret().GetUse().GetProvider().GetId() == provider {
			return refuse(codes.AlreadyExists, "the secret %s is the key for %s already: replace or delete that one", other.GetSecret().GetName(), provider)
		}
	}
	return nil
}

// Remove deletes one of a holder's secrets, or with no name all of them. If there is none it changes nothing, and fails with ErrNotFound.
func (v Vault) Remove(ctx context.Context, holder Holder, name string) error {
	described, err := v.Describe(ctx, holder)
	if err != nil || !slices.ContainsFunc(described, func(s *spindlev1.Secret) bool { return name == "" || s.GetName() == name }) {
		return cmp.Or(err, ErrNotFound)
	}
	return v.store.change(ctx, func(queries *db.Queries) error {
		if _, err := queries.ReviseSecrets(ctx, holder.Tenant); err != nil {
			return err
		}
		return queries.DeleteSecrets(ctx, db.DeleteSecretsParams{TenantID: holder.Tenant, ThreadID: holder.Thread, Name: name})
	})
}
