package sandbox

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/limits"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newTestHost(t *testing.T) *Host {
	exit, err := egress.NewExit(egress.Config{Guarded: outbound.Direct(), Dir: t.TempDir(), Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	host, err := NewHost(Config{
		Dir: t.TempDir(), Limits: limits.Limits{MemoryBytes: 1 << 30, CPUMillis: 1000, Processes: 64, DiskBytes: 1 << 30}, Logger: slog.Default(),
		Exit: exit,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { host.Close() })
	return host
}

// The link stands for one that a command put in a folder's place after the check.
func TestNoMountPointIsMadeThroughALink(t *testing.T) {
	host, workspace, elsewhere := newTestHost(t), t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink("/opt/elsewhere", workspace+"/swapped"), os.Mkdir(workspace+"/pinned", 0o755)); err != nil {
		t.Fatal(err)
	}
	spec := Spec{User: idmap.Unprivileged(), Dir: t.TempDir(), Mounts: []Mount{
		{Source: workspace, Target: "/workspace", Writable: true},
		{Source: elsewhere, Target: "/opt/elsewhere", Writable: true},
		{Source: t.TempDir(), Target: "/workspace/swapped/new"},
	}}
	if !host.root {
		spec.Pins = []string{"/workspace/pinned"}
	}
	if _, err := host.Start(spec); fault.KindOf(err) != fault.Unready || !strings.Contains(err.Error(), "mount at /workspace/swapped/new") {
		t.Errorf("got %v", err)
	}
	if made, err := os.ReadDir(elsewhere); len(made) != 0 || err != nil {
		t.Errorf("the start made %v (%v)", made, err)
	}
}

func TestASwappedMountStartsNothing(t *testing.T) {
	host, allowed, other := newTestHost(t), t.TempDir(), t.TempDir()
	checked, err := os.Stat(allowed)
	if err != nil {
		t.Fatal(err)
	}
	released := 0
	spec := Spec{User: idmap.Unprivileged(), Dir: t.TempDir(), Mounts: []Mount{{Source: allowed, Target: "/opt/data", Checked: checked}}, Release: func() { released++ }}
	box, err := host.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	box.Stop()

	spec.Mounts[0].Source = other
	if _, err := host.Start(spec); fault.KindOf(err) != fault.Unready || !strings.Contains(err.Error(), "/opt/data was replaced") {
		t.Errorf("got %v", err)
	}
	if released != 2 {
		t.Errorf("two starts were released %d times", released)
	}
}

func TestDiagnose(t *testing.T) {
	const noNamespace = "bwrap: No permissions to create new namespace"
	for _, c := range []struct{ complaint, setting, value, cure string }{
		{noNamespace, "user/max_user_namespaces", "0", "user.max_user_namespaces=65536"},
		{"bwrap: Creating new namespace failed: nesting depth exceeded (ENOSPC)", "none", "", "user.max_user_namespaces=65536"},
		{noNamespace, "kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"},
		{noNamespace, "kernel/unprivileged_userns_clone", "1", "seccomp"},
		{"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "kernel/apparmor_restrict_unprivileged_userns", "1", "profile bwrap /opt/bwrap"},
		{"bwrap: setting up uid map: Permission denied", "kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser"},
		{"bwrap: Unknown option --size", "none", "", "0.8 or later"},
		{"bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "none", "", "unmasked /proc"},
	} {
		got := diagnose(c.complaint, "/opt/bwrap", fstest.MapFS{c.setting: {Data: []byte(c.value + "\n")}})
		if !strings.HasPrefix(got, c.complaint) || !strings.Contains(got, c.cure) || strings.Contains(got, "\n") {
			t.Errorf("got %q, want one line with %q", got, c.cure)
		}
	}
}
