package egress

import (
	"context"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Tenant has secrets, and a route of its own. *vault.Tenant is one.
type Tenant interface {
	Route() (route *outbound.Route, current context.Context)
	Secrets(ctx context.Context, thread, agent string) (secret.Set, error)
}

// A Client is whom a sandbox works for. The zero value has no secret, no private host of its own and no mirror.
type Client struct {
	Tenant Tenant
	// Thread and Agent select among the tenant's secrets.
	Thread, Agent string
	// Mirrors opens the operator's mirrors, whatever the allow-list says.
	Mirrors bool
}

// A Request is an orchestrator's, for a tenant: a Scope, or the first CreateWorkspaceRequest.
type Request interface {
	GetAllowance() *spindlev1.Allowance
	GetEgress() *executorv1.Egress
}

// ClientOf returns whom a request is for, and passes its news on to the tenant's sandboxes that are running.
func ClientOf(tenant *vault.Tenant, request Request) Client {
	told := request.GetEgress()
	tenant.HearRevision(told.GetSecretsRevision())
	tenant.HearPrivateHosts(request.GetAllowance().GetPrivateHosts())
	return Client{Tenant: tenant, Thread: told.GetThreadId(), Agent: told.GetAgent(), Mirrors: !told.GetOffline()}
}

// Secrets returns those that the client has now. With an error, they are not all of them.
func (c Client) Secrets(ctx context.Context) (secret.Set, error) {
	return c.Tenant.Secrets(ctx, c.Thread, c.Agent)
}

// nobody is the tenant of a sandbox that works for the executor itself.
type nobody struct{ route *outbound.Route }

func (n nobody) Route() (*outbound.Route, context.Context) { return n.route, context.Background() }

func (nobody) Secrets(context.Context, string, string) (secret.Set, error) { return nil, nil }
