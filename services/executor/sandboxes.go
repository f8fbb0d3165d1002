package executor

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/machine"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// Limits bound a thread's sandboxes for one workspace, together.
type Limits = limits.Limits

// A Runtime says whose kernel serves the system calls of commands.
type Runtime = sandbox.Runtime

// The runtimes. Bubblewrap is the default, and GVisor needs runsc on PATH too.
const (
	Bubblewrap = sandbox.Bubblewrap
	GVisor     = sandbox.GVisor
)

const runtimeLabel = "runtime"

// Sandboxes says how an executor's are made and bounded. The zero value has the defaults.
type Sandboxes struct {
	// Runtime is also the value of the executor's label "runtime".
	Runtime Runtime
	// Limits hold where a tenant's allowance is silent. Run serves even if the host cannot enforce one: Prove tells.
	Limits Limits
	Images Images
}

// Check refuses what no host could do.
func (s Sandboxes) Check() error {
	if runtime := s.runtime(); runtime != Bubblewrap && runtime != GVisor {
		return fmt.Errorf("there is no runtime %q: use %s or %s", runtime, Bubblewrap, GVisor)
	}
	return s.limits().Validate()
}

func (s Sandboxes) runtime() Runtime { return cmp.Or(s.Runtime, Bubblewrap) }

// label adds the runtime to the operator's labels, which must not claim another.
func (s Sandboxes) label(operators map[string]string) (map[string]string, error) {
	labels := map[string]string{runtimeLabel: string(s.runtime())}
	if maps.Copy(labels, operators); labels[runtimeLabel] != string(s.runtime()) {
		return nil, fmt.Errorf("the label %s cannot be %q, since the runtime is %s", runtimeLabel, labels[runtimeLabel], s.runtime())
	}
	return labels, nil
}

func (s Sandboxes) limits() Limits {
	const mebibyte = 1 << 20
	memory := int64(min(8<<30, machine.Memory()/4*3/mebibyte*mebibyte))
	return s.Limits.Or(Limits{MemoryBytes: memory, CPUMillis: 4000, Processes: 4096, DiskBytes: 20 << 30})
}

const defaultImageCacheBytes = 50 << 30

// Images says where an executor keeps images, and the results of set-up scripts.
type Images struct {
	// CacheBytes bounds them, but for those in use. The default is 50 GiB.
	CacheBytes int64
	// PersonalDir is for an executor that lasts one task and has one tenant. It keeps them for
	// the next, whatever that tenant's id. While another executor has it, DataDir does.
	PersonalDir string
}
