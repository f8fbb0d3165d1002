package executor

import (
	"cmp"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/vault"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/remote"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/shelf"
	"github.com/spindle/spindle/services/executor/internal/slots"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/thread"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// openHost completes the configuration, and opens what any sandbox needs.
func (e *executor) openHost() (err error) {
	config := &e.config
	if err := config.complete(); err != nil {
		return err
	}
	if e.guarded, err = config.Outbound.Guarded(config.AllowPrivate); err != nil {
		return err
	}
	if err := e.openVault(); err != nil {
		return err
	}
	if e.data, err = datadir.Open(config.DataDir); err != nil {
		return err
	}
	e.closers = append(e.closers, e.data.Close)
	hidden, err := config.hiddenDirs(e.data.Path)
	if err != nil {
		return err
	}
	policy, err := workspace.NewPolicy(config.AllowDirs, config.Mounts, hidden)
	if err != nil {
		return err
	}
	if e.sandboxes, err = newHost(config, e.guarded, e.data, policy.Hidden()); err != nil {
		return err
	}
	e.closers = append(e.closers, e.sandboxes.Close)
	jobs := job.Runner{Data: e.data, Sandboxes: e.sandboxes}
	e.workspaces = &workspace.Store{Policy: policy, Jobs: jobs, Remotes: &remote.Client{Jobs: jobs, Surround: policy.Surround}}
	return nil
}

// openVault connects to where tenants' secrets and private hosts come from.
func (e *executor) openVault() (err error) {
	var stop func() error
	if e.vault, stop, err = vault.Open(e.config.Mesh, e.config.Metadata, e.guarded); err == nil {
		e.closers = append(e.closers, stop)
	}
	return err
}

func newHost(config *Config, guarded *outbound.Route, data *datadir.Dir, hidden []string) (*sandbox.Host, error) {
	dir, err := data.Scratch()
	if err != nil {
		return nil, err
	}
	exitDir, err := data.Scratch()
	if err != nil {
		return nil, err
	}
	exit, err := egress.NewExit(egress.Config{Guarded: guarded, Mirrors: config.Mirrors, Dir: exitDir, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	return sandbox.NewHost(sandbox.Config{
		Owner: data.LockID, Dir: dir, Hidden: hidden, Env: config.Env, Runtime: config.Sandboxes.Runtime, Limits: config.Sandboxes.limits(),
		Exit: exit, Logger: config.Logger,
	})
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

// openWorkspaces takes up what an earlier run left in the data folder.
func (e *executor) openWorkspaces() (err error) {
	config, remotes := e.config, e.workspaces.Remotes
	if remotes.Cache, err = remote.OpenCache(e.data); err != nil {
		return err
	}
	if remotes.Sealer, err = remote.NewSealer(config.Mesh.Token); err != nil {
		return err
	}
	if e.id, err = e.data.Identity(); err != nil {
		return err
	}
	store, err := checkpoint.Open(checkpoint.Config{
		URL: cmp.Or(config.ObjectStore, e.data.Objects()), Dir: e.data.Checkpoints(), Outbound: config.Outbound, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	e.replicas = replica.New(replica.Config{Data: e.data, Store: store, Sandboxes: e.sandboxes, Logger: config.Logger})
	e.closers = append(e.closers, func() error {
		e.replicas.Close()
		store.Close()
		return nil
	})
	e.slots, e.skills = slots.New(config.Capacity), shelf.New(e.data)
	e.threads = thread.NewRegistry(thread.Config{
		Data: e.data, Workspaces: e.workspaces, Replicas: e.replicas, Slots: e.slots, Skills: e.skills, Vault: e.vault, Systems: e.systems,
		Limits: e.sandboxes.Limits(), ReleaseDelay: config.ReleaseDelay, IdleLimit: config.IdleLimit, Logger: config.Logger,
	})
	return e.replicas.Open(e.threads)
}
