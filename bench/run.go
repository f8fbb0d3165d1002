package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// defaultParent is on a disk, where /tmp may be memory. Codex also lets every command write to /tmp.
const defaultParent = "/var/tmp"

// A runner owns one run's folder, model and servers.
type runner struct {
	options
	dir     string
	model   *model
	servers map[string]*server
}

// run measures the floors, and then each workload on one system after the other, so that drift meets both.
// A workload that fails is in the report, and not an error.
func run(ctx context.Context, opts options, progress io.Writer) (result *report, err error) {
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	r := &runner{options: opts, servers: map[string]*server{}}
	for _, sys := range opts.systems {
		if _, err := sys.find(&opts); err != nil {
			return nil, err
		}
	}
	if r.dir, err = makeFolder(opts.parent); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()
	r.model = newModel()
	defer r.model.close()
	defer r.stopServers()

	result = &report{machine: describeMachine(), sizes: opts.sizes}
	if len(opts.probes) > 0 {
		result.findings = r.runProbes(ctx, progress)
		return result, ctx.Err()
	}
	if result.floors, err = r.measureFloors(ctx); err != nil {
		return nil, fmt.Errorf("measure the floors: %w", err)
	}
	for _, load := range opts.workloads {
		result.rows = append(result.rows, r.compare(ctx, load, progress))
	}
	return result, ctx.Err()
}

func makeFolder(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "spindle-bench-")
}

func (r *runner) compare(ctx context.Context, load workload, progress io.Writer) row {
	compared := row{workload: load, results: map[string]result{}}
	for _, sys := range r.systems {
		if ctx.Err() != nil || load.spindleOnly() && sys.name != spindleName {
			continue
		}
		began := time.Now()
		measured := r.measure(ctx, load, sys)
		compared.results[sys.name] = measured
		fmt.Fprintf(progress, "%-7s %-8s %10s  (took %.1f s)\n", load, sys, measured.format(load.unit), time.Since(began).Seconds())
	}
	return compared
}

func (r *runner) measure(ctx context.Context, load workload, sys system) result {
	if load.alone {
		r.stopServers()
	}
	srv, err := r.server(ctx, sys)
	if err != nil {
		return result{err: err}
	}
	connect := dialAppServer
	if load.throughAPI {
		connect = dialAPI
	}
	conn, err := connect(ctx, srv)
	if err != nil {
		return result{err: srv.explain(err)}
	}
	defer conn.close()
	t := &trial{sizes: r.sizes, model: r.model, format: r.formatOf(sys), driver: conn, workspaces: srv.workspaces}
	if err := t.proveSandbox(ctx); err != nil {
		return result{err: srv.explain(fmt.Errorf("check the sandbox: %w", err))}
	}
	figure, err := load.measure(t, ctx)
	return result{figure: figure, note: t.note, err: srv.explain(err)}
}

// server returns the system's running server, which it starts if need be.
func (r *runner) server(ctx context.Context, sys system) (srv *server, err error) {
	if srv = r.servers[sys.name]; srv == nil {
		if srv, err = r.start(ctx, sys); err != nil {
			return nil, fmt.Errorf("start %s: %w", sys, err)
		}
		r.servers[sys.name] = srv
	}
	return srv, nil
}

func (r *runner) stopServers() {
	for _, srv := range r.servers {
		srv.stop()
	}
	clear(r.servers)
	killDescendants()
}
