package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spindle/spindle/client"
)

// A probe puts Spindle under one kind of load, through its public API, and finds some figures.
type probe struct {
	name string
	run  func(*probing, context.Context) error
}

func (p probe) String() string { return p.name }

var probes = []probe{
	{"crowd", (*probing).crowdOfTurns},
	{"sandboxes", (*probing).liveSandboxes},
	{"idle", (*probing).restingThreads},
	{"overload", (*probing).overload},
	{"spread", (*probing).spread},
	{"costs", (*probing).costs},
	{"soak", (*probing).longSoak},
}

// A finding is one figure, or else the error that ended its probe.
type finding struct {
	probe, what string
	figure      float64
	unit        unit
	target      *bound
	err         error
}

// A bound is what a figure must not pass.
type bound struct {
	limit float64
	upper bool
}

func atMost(limit float64) *bound  { return &bound{limit: limit, upper: true} }
func atLeast(limit float64) *bound { return &bound{limit: limit} }

func (f finding) verdict() string {
	switch {
	case f.err != nil:
		return failed
	case f.target == nil:
		return absent
	case f.target.upper && f.figure <= f.target.limit, !f.target.upper && f.figure >= f.target.limit:
		return passed
	}
	return missed
}

func findingTable(findings []finding) table {
	t := table{{"Probe", "What", "Figure", "Target", "Result"}}
	for _, f := range findings {
		figure, target := absent, absent
		if f.err == nil {
			figure = f.unit(f.figure)
		}
		if f.target != nil {
			target = map[bool]string{true: "at most ", false: "at least "}[f.target.upper] + f.unit(f.target.limit)
		}
		t = append(t, []string{f.probe, f.what, figure, target, f.verdict()})
	}
	return t
}

func count(figure float64) string { return fmt.Sprintf("%.0f", figure) }

func kilobytes(figure float64) string { return rounded(figure/1e3) + " KB" }

// A probing is one probe's run. It has one server at a time.
type probing struct {
	sizes
	runner   runner
	name     string
	findings []finding

	server *server
	// api repeats no call, so that every refusal is seen.
	api *client.Client
}

func (r *runner) runProbes(ctx context.Context, progress io.Writer) (findings []finding) {
	for _, one := range r.probes {
		began := time.Now()
		p := &probing{sizes: r.sizes, runner: *r, name: one.name}
		if err := one.run(p, ctx); err != nil {
			if p.server != nil {
				err = p.server.explain(err)
			}
			p.findings = append(p.findings, finding{probe: one.name, err: err})
		}
		p.stop()
		findings = append(findings, p.findings...)
		fmt.Fprintf(progress, "%-9s (took %.1f s)\n", one, time.Since(began).Seconds())
	}
	return findings
}

// start replaces the server with a fresh one, on which a command has run.
func (p *probing) start(ctx context.Context, l layout) (err error) {
	p.stop()
	p.runner.layout = l
	if p.server, err = p.runner.server(ctx, p.runner.systems[0]); err != nil {
		return err
	}
	if p.api, err = client.New(p.server.address, p.server.key, client.WithPatience(0)); err != nil {
		return err
	}
	_, err = p.play(ctx, &lane{}, p.commandTask("true", 1))
	return err
}

func (p *probing) stop() {
	if p.api != nil {
		p.api.Close()
	}
	p.server, p.api = nil, nil
	p.runner.stopServers()
}

func (p *probing) find(what string, figure float64, u unit, target *bound) {
	p.findings = append(p.findings, finding{probe: p.name, what: what, figure: figure, unit: u, target: target})
}

// percentile goes by the nearest rank, and is in seconds. That of no times is NaN, which meets no target.
func percentile(times []time.Duration, percent int) float64 {
	if len(times) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(times))[(len(times)*percent+99)/100-1].Seconds()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
