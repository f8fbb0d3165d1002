// Package executor is the service that runs all that a tenant controls, in sandboxes.
//
// A binary that imports it is also the init of those sandboxes.
package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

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

// Config configures an executor. Only Listener, Mesh and DataDir are required.
type Config struct {
	// Listener is closed by Run.
	Listener net.Listener
	Mesh     rpc.Mesh
	// DataDir keeps managed workspaces and threads' files. One executor uses it at a time.
	DataDir string
	// AllowDirs are the host folders in which tenants may bind workspaces and mount paths.
	AllowDirs []string
	// HideDirs are host folders that, like DataDir, no workspace or mount reveals. They must exist.
	HideDirs []string
	// AllowPrivate are the hosts, addresses and CIDR ranges that the proxy may reach though they are private.
	AllowPrivate []string
	// Mounts are host paths that every sandbox may read.
	Mounts []string
	// Env has variables for every command. An environment's own win over them.
	Env map[string]string
	// ReleaseDelay is how long a sandbox outlives its turn. The default is 5 s.
	ReleaseDelay time.Duration
	// IdleLimit is how long after a thread's last request its sandboxes are kept
	// for running processes or an unfinished turn, and its results for
	// confirmation. The default is an hour.
	IdleLimit time.Duration
	// MaxTasks caps a sandbox's processes and threads, where the host allows
	// a cgroup. The default is 4096.
	MaxTasks int
	Logger   *slog.Logger
}

func (c *Config) complete() error {
	c.ReleaseDelay = cmp.Or(c.ReleaseDelay, 5*time.Second)
	c.IdleLimit = cmp.Or(c.IdleLimit, time.Hour)
	c.MaxTasks = cmp.Or(c.MaxTasks, 4096)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.DataDir == "" {
		return errors.New("the executor needs a data folder")
	}
	if c.ReleaseDelay < 0 || c.IdleLimit < 0 || c.MaxTasks < 0 {
		return errors.New("the executor's release delay, idle limit and cap on tasks cannot be negative")
	}
	for name, value := range c.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return fmt.Errorf("cannot set the variable %q for commands: its name or value is malformed", name)
		}
	}
	return nil
}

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
