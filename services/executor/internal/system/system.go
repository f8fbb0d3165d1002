// Package system gives an environment what it has besides its workspace: an image's programs, and what
// a set-up script has installed. All of that comes from a tenant's cache, and can be made again on any
// executor from what the Environment records. An environment with neither costs nothing here.
package system

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/image"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// Config is what a Builder works with.
type Config struct {
	Cache *cache.Cache
	// SoleTenant, if set, is the name under which the cache keeps all, whatever the id of the executor's one tenant.
	SoleTenant string
	Sandboxes  *sandbox.Host
	Workspaces *workspace.Store
	Vault      *vault.Cache
	// Env and Mounts are the operator's, on which a script's result may depend.
	Env    map[string]string
	Mounts []string
}

// A Builder makes and mounts the systems of an executor's environments.
type Builder struct {
	Config

	mu sync.Mutex
	// tenancies has one for each Site's Dir that is in use.
	tenancies map[string]*tenancy
}

// NewBuilder returns a Builder, which needs no closing.
func NewBuilder(config Config) *Builder {
	return &Builder{Config: config, tenancies: map[string]*tenancy{}}
}

// A Site is an environment on this executor.
type Site struct {
	Tenant      string
	Allowance   *spindlev1.Allowance
	Environment *spindlev1.Environment
	// Mirrors opens the operator's to a script.
	Mirrors bool
	// Files is a managed workspace's folder.
	Files string
}

// Wanted reports whether an environment has a system of its own.
func Wanted(spec *spindlev1.EnvironmentSpec) bool {
	return spec.GetImage() != nil || spec.GetSetup() != nil || spec.GetFromImage() != nil
}

// A system is one environment's, as far as it has been put together. Its lease keeps its folders.
type system struct {
	*Builder
	Site
	lease *cache.Lease
	owner idmap.User
	// image is nil for the host's programs. Then layers and account are unset, and home may have what a script left there.
	image   *image.Image
	layers  []string
	account sandbox.Account
	home    string
	// variables are the image's, and those that its shell and the script's have set.
	variables map[string]string
}

// Make completes a new environment: it pins the image, fills a workspace that starts from that, and runs the
// script or repeats its result. Before the script can change a managed workspace, it calls keepBare.
func (b *Builder) Make(ctx context.Context, site Site, keepBare func() error) error {
	environment, spec := site.Environment, site.Environment.GetSpec()
	if !Wanted(spec) {
		return nil
	} else if spec.GetFromImage() != nil && spec.GetImage() == nil {
		return fault.Invalid.Errorf("from_image needs an image")
	}
	s, err := b.begin(ctx, site, spec.GetImage().GetReference())
	if err != nil {
		return err
	}
	defer s.lease.Release()
	environment.System = s.describe()
	if spec.GetFromImage() != nil {
		err = s.copyFolder(ctx)
	}
	if err != nil || spec.GetSetup() == nil {
		return err
	}
	if site.Files != "" {
		if err := keepBare(); err != nil {
			return err
		}
	}
	return s.setUp(ctx)
}

// begin returns a system as it is before any script. Its lease must be released.
func (b *Builder) begin(ctx context.Context, site Site, reference string) (*system, error) {
	s := &system{Builder: b, Site: site, lease: b.Cache.Lease(cmp.Or(b.SoleTenant, site.Tenant)), variables: map[string]string{}}
	view, err := s.view(site.Files)
	if err != nil {
		return nil, err
	}
	if s.owner = view.User(); site.Environment.GetSpec().GetImage() == nil {
		return s, nil
	}
	if err = s.pull(ctx, reference); err == nil {
		err = s.inspect(ctx)
	}
	if err != nil {
		s.lease.Release()
	}
	return s, err
}

// view is what the script may have of the workspace, the host and the network. Files may be a stand-in for a bound folder.
func (s *system) view(files string) (*workspace.View, error) {
	setup := s.Environment.GetSpec().GetSetup()
	permissions := &spindlev1.Permissions{
		AllowedHosts: setup.GetAllowedHosts(), DeniedHosts: setup.GetDeniedHosts(), DeniedPaths: setup.GetDeniedPaths(), ReadOnlyPaths: setup.GetReadOnlyPaths(),
	}
	environment := s.Environment
	if files != "" && environment.GetSpec().GetBound() != nil {
		environment = proto.CloneOf(environment)
		environment.Spec.Source = nil
	}
	return s.Workspaces.For(s.Allowance).View(files, &executorv1.Workspace{Environment: environment}, permissions)
}

func (s *system) pull(ctx context.Context, reference string) (err error) {
	pull := image.Pull{Reference: reference, Access: s.access, Lease: s.lease, Owner: s.owner, Limit: image.MaxSize, CheckRoom: s.Cache.CheckRoom}
	if s.image, err = pull.Run(ctx); err == nil {
		s.layers = slices.Clone(s.image.Layers)
		maps.Copy(s.variables, s.image.Env)
	}
	return err
}

// access uses only what all the tenant's threads have, since they all share its cache.
func (s *system) access(ctx context.Context, registry outbound.Target) (*outbound.Route, *secret.Secret, error) {
	tenant := s.Vault.Tenant(s.Tenant)
	tenant.HearPrivateHosts(s.Allowance.GetPrivateHosts())
	tenant.Check(ctx)
	route, _ := tenant.Route()
	secrets, err := tenant.Secrets(ctx, "", "")
	if err != nil {
		return nil, nil, fault.Unavailable.Errorf("%w", err)
	}
	return route, secrets.Login("https", registry), nil
}

func (s *system) describe() *spindlev1.System {
	if s.image == nil {
		return &spindlev1.System{Home: sandbox.Home, Shell: bash}
	}
	return &spindlev1.System{Image: s.image.Pinned, Home: s.account.Home, Shell: shellName(s.account)}
}

// equip gives a sandbox the system. For an image, files is an overlay of its layers.
func (s *system) equip(spec *sandbox.Spec, files sandbox.RootFiles, writable bool) {
	// As for a pull, a script has only the secrets that all the tenant's threads have.
	spec.Client = egress.Client{Tenant: s.Vault.Tenant(s.Tenant), Mirrors: s.Mirrors}
	if s.image != nil {
		spec.Root = &sandbox.Root{Files: files, Account: s.account, Env: s.variables, Writable: writable}
		return
	}
	env := maps.Clone(s.variables)
	maps.Copy(env, spec.Env)
	spec.Env = env
}
