// Package executor is the service that runs all that a tenant controls, in sandboxes.
//
// This package puts the parts together. A command passes through them in this order: server takes the request, thread
// runs it once and finds it a sandbox, process follows it, sandbox sends it over wire, and guest, the sandbox's init, forks it.
//
// A binary that imports it is also the init of those sandboxes.
package executor

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/vault"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/server"
	"github.com/spindle/spindle/services/executor/internal/shelf"
	"github.com/spindle/spindle/services/executor/internal/slots"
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
	slots      *slots.Slots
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
	face := server.New(e.config.Mesh, e.id, server.Parts{
		Data: e.data, Threads: e.threads, Slots: e.slots, Workspaces: e.workspaces, Replicas: e.replicas,
		Vault: e.vault, Skills: e.skills, Systems: e.systems, Limits: e.sandboxes.Limits(),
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
	err := rpc.Serve(serving, face, e.config.Listener)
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

// inBackground runs until stop, which waits for it.
func inBackground(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
