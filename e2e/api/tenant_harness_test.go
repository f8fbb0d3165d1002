package api_test

import (
	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	viewer   = spindlev1.AccessRole_ACCESS_ROLE_VIEWER
	approver = spindlev1.AccessRole_ACCESS_ROLE_APPROVER
	member   = spindlev1.AccessRole_ACCESS_ROLE_MEMBER
	admin    = spindlev1.AccessRole_ACCESS_ROLE_ADMIN
	operator = spindlev1.AccessRole_ACCESS_ROLE_OPERATOR
)

// A team is a tenant, which it calls as its admin.
type team struct {
	caller
	cluster  *cluster
	id, name string
}

// team adds a tenant, with an allowance that may be nil.
func (c *cluster) team(allowance *spindlev1.Allowance) team {
	c.t.Helper()
	created := must(c.tenants().CreateTenant(c.t.Context(), &spindlev1.CreateTenantRequest{Name: "team-" + uuid.NewString()[:8], Allowance: allowance}))(c.t)
	added := team{cluster: c, id: created.GetId(), name: created.GetName()}
	added.caller = added.as(admin)
	return added
}

// tenant adds a tenant that is allowed nothing special, and returns its admin.
func (c *cluster) tenant() caller { return c.team(nil).caller }

// as returns a caller with a new key.
func (t team) as(role spindlev1.AccessRole) caller {
	c := t.cluster
	c.t.Helper()
	created := must(c.keys().CreateKey(c.t.Context(), &spindlev1.CreateKeyRequest{Tenant: t.name, Name: "test", Role: role}))(c.t)
	return newCaller(c.t, c.orchestrator.address, created.GetValue())
}

// allow replaces the allowance. The first orchestrator has it at once, and the others within seconds.
func (t team) allow(allowance *spindlev1.Allowance) {
	c := t.cluster
	c.t.Helper()
	must(c.tenants().UpdateTenant(c.t.Context(), &spindlev1.UpdateTenantRequest{Tenant: t.name, Allowance: allowance}))(c.t)
}

func (c caller) tenants() spindlev1.TenantServiceClient {
	return spindlev1.NewTenantServiceClient(c.conn)
}

func (c caller) keys() spindlev1.KeyServiceClient { return spindlev1.NewKeyServiceClient(c.conn) }

func (c caller) identity() *spindlev1.Identity {
	c.tb.Helper()
	return must(spindlev1.NewIdentityServiceClient(c.conn).GetIdentity(c.tb.Context(), &spindlev1.GetIdentityRequest{}))(c.tb)
}
