package executor

import (
	"context"

	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/egress"
)

// openVault connects to where tenants' secrets and private hosts come from.
func (e *executor) openVault() (err error) {
	var stop func() error
	if e.vault, stop, err = vault.Open(e.config.Mesh, e.config.Metadata, e.guarded); err == nil {
		e.closers = append(e.closers, stop)
	}
	return err
}

// clientOf returns whom a workspace is made for. If that needs the network, the metadata service
// is asked first, since a secret or a private host may have been set a moment ago through another node.
func (s *service) clientOf(ctx context.Context, request *executorv1.CreateWorkspaceRequest) egress.Client {
	tenant := s.vault.Tenant(request.GetTenantId())
	client := egress.ClientOf(tenant, request)
	if spec := request.GetSpec(); spec.GetGit() != nil || spec.GetSetup() != nil {
		tenant.Check(ctx)
	}
	return client
}
