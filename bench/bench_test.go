package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }

// The figures of so small a run mean nothing. It shows that the driver still works, and that both systems do the work.
func TestEveryWorkloadIsDoneByBothSystems(t *testing.T) {
	done, err := run(t.Context(), options{
		spindle: rig.Binary(), codex: nativeCodex(".."), parent: defaultParent, workloads: workloads, systems: systems,
		sizes: sizes{scale: 0.01, steps: 2, historyBytes: 50_000, deltas: 100, busyThreads: 2, idleThreads: 2},
	}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	done.print(&printed, true)
	for _, compared := range done.rows {
		if len(compared.results) < len(systems) && !compared.throughAPI || !strings.Contains(printed.String(), "| "+compared.name+" ") {
			t.Errorf("%s is incomplete in:\n%s", compared.name, &printed)
		}
		for system, measured := range compared.results {
			if measured.err != nil {
				t.Errorf("%s on %s: %v", compared.name, system, measured.err)
			}
		}
	}
}
