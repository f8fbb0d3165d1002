//go:build linux

package service

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/services/executor"
)

const acceptFlag = "accept-unenforced"

// sandboxFlagNames are those that sandboxFlags registers.
var sandboxFlagNames = []string{"runtime", "sandbox-memory", "sandbox-cpus", "sandbox-processes", "sandbox-disk", "image-cache", acceptFlag}

// sandboxFlags say how sandboxes are made and bounded.
type sandboxFlags struct {
	runtime      string
	memory, disk size
	imageCache   size
	cpus         cores
	processes    int32
	accepted     []string
}

func (f *sandboxFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.runtime, "runtime", string(executor.Bubblewrap), "run commands in the runtime `NAME`: bubblewrap, or gvisor for a kernel of their own")
	flags.Var(&f.memory, "sandbox-memory", "give a sandbox at most `SIZE` of memory (default 8GiB, or 3/4 of the machine's)")
	flags.Var(&f.cpus, "sandbox-cpus", "give a sandbox the time of at most `N` cores, such as 0.5 (default 4)")
	flags.Int32Var(&f.processes, "sandbox-processes", 0, "give a sandbox at most `N` processes and threads (default 4096)")
	flags.Var(&f.disk, "sandbox-disk", "give a sandbox at most `SIZE` for its workspace, home and /tmp (default 20GiB)")
	flags.Var(&f.imageCache, "image-cache", "keep at most `SIZE` of images and set-up results that are not in use (default 50GiB)")
	flags.StringSliceVar(&f.accepted, acceptFlag, nil, "accept that the kernel does not enforce these `LIMITS`: cpu, memory, processes")
}

func (f *sandboxFlags) parse() (executor.Sandboxes, error) {
	for _, name := range f.accepted {
		if !slices.Contains([]string{"cpu", "memory", "processes"}, name) {
			return executor.Sandboxes{}, exit.Usage.Errorf("--%s has %q: it takes cpu, memory and processes, with commas between", acceptFlag, name)
		}
	}
	sandboxes := executor.Sandboxes{Runtime: executor.Runtime(f.runtime), Limits: executor.Limits{
		MemoryBytes: int64(f.memory), CPUMillis: int64(f.cpus), Processes: int64(f.processes), DiskBytes: int64(f.disk),
	}}
	sandboxes.Images.CacheBytes = int64(f.imageCache)
	if err := sandboxes.Check(); err != nil {
		return sandboxes, exit.Usage.Wrap(err)
	}
	return sandboxes, nil
}

// unaccepted returns the limits that are not enforced though the operator expects it.
func (f *sandboxFlags) unaccepted(proof executor.Proof) []string {
	return slices.DeleteFunc(slices.Clone(proof.Unenforced), func(name string) bool { return slices.Contains(f.accepted, name) })
}

// require is for a server that others' code runs on.
func (f *sandboxFlags) require(proof executor.Proof) error {
	if lacking := f.unaccepted(proof); len(lacking) > 0 {
		return fmt.Errorf("%s. To serve all the same, pass --%s %s", explainUnenforced(lacking, proof), acceptFlag, strings.Join(proof.Unenforced, ","))
	}
	return nil
}

// Warn is for the user's own machine.
func (f *sandboxFlags) warn(proof executor.Proof) {
	if lacking := f.unaccepted(proof); len(lacking) > 0 {
		output.Warn(unenforced(lacking) + ": see spindle doctor")
	}
}

func unenforced(limits []string) string {
	return "the kernel does not enforce these limits of a sandbox here: " + strings.Join(limits, ", ")
}

func explainUnenforced(limits []string, proof executor.Proof) string {
	return fmt.Sprintf("%s (%s). To mend that, %s", unenforced(limits), proof.Reason, proof.Advice)
}

// A size is a flag's number of bytes.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string { return strconv.FormatInt(int64(*s), 10) }

func (s *size) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return errors.New("give a size, such as 512MiB or 4GiB")
	}
	*s = size(bytes)
	return nil
}

// cores are a flag's share of the CPU, in thousandths of a core.
type cores int32

func (c *cores) Type() string { return "cores" }

func (c *cores) String() string { return strconv.FormatFloat(float64(*c)/1000, 'f', -1, 64) }

func (c *cores) Set(text string) error {
	number, err := strconv.ParseFloat(text, 64)
	if millis := math.Round(number * 1000); err == nil && millis >= 1 && millis <= math.MaxInt32 {
		*c = cores(millis)
		return nil
	}
	return errors.New("give a number of cores, such as 0.5 or 4")
}
