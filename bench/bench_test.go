package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }

// tinyOptions do the least that reaches every part of every workload. A test that runs
// them is never parallel, as a run takes all this process's descendants for its own.
func tinyOptions(t *testing.T) options {
	parent, err := makeFolder(defaultParent)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left := descendants(); len(left) > 0 {
			t.Errorf("the run left the processes %v", left)
		}
		if err := os.Remove(parent); err != nil {
			t.Errorf("the run left files: %v", err)
		}
	})
	return options{
		spindle: rig.Binary(), codex: nativeCodex(".."), parent: parent, workloads: workloads, systems: systems, format: scripted.Responses,
		sizes: sizes{scale: 0.01, steps: 2, historyBytes: 30_000, deltas: 100, busyThreads: 2, idleThreads: 2},
	}
}

func TestEveryWorkloadDoesItsWorkOnBothSystems(t *testing.T) {
	got, err := run(t.Context(), tinyOptions(t), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	if len(got.rows) != len(workloads) {
		t.Fatalf("the report has %d rows, want %d", len(got.rows), len(workloads))
	}
	var printed strings.Builder
	got.print(&printed, true)
	for _, row := range got.rows {
		if !strings.Contains(printed.String(), "| "+row.name+" |") {
			t.Errorf("%s is missing from:\n%s", row, &printed)
		}
		for _, sys := range systems {
			measured, ran := row.results[sys.name]
			if want := !row.spindleOnly() || sys.name == spindleName; ran != want || measured.err != nil {
				t.Errorf("%s on %s: ran is %t, want %t; error: %v", row, sys, ran, want, measured.err)
			}
		}
	}
}

func TestSpindleIsMeasuredInEveryFormatAndLayout(t *testing.T) {
	for i, format := range scripted.Formats[1:] {
		opts := tinyOptions(t)
		opts.format, opts.systems, opts.layout.executors = format, systems[1:], i/3
		opts.workloads, _ = choose(workloads, "patch,long")
		got, err := run(t.Context(), opts, io.Discard)
		if err == nil {
			err = got.verdict()
		}
		if err != nil {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestEveryProbeFindsItsFigures(t *testing.T) {
	opts := tinyOptions(t)
	opts.probes, opts.systems = probes, systems[1:]
	opts.sizes.crowd, opts.sizes.sandboxes, opts.sizes.sleepers = 2, 2, 2
	opts.sizes.pace = pace{first: 50 * time.Millisecond, gap: time.Millisecond, deltas: loadRemarkDeltas}
	got, err := run(t.Context(), opts, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range probes {
		if !slices.ContainsFunc(got.findings, func(f finding) bool { return f.probe == p.name }) {
			t.Errorf("%s found nothing", p)
		}
	}
	for _, f := range got.findings {
		if f.err != nil {
			t.Errorf("%s: %v", f.probe, f.err)
		}
	}
}

func TestAFindingIsHeldToItsBound(t *testing.T) {
	for want, findings := range map[string][]finding{
		passed: {{figure: 2, target: atMost(2)}, {figure: 2, target: atLeast(2)}},
		missed: {{figure: 2.1, target: atMost(2)}, {figure: 1.9, target: atLeast(2)}},
		failed: {{err: io.EOF}},
		absent: {{figure: 2}},
	} {
		for _, f := range findings {
			r := report{findings: []finding{f}}
			if f.verdict() != want || (r.verdict() != nil) != (want == missed || want == failed) {
				t.Errorf("%+v is %s and %v, want %s", f, f.verdict(), r.verdict(), want)
			}
		}
	}
}

func TestAnInterruptedRunLeavesNothing(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	opts := tinyOptions(t)
	opts.workloads = []workload{{name: "interrupted", unit: seconds, measure: func(t *trial, ctx context.Context) (float64, error) {
		interrupt()
		return t.loadedTurns(ctx)
	}}}
	if _, err := run(ctx, opts, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("the run ended with %v, want it cancelled", err)
	}
}

func TestAWorkspaceNoticesWorkThatWasNotDone(t *testing.T) {
	for name, order := range map[string]func(*workspace) string{"command": (*workspace).nextCommand, "patch": (*workspace).nextPatch} {
		w, err := newWorkspace(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		if err := w.check(); err != nil {
			t.Errorf("a new workspace fails its check: %v", err)
		}
		if order(w); w.check() == nil {
			t.Errorf("a %s that never ran passes the check", name)
		}
	}
}

func TestTheVerdictFollowsTheFigures(t *testing.T) {
	beside, direct := workload{name: "w", unit: seconds, target: 10}, workload{name: "w", unit: seconds, target: 10, throughAPI: true}
	for _, c := range []struct {
		name string
		row  row
		want string
	}{
		{"on the target", row{beside, map[string]result{codexName: {figure: 10}, spindleName: {figure: 1}}}, passed},
		{"short of it", row{beside, map[string]result{codexName: {figure: 9.9}, spindleName: {figure: 1}}}, missed},
		{"no growth", row{beside, map[string]result{codexName: {figure: 1}, spindleName: {figure: -1}}}, passed},
		{"work not done", row{beside, map[string]result{codexName: {figure: 10}, spindleName: {err: io.EOF}}}, failed},
		{"one system", row{beside, map[string]result{spindleName: {figure: 1}}}, absent},
		{"near a bare command", row{direct, map[string]result{spindleName: {figure: 20}}}, passed},
		{"far from it", row{direct, map[string]result{spindleName: {figure: 21}}}, missed},
	} {
		r := report{floors: floors{command: 2}, rows: []row{c.row}}
		var printed strings.Builder
		if r.print(&printed, true); !strings.Contains(printed.String(), "| 10x | "+c.want+" |") {
			t.Errorf("%s: the report lacks %q:\n%s", c.name, c.want, &printed)
		}
		if err := r.verdict(); (err != nil) != (c.want == missed || c.want == failed) {
			t.Errorf("%s: the verdict is %v", c.name, err)
		}
	}
}
