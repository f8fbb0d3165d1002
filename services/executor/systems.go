package executor

import (
	"cmp"
	"context"
	"io"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/remote"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

const defaultImageCacheBytes = 50 << 30

// Images says where an executor keeps images, and the results of set-up scripts.
type Images struct {
	// CacheBytes bounds them, but for those in use. The default is 50 GiB.
	CacheBytes int64
	// PersonalDir is for an executor that lasts one task and has one tenant. It keeps them for
	// the next, whatever that tenant's id. While another executor has it, DataDir does.
	PersonalDir string
}

func (e *executor) openSystems() (err error) {
	config, data, soleTenant := e.config, e.data, ""
	images := config.Sandboxes.Images
	if images.PersonalDir != "" {
		if personal, err := datadir.Open(images.PersonalDir); err == nil {
			data, soleTenant, e.closers = personal, "personal", append(e.closers, personal.Close)
		} else {
			config.Logger.Warn("images are not kept beyond this run", "reason", err)
		}
	}
	if e.images, err = cache.Open(data, cmp.Or(images.CacheBytes, defaultImageCacheBytes), config.Logger); err != nil {
		return err
	}
	e.systems = system.NewBuilder(system.Config{
		Cache: e.images, SoleTenant: soleTenant, Sandboxes: e.sandboxes, Workspaces: e.workspaces, Vault: e.vault, Env: config.Env, Mounts: config.Mounts,
	})
	return nil
}

// bind checks a bound workspace, and makes its system.
func (s *service) bind(ctx context.Context, request *executorv1.CreateWorkspaceRequest) (*executorv1.CreateWorkspaceResponse, error) {
	response, err := s.workspaces.For(request.GetAllowance()).Bind(ctx, request.GetSpec())
	if err != nil {
		return nil, err
	}
	environment := &spindlev1.Environment{Spec: request.GetSpec(), Root: response.GetRoot(), BaseCommit: response.GetBaseCommit()}
	err = s.systems.Make(ctx, system.Site{Tenant: request.GetTenantId(), Allowance: request.GetAllowance(), Mirrors: s.clientOf(ctx, request).Mirrors, Environment: environment}, nil)
	response.System = environment.GetSystem()
	return response, err
}

// filler returns what gives a managed workspace its files and its system, or nil if it has neither.
func (s *service) filler(ctx context.Context, request *executorv1.CreateWorkspaceRequest, archive io.Reader) replica.Filler {
	tenant, spec := request.GetTenantId(), request.GetSpec()
	if spec.GetSource() == nil && !system.Wanted(spec) {
		return nil
	}
	return func(files string, keepBare func() error) (_ replica.Filled, err error) {
		environment := &spindlev1.Environment{Spec: spec, Root: workspace.ManagedRoot}
		client := s.clientOf(ctx, request)
		if environment.BaseCommit, err = s.workspaces.Fill(ctx, remote.Owner{Tenant: tenant, Client: client}, files, spec, archive); err == nil {
			err = s.systems.Make(ctx, system.Site{Tenant: tenant, Allowance: request.GetAllowance(), Mirrors: client.Mirrors, Environment: environment, Files: files}, keepBare)
		}
		return replica.Filled{Root: environment.GetRoot(), BaseCommit: environment.GetBaseCommit(), System: environment.GetSystem()}, err
	}
}
