package executor

import (
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/machine"
)

// Limits bound a thread's sandboxes for one workspace, together.
type Limits = limits.Limits

// Sandboxes says how an executor's are made and bounded. The zero value has the defaults.
type Sandboxes struct {
	// Limits hold where a tenant's allowance is silent. Run serves even if the host cannot enforce one: Prove tells.
	Limits Limits
	Images Images
}

// Check refuses what no host could do.
func (s Sandboxes) Check() error { return s.limits().Validate() }

func (s Sandboxes) limits() Limits {
	const mebibyte = 1 << 20
	memory := int64(min(8<<30, machine.Memory()/4*3/mebibyte*mebibyte)) //nolint:gosec // It is small.
	return s.Limits.Or(Limits{MemoryBytes: memory, CPUMillis: 4000, Processes: 4096, DiskBytes: 20 << 30})
}
