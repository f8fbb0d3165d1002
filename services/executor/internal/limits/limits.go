// Package limits holds sandboxes to their memory, CPU, processes and disk. It ends the
// command that exhausts one, so that the others go on, and words that for the model.
package limits

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

// A Resource is something of which a sandbox has only so much. Its value is its name for people.
type Resource string

// The resources.
const (
	Memory    Resource = "memory"
	CPU       Resource = "cpu"
	Processes Resource = "processes"
	Disk      Resource = "disk"
)

var resources = []Resource{Memory, CPU, Processes, Disk}

// Limits are a spindlev1.Resources that can be compared. Zero leaves a limit to the next that applies.
type Limits struct{ MemoryBytes, CPUMillis, Processes, DiskBytes int64 }

// From takes nil for no limits.
func From(r *spindlev1.Resources) Limits {
	return Limits{r.GetMemoryBytes(), int64(r.GetCpuMillis()), int64(r.GetProcesses()), r.GetDiskBytes()}
}

// The least and the most that a limit can be. They are spindlev1.Resources' too.
var (
	least = Limits{MemoryBytes: 32 << 20, CPUMillis: 50, Processes: 16, DiskBytes: 1 << 20}
	most  = Limits{MemoryBytes: 1 << 50, CPUMillis: 4_096_000, Processes: 1_000_000, DiskBytes: 1 << 50}
)

// Validate refuses limits that a sandbox could not work under, or that a kernel would not take.
func (l Limits) Validate() error {
	for _, r := range resources {
		if l.of(r) < least.of(r) || l.of(r) > most.of(r) {
			return fmt.Errorf("a sandbox's limit on %s must be from %s to %s", r, least.amount(r), most.amount(r))
		}
	}
	return nil
}

// Or fills in the limits that are zero.
func (l Limits) Or(next Limits) Limits {
	return l.combine(next, func(own, other int64) int64 { return cmp.Or(own, other) })
}

// Allowing returns the most that a tenant's sandbox may have, on an executor with these limits.
func (l Limits) Allowing(tenant *spindlev1.Allowance) Limits { return From(tenant.GetSandbox()).Or(l) }

// For returns those of a tenant's sandbox in an environment, on an executor with these limits.
// They are lower than it asks for if the allowance has shrunk since that was checked.
func (l Limits) For(tenant *spindlev1.Allowance, environment *spindlev1.Environment) Limits {
	return From(environment.GetSpec().GetResources()).Within(l.Allowing(tenant))
}

// Within returns the limits of a sandbox that asks for these, and may have no more than the ceiling.
func (l Limits) Within(ceiling Limits) Limits {
	return l.Or(ceiling).combine(ceiling, func(own, other int64) int64 { return min(own, other) })
}

// Check refuses limits that Within would lower.
func (l Limits) Check(ceiling Limits) error {
	for _, r := range resources {
		if l.of(r) > ceiling.of(r) {
			return fault.Denied.Errorf("the environment asks for %s, and a sandbox may have %s: ask for less, or have the operator raise the tenant's allowance",
				l.describe(r), ceiling.describe(r))
		}
	}
	return nil
}

func (l Limits) combine(other Limits, pick func(own, other int64) int64) Limits {
	return Limits{
		pick(l.MemoryBytes, other.MemoryBytes), pick(l.CPUMillis, other.CPUMillis),
		pick(l.Processes, other.Processes), pick(l.DiskBytes, other.DiskBytes),
	}
}

func (l Limits) of(r Resource) int64 {
	return map[Resource]int64{Memory: l.MemoryBytes, CPU: l.CPUMillis, Processes: l.Processes, Disk: l.DiskBytes}[r]
}

func (l Limits) amount(r Resource) string {
	switch r {
	case CPU:
		return strconv.FormatFloat(float64(l.CPUMillis)/1000, 'f', -1, 64)
	case Processes:
		return strconv.FormatInt(l.Processes, 10)
	default:
		return humanize.IBytes(uint64(l.of(r)))
	}
}

func (l Limits) describe(r Resource) string {
	return l.amount(r) + map[Resource]string{Memory: " of memory", CPU: " CPUs", Processes: " processes and threads", Disk: " of disk"}[r]
}

func (l Limits) String() string {
	return fmt.Sprintf("%s, %s, %s, and %s", l.describe(Memory), l.describe(CPU), l.describe(Processes), l.describe(Disk))
}
