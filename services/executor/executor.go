// Package executor is the service that runs all that a tenant controls, in sandboxes.
//
// A binary that imports it is also the init of those sandboxes.
package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/remote"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/shelf"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/thread"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

const (
	// Home is the home folder of commands. It is private to a thread and workspace, and lasts.
	Home = sandbox.Home
	// DefaultPath is the PATH of commands, unless Config.Env or their environment sets one.
	DefaultPath = sandbox.DefaultPath
)

// An executor is the parts of the service, put together.
type executor struct {
	config Config
	// id is the cluster's name for the data folder.
	id         string
	data       *datadir.Dir
	sandboxes  *sandbox.Host
	workspaces *workspace.Store
	replicas   *replica.Keeper
	skills     *shelf.Shelf
	images     *cache.Cache
	systems    *system.Builder
	slots      *thread.Slots
	threads    *thread.Registry
	// guarded is the way out that all tenants have. Each one's is derived from it.
	guarded *outbound.Route
	// vault has each tenant's secrets and its own way out.
	vault *vault.Cache
	// spent means that it has stopped, and holds nothing that is worth waiting for.
	spent atomic.Bool
	// closers are called in reverse.
	closers []func() error
}

// Run serves until ctx ends and the executor has drained, and returns once all its sandboxes are gone.
func Run(ctx context.Context, config Config) (err error) {
	if config.Listener == nil {
		return errors.New("the executor needs a listener")
	}
	defer config.Listener.Close()
	e := &executor{config: config}
	defer func() { err = errors.Join(err, e.close()) }()
	if err := e.openHost(); err != nil {
		return err
	}
	if err := e.openSystems(); err != nil {
		return err
	}
	if err := e.openWorkspaces(); err != nil {
		return err
	}
	e.measureDisk()
	defer inBackground(e.watchDisk)()
	stopAnnouncing, err := e.announce()
	if err != nil {
		return err
	}
	defer stopAnnouncing()
	return e.serve(ctx)
}

// serve goes on through the drain, and then retires.
func (e *executor) serve(ctx context.Context) error {
	server := e.config.Mesh.NewMemberServer(e.id, healthOptions(e.slots.Open)...)
	executorv1.RegisterExecutorServiceServer(server, &service{
		threads: e.threads, slots: e.slots, workspaces: e.workspaces, replicas: e.replicas, skills: e.skills, vault: e.vault, systems: e.systems, limits: e.sandboxes.Limits(),
	})
	serving, drained := context.WithCancel(context.WithoutCancel(ctx))
	var deadline time.Time
	stopWatching := inBackground(func(running context.Context) {
		defer drained()
		select {
		case <-ctx.Done():
			deadline = e.drain()
		case <-running.Done():
		}
	})
	err := rpc.Serve(serving, server, e.config.Listener)
	stopWatching()
	e.spent.Store(e.retire(deadline))
	return err
}

func (e *executor) close() (err error) {
	for _, closer := range slices.Backward(e.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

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

// openWorkspaces takes up what an earlier run left in the data folder.
func (e *executor) openWorkspaces() (err error) {
	config, remotes := e.config, e.workspaces.Remotes
	var err1, err2 error
	remotes.Cache, err1 = remote.OpenCache(e.data)
	remotes.Sealer, err2 = remote.NewSealer(config.Mesh.Token)
	if e.id, err = e.data.Identity(); cmp.Or(err, err1, err2) != nil {
		return cmp.Or(err, err1, err2)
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
	e.slots, e.skills = thread.NewSlots(config.Capacity), shelf.New(e.data)
	e.threads = thread.NewRegistry(thread.Config{
		Data: e.data, Workspaces: e.workspaces, Replicas: e.replicas, Slots: e.slots, Skills: e.skills, Vault: e.vault, Systems: e.systems,
		Limits: e.sandboxes.Limits(), ReleaseDelay: config.ReleaseDelay, IdleLimit: config.IdleLimit, Logger: config.Logger,
	})
	return e.replicas.Open(e.threads)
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
