package replica

import (
	"log/slog"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

func TestACopyKeepsNothingOfASandboxThatIsGone(t *testing.T) {
	exit, err := egress.NewExit(egress.Config{Guarded: outbound.Direct(), Dir: t.TempDir(), Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	host, err := sandbox.NewHost(sandbox.Config{
		Dir: t.TempDir(), Limits: limits.Limits{MemoryBytes: 1 << 30, CPUMillis: 1000, Processes: 64, DiskBytes: 1 << 30}, Logger: slog.Default(), Exit: exit,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	r := &replica{place: &place{keeper: New(Config{Sandboxes: host})}, life: t.Context(), sandboxes: map[*sandbox.Sandbox]bool{}}
	box, err := r.Start(sandbox.Spec{User: idmap.Unprivileged(), Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	box.Stop()
	for left, began := weak.Make(box), time.Now(); left.Value() != nil; runtime.GC() {
		if time.Since(began) > time.Minute {
			t.Fatal("the sandbox is still in memory")
		}
		time.Sleep(time.Millisecond)
	}
	runtime.KeepAlive(r)
}
