package binary_test

import (
	"crypto/rand"
	"regexp"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// limitsWarning is what a user who may make no cgroups is told first.
var limitsWarning = regexp.MustCompile(`^warning: the kernel does not enforce these limits .*: see spindle doctor\n`)

func TestTheModelIsToldOfALimit(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Commit()
	user.UseModel(&scripted.Server{Respond: obey})
	result := user.Run("run", "--sandbox-memory", "64MiB", `perl -e 'for (1..2000) { push @all, "x" x (1<<20); select(undef, undef, undef, 0.002) }'`)
	expect(t, result, 0, "exited with code 137", "[The sandbox reached its limit of 64 MiB of memory, so this command was ended.]")
}

// An ordinary user in the test's own cgroup can make none, on either version.
func TestLimitsThatCannotBeEnforced(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	user.Commit()
	user.Env["SPINDLE_SERVICE_TOKEN"] = rand.Text()
	serve := []string{"serve", "executor", "--listen", "127.0.0.1:0", "--orchestrator", reserve(t, "127.78.9.1"), "--metadata", reserve(t, "127.78.9.1")}
	expectOneLine(t, user.Run(serve...), 3, "cpu, memory, processes", "To mend that", "--accept-unenforced cpu,memory,processes")
	expectOneLine(t, user.Run(append(serve, "--accept-unenforced", "cpu,processes")...), 3, "here: memory (")
	expect(t, user.Run("doctor"), 0, "warn  limits", "cpu, memory, processes", "To mend that")
	if result := user.Run("run", "task"); result.Code != 0 || !limitsWarning.MatchString(result.Stderr) || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want a run with one warning, got %v", result)
	}
	if result := user.Run("run", "--accept-unenforced", rig.AllLimits, "task"); result.Code != 0 || result.Stderr != "" {
		t.Errorf("want a quiet run, got %v", result)
	}
}

func TestMistakenLimits(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	for flag, want := range map[string]string{
		"--sandbox-memory=lots":    "such as 512MiB",
		"--sandbox-memory=512":     "memory must be from 32 MiB to 1.0 PiB",
		"--sandbox-disk=0":         "give a size",
		"--sandbox-cpus=NaN":       "number of cores",
		"--sandbox-cpus=0.01":      "cpu must be from 0.05",
		"--sandbox-processes=-1":   "processes must be from 16",
		"--accept-unenforced=disk": "it takes cpu, memory and processes",
	} {
		expectOneLine(t, user.Run("doctor", flag), 2, want)
	}
}

func TestATenantsAllowanceBoundsItsSandboxesUnderGVisor(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.Commit()
	user.UseModel(&scripted.Server{Respond: obey})
	dev := user.Dev("--allow-dir", user.Cwd, "--runtime", "gvisor")
	expect(t, user.Run("tenant", "set", "--server", dev.Address, "default", "sandbox.disk_bytes=2 MiB"), 0)
	// The orchestrator learns of the allowance within seconds.
	for range 30 {
		result := user.Run("run", "--bind", "--server", dev.Address, "grep -qs 9p /proc/mounts && echo nested; head -c 3M /dev/zero >/tmp/f")
		if expect(t, result, 0, "│ nested\n"); strings.Contains(result.Stdout, "its limit of 2.0 MiB of disk") {
			return
		}
	}
	t.Error("the model was never told of the tenant's limit")
}
