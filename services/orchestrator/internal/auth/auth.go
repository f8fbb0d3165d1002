// Package auth turns a bearer key or token into the tenant and the role that it speaks for.
package auth

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// A Principal is who a request comes from.
type Principal struct {
	Tenant     uuid.UUID
	TenantName string
	Role       spindlev1.AccessRole
	// Actor is shared, and must not be changed.
	Actor *spindlev1.Actor
	// Expires is zero for never.
	Expires time.Time
	// Allowance is the tenant's, as it was when the request came. The API sets it.
	Allowance *spindlev1.Allowance

	// credential is what gave it, and can be asked again.
	credential credential
}

// A credential is a key, or a token whose signature has been checked.
type credential interface {
	// admit says whom it speaks for, by a copy of the directory. One that has ended gives both a principal and an error.
	admit(*snapshot) (Principal, error)
}

// IsOperator reports whether the principal has the highest role.
func (p Principal) IsOperator() bool { return p.Role == spindlev1.AccessRole_ACCESS_ROLE_OPERATOR }

// Require refuses a principal whose role is too low, and everybody if no role is named.
func (p Principal) Require(role spindlev1.AccessRole) error {
	switch {
	case role == spindlev1.AccessRole_ACCESS_ROLE_UNSPECIFIED:
		return fault.New(fault.KindForbidden, "this method declares no role, so nobody may call it")
	case p.Role < role:
		return fault.New(fault.KindForbidden, "this needs the role %s, and yours is %s", roleName(role), roleName(p.Role))
	}
	return nil
}

func roleName(role spindlev1.AccessRole) string {
	return strings.ToLower(strings.TrimPrefix(role.String(), "ACCESS_ROLE_"))
}

type principalKey struct{}

// NewContext returns a context whose requests come from a principal.
func NewContext(ctx context.Context, principal Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, principal)
}

// From returns the principal of an authenticated request. It panics for any
// other, so that a path that forgot to authenticate cannot act for a zero tenant.
func From(ctx context.Context) Principal { return ctx.Value(principalKey{}).(Principal) }

func unauthenticated(format string, args ...any) error {
	return fault.New(fault.KindUnauthenticated, format, args...)
}
