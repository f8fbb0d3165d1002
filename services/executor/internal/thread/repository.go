package thread

import (
	"context"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/gitstatus"
	"github.com/spindle/spindle/services/executor/internal/remote"
)

// DescribeRepository tells how the repository around the working folder stands.
func (r *Registry) DescribeRepository(ctx context.Context, scope *executorv1.Scope) (*executorv1.DescribeRepositoryResponse, error) {
	return inBox(ctx, r, scope, (*hold).takeFirst, func(b *box) (*executorv1.DescribeRepositoryResponse, error) {
		site := gitstatus.Site{Tenant: scope.GetOwner().GetTenantId(), Workspace: scope.GetWorkspace().GetId(), Sandbox: b.Sandbox, Place: placeOf(scope)}
		return r.statuses.Describe(ctx, &r.goroutines, site)
	})
}

// FetchRepository updates a git workspace's remote-tracking branches and tags. A remote that fails gives a warning.
func (r *Registry) FetchRepository(ctx context.Context, scope *executorv1.Scope) (warning string, err error) {
	if scope.GetWorkspace().GetEnvironment().GetSpec().GetGit() == nil {
		return "", fault.Invalid.Errorf("only a workspace that was made from a git URL can be fetched")
	}
	return serve(ctx, r, scope, takeUnlessEnded(ctx), func(v *visit) (string, error) {
		done, err := v.site.Change(ctx)
		if err != nil {
			return "", err
		}
		defer done()
		err = r.config.Workspaces.Refresh(ctx, remote.Owner{Tenant: v.key.tenant, Client: v.client}, scope.GetWorkspace(), v.site.Files(), v.site)
		if err == nil || ctx.Err() != nil || fault.KindOf(err) == fault.Departed {
			return "", err
		}
		return text.FromBytes([]byte(err.Error())), nil
	})
}
