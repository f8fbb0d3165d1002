// Package auth turns a bearer key into the tenant that it speaks for.
package auth

import (
	"context"
	"crypto/sha256"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	recheckAfter   = 2 * time.Second
	resolveTimeout = 5 * time.Second
	// recheckTimeout is short because a caller that has been seen before need not wait for an outage.
	recheckTimeout = 250 * time.Millisecond
	maxCachedKeys  = 100_000
)

// A Principal is who a request comes from.
type Principal struct {
	Tenant   uuid.UUID
	Operator bool
}

type principalKey struct{}

// NewContext returns a context whose requests come from a principal.
func NewContext(ctx context.Context, principal Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, principal)
}

// From returns the principal of an authenticated request. It panics for any
// other, so that a path that forgot to authenticate cannot act for a zero tenant.
func From(ctx context.Context) Principal { return ctx.Value(principalKey{}).(Principal) }

// Keys checks keys against the metadata service. A known key goes on working
// while that is down; its revocation takes effect within seconds while it is up.
type Keys struct {
	metadata metadatav1.MetadataServiceClient

	mu    sync.Mutex
	known map[[sha256.Size]byte]knownKey
}

type knownKey struct {
	principal Principal
	checked   time.Time
}

// NewKeys returns an empty cache of keys.
func NewKeys(metadata metadatav1.MetadataServiceClient) *Keys {
	return &Keys{metadata: metadata, known: map[[sha256.Size]byte]knownKey{}}
}

// Authenticate takes the value of an Authorization header.
func (k *Keys) Authenticate(ctx context.Context, authorization string) (Principal, error) {
	scheme, key, _ := strings.Cut(authorization, " ")
	if key = strings.TrimSpace(key); !strings.EqualFold(scheme, "Bearer") || key == "" {
		return Principal{}, fault.New(fault.KindUnauthenticated, `no API key: send the header "Authorization: Bearer KEY"`)
	}
	hash := sha256.Sum256([]byte(key))
	cached, known, due := k.recall(hash)
	if known && !due {
		return cached, nil
	}
	timeout := resolveTimeout
	if known {
		timeout = recheckTimeout
	}
	principal, err := k.resolve(ctx, hash, timeout)
	if known && fault.Is(err, fault.KindUnavailable) {
		return cached, nil
	}
	return principal, err
}

// recall tells only one caller in each period that a key is due to be checked again.
func (k *Keys) recall(hash [sha256.Size]byte) (principal Principal, known, due bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry, known := k.known[hash]
	if due = known && time.Since(entry.checked) > recheckAfter; due {
		k.known[hash] = knownKey{principal: entry.principal, checked: time.Now()}
	}
	return entry.principal, known, due
}

func (k *Keys) resolve(ctx context.Context, hash [sha256.Size]byte, timeout time.Duration) (Principal, error) {
	// A caller that hangs up must not cancel the check that would revoke its key.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	found, err := k.metadata.ResolveKey(ctx, &metadatav1.ResolveKeyRequest{KeySha256: hash[:]}, grpc.WaitForReady(true))
	k.mu.Lock()
	defer k.mu.Unlock()
	if status.Code(err) == codes.NotFound {
		delete(k.known, hash)
		return Principal{}, fault.New(fault.KindUnauthenticated, "the API key is not valid")
	}
	if err != nil {
		return Principal{}, fault.New(fault.KindUnavailable, "keys cannot be checked, because the metadata service does not answer: %s", status.Convert(err).Message())
	}
	tenant, err := uuid.Parse(found.GetTenantId())
	if err != nil {
		return Principal{}, err
	}
	if len(k.known) >= maxCachedKeys {
		clear(k.known)
	}
	principal := Principal{Tenant: tenant, Operator: found.GetOperator()}
	k.known[hash] = knownKey{principal: principal, checked: time.Now()}
	return principal, nil
}
