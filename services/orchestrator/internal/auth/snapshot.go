package auth

import (
	"crypto/sha256"
	"maps"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var (
	errUnknownKey = unauthenticated("the API key is not valid")
	errRevoked    = unauthenticated("the API key has been revoked")
	errExpired    = unauthenticated("the API key or token has expired")
)

// A snapshot is the directory at one time. It never changes, so requests read it without a lock.
type snapshot struct {
	tenants map[string]*tenant // By id.
	named   map[string]*tenant
	keys    map[keyHash]*key
	grants  map[string][]grant // By an issuer's URL.
}

type tenant struct {
	id             uuid.UUID
	name, revision string
	keys           []*key
	issuers        []*spindlev1.Issuer
}

type key struct {
	hash      keyHash
	principal Principal
	revoked   bool
	// reported is when its use was last noted, in Unix seconds.
	reported atomic.Int64
}

type keyHash [sha256.Size]byte

func (h keyHash) admit(s *snapshot) (Principal, error) {
	found := s.keys[h]
	switch {
	case found == nil:
		return Principal{}, errUnknownKey
	case found.revoked:
		return found.principal, errRevoked
	}
	return found.principal, found.principal.checkExpiry()
}

func (p Principal) checkExpiry() error {
	if !p.Expires.IsZero() && !time.Now().Before(p.Expires) {
		return errExpired
	}
	return nil
}

func (s *snapshot) revisions() map[string]string {
	revisions := make(map[string]string, len(s.tenants))
	for id, t := range s.tenants {
		revisions[id] = t.revision
	}
	return revisions
}

// with returns the snapshot that follows from news.
func (s *snapshot) with(news *metadatav1.SyncResponse) *snapshot {
	next := &snapshot{tenants: map[string]*tenant{}, named: map[string]*tenant{}, keys: make(map[keyHash]*key, len(s.keys)), grants: map[string][]grant{}}
	maps.Copy(next.tenants, s.tenants)
	for _, id := range news.GetGoneTenantIds() {
		delete(next.tenants, id)
	}
	for _, access := range news.GetChanged() {
		next.tenants[access.GetTenantId()] = newTenant(access)
	}
	for _, t := range next.tenants {
		next.named[t.name] = t
		for _, k := range t.keys {
			next.keys[k.hash] = k
		}
		for _, issuer := range t.issuers {
			url := issuer.GetSpec().GetUrl()
			next.grants[url] = append(next.grants[url], grant{t, issuer})
		}
	}
	return next
}

func newTenant(access *metadatav1.TenantAccess) *tenant {
	t := &tenant{id: uuid.MustParse(access.GetTenantId()), name: access.GetName(), revision: access.GetRevision(), issuers: access.GetIssuers()}
	for _, hashed := range access.GetKeys() {
		record, hash := hashed.GetKey(), keyHash(hashed.GetSha256())
		k := &key{hash: hash, revoked: record.GetRevokeTime() != nil, principal: Principal{
			Tenant: t.id, TenantName: t.name, Role: record.GetRole(), Actor: &spindlev1.Actor{Id: record.GetId(), Name: record.GetName()}, credential: hash,
		}}
		if record.GetExpireTime() != nil {
			k.principal.Expires = record.GetExpireTime().AsTime()
		}
		t.keys = append(t.keys, k)
	}
	return t
}
