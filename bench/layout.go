package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	nats "github.com/nats-io/nats-server/v2/server"

	"github.com/spindle/spindle/internal/localpg"
)

// A layout says how Spindle runs.
type layout struct {
	// executors is zero for `spindle dev`. Otherwise each service has a process of its own.
	executors int
	// slots is each executor's capacity, or zero for the default.
	slots int
}

// flags are an executor's.
func (l layout) flags() []string {
	if l.slots == 0 {
		return nil
	}
	return []string{fmt.Sprint("--capacity=", l.slots)}
}

// A cluster is what can be seen of a running Spindle from outside.
type cluster struct {
	services []service
	// These are nil under `spindle dev`, which has its own.
	postgres *localpg.Server
	broker   *nats.Server
}

// A service is one of Spindle's processes.
type service struct {
	name string
	pid  int
	// profiler is where it serves Go's profiles.
	profiler string
}

func launchSpindle(ctx context.Context, opts *options, s *server) error {
	s.key = rand.Text()
	env := []string{"SPINDLE_TOKEN=" + s.key, "SPINDLE_CONFIG=" + s.config, "SPINDLE_ALLOW_DIR=" + s.workspaces}
	if opts.layout.executors > 0 {
		return s.launchApart(ctx, opts.layout, env)
	}
	return s.launchService(ctx, "dev", s.address, env, append([]string{"dev", "--allow-dir", s.workspaces}, opts.layout.flags()...)...)
}

func (s *server) launchApart(ctx context.Context, l layout, env []string) (err error) {
	if err := s.startStores(ctx); err != nil {
		return err
	}
	addresses := make([]string, 3+l.executors)
	for i := range addresses {
		if addresses[i], err = freeAddress(); err != nil {
			return err
		}
	}
	metadata, inner, sampler, executors := addresses[0], addresses[1], addresses[2], addresses[3:]
	env = append(env, "SPINDLE_POSTGRES_URL="+s.postgres.URL("postgres"), "SPINDLE_NATS_URL="+s.broker.ClientURL(),
		"SPINDLE_SERVICE_TOKEN="+rand.Text(), "SPINDLE_METADATA="+metadata, "SPINDLE_ORCHESTRATOR="+inner, "SPINDLE_LOG=warn",
		"SPINDLE_OBJECT_STORE="+filepath.Join(s.home, "objects"), "SPINDLE_ACCEPT_UNENFORCED=cpu,memory,processes")
	serve := func(name, address string, flags ...string) {
		if err == nil {
			err = s.launchService(ctx, name, address, env, append([]string{"serve", name}, flags...)...)
		}
	}
	serve("metadata", metadata)
	serve("orchestrator", s.address, "--cluster-listen", inner)
	serve("sampler", sampler)
	for i, address := range executors {
		serve("executor", address, append(l.flags(), "--data-dir", filepath.Join(s.home, fmt.Sprint("executor-", i)))...)
	}
	return err
}

// launchService gives the process that serves the API the profiler's address in SPINDLE_PPROF, if that is set.
func (s *server) launchService(ctx context.Context, name, address string, env []string, args ...string) (err error) {
	started := service{name: name, profiler: os.Getenv("SPINDLE_PPROF")}
	if started.profiler == "" || address != s.address {
		if started.profiler, err = freeAddress(); err != nil {
			return err
		}
	}
	started.pid, err = s.launch(ctx, address, append(slices.Clip(env), "SPINDLE_PPROF="+started.profiler), append(args, "--listen", address)...)
	s.services = append(s.services, started)
	return err
}

// startStores starts a Postgres like that of `spindle dev`, and a NATS within this process.
func (s *server) startStores(ctx context.Context) (err error) {
	if s.postgres, err = localpg.Start(ctx, filepath.Join(s.home, "postgres")); err != nil {
		return err
	}
	s.stops = append(s.stops, func() { _ = s.postgres.Stop() }) // Nothing reads its data again.
	s.broker, err = nats.NewServer(&nats.Options{
		Host: "127.0.0.1", Port: nats.RANDOM_PORT, JetStream: true, StoreDir: filepath.Join(s.home, "nats"), NoLog: true, NoSigs: true,
	})
	if err != nil {
		return err
	}
	s.broker.Start()
	s.stops = append(s.stops, s.broker.WaitForShutdown, s.broker.Shutdown)
	if !s.broker.ReadyForConnections(patience) {
		return errors.New("NATS did not start")
	}
	return nil
}
