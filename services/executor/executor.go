// Package executor is the service that runs all that a tenant controls, in sandboxes.
//
// A binary that imports it is also the init of those sandboxes.
package executor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/spindle/spindle/internal/rpc"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/thread"
	"github.com/spindle/spindle/services/executor/internal/wire"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

const (
	// Home is the home folder of commands. It is private to a thread and workspace, and lasts.
	Home = sandbox.Home
	// DefaultPath is the PATH of commands, unless Config.Env or their environment sets one.
	DefaultPath = sandbox.DefaultPath
)

// Run serves until ctx ends, and returns once all its sandboxes are gone.
func Run(ctx context.Context, config Config) (err error) {
	if config.Listener == nil {
		return errors.New("the executor needs a listener")
	}
	defer config.Listener.Close()
	workspaces, err := open(&config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, workspaces.Sandboxes.Close(), workspaces.Data.Close()) }()
	threads := thread.NewRegistry(thread.Config{
		Data: workspaces.Data, Workspaces: workspaces, Sandboxes: workspaces.Sandboxes,
		ReleaseDelay: config.ReleaseDelay, IdleLimit: config.IdleLimit, Logger: config.Logger,
	})
	defer threads.Close()
	stopAnnouncing, err := announce(config, workspaces.Data, threads)
	if err != nil {
		return err
	}
	defer stopAnnouncing()
	server := config.Mesh.NewServer()
	executorv1.RegisterExecutorServiceServer(server, &service{threads: threads, workspaces: workspaces})
	return rpc.Serve(ctx, server, config.Listener)
}

// open completes the configuration and builds on it. The store's Sandboxes and Data must be closed.
func open(config *Config) (*workspace.Store, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	data, err := datadir.Open(config.DataDir)
	if err != nil {
		return nil, err
	}
	store := &workspace.Store{Data: data}
	store.Policy, err = workspace.NewPolicy(config.AllowDirs, config.Mounts, append([]string{data.Path}, config.HideDirs...))
	if err == nil {
		store.Sandboxes, err = newHost(config, data, store.Policy.Hidden())
	}
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	return store, nil
}

func newHost(config *Config, data *datadir.Dir, hidden []string) (*sandbox.Host, error) {
	guard, err := egress.NewGuard(config.AllowPrivate, nil)
	if err != nil {
		return nil, err
	}
	dir, err := data.Scratch()
	if err != nil {
		return nil, err
	}
	return sandbox.NewHost(sandbox.Config{
		Dir: dir, Hidden: hidden, Env: config.Env, MaxTasks: config.MaxTasks, Logger: config.Logger,
		Proxy: func(ctx context.Context, listener net.Listener, allowedHosts []string, blocked func(string)) error {
			allow, err := egress.ParseAllowList(allowedHosts)
			if err != nil {
				return errors.Join(err, listener.Close())
			}
			return (&egress.Proxy{Guard: guard, Allow: allow, OnBlocked: blocked}).Serve(ctx, listener)
		},
	})
}

// Prove starts a sandbox and runs a command in it. An error says what this
// machine lacks and how to get it.
func Prove(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "spindle-proof")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, datadir.RemoveAll(dir)) }()
	store, err := open(&Config{DataDir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Sandboxes.Close(), store.Data.Close()) }()
	const proof = "sandboxed"
	output, code, err := process.RunAlone(ctx, store.Sandboxes, sandbox.Spec{User: sandbox.Unprivileged(), Dir: dir},
		wire.Command{Script: "echo " + proof + " >proof && cat proof", Dir: Home})
	if err == nil && (code != 0 || string(output) != proof+"\n") {
		err = fmt.Errorf("a command in the sandbox exited with code %d and printed %q", code, output)
	}
	return err
}
