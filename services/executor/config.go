package executor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/machine"
)

// slotBytes is the memory that a working thread is expected to need.
const slotBytes = 64 << 20

// Config configures an executor. Only Listener, Mesh and DataDir are required.
type Config struct {
	// Listener is closed by Run.
	Listener net.Listener
	Mesh     rpc.Mesh
	// Orchestrator is the gRPC target to which the executor announces itself. If empty, it does not.
	Orchestrator string
	// Metadata is the gRPC target from which tenants' secrets come. If empty, sandboxes have none.
	Metadata string
	// Advertise is where orchestrators reach Listener. It is required with Orchestrator.
	Advertise string
	// Labels are what an environment can ask of its executor.
	Labels map[string]string
	// Capacity is how many threads may work here at once. The default is one for each 64 MiB of memory.
	Capacity int
	// DrainGrace is how long commands may go on once Run's context has ended. Zero ends them at once.
	DrainGrace time.Duration
	// ObjectStore is the folder or URL that keeps checkpoints. The default is a folder in DataDir.
	ObjectStore string
	// DataDir keeps managed workspaces and threads' files. One executor uses it at a time.
	DataDir string
	// AllowDirs are the host folders in which tenants may bind workspaces and mount paths.
	AllowDirs []string
	// HideDirs are host folders that, like DataDir, no workspace or mount reveals. They must exist.
	HideDirs []string
	// Outbound is the operator's way out of the cluster. The default is outbound.Direct.
	Outbound *outbound.Route
	// AllowPrivate are the hosts, addresses and CIDR ranges that every tenant may reach though they are private.
	AllowPrivate []string
	// Mirrors are package mirrors, as KIND=URL, that every sandbox uses and may reach.
	Mirrors []string
	// Mounts are host paths that every sandbox may read.
	Mounts []string
	// Env has variables for every command. An environment's own win over them.
	Env map[string]string
	// ReleaseDelay is how long a sandbox outlives its turn. The default is 5 s.
	ReleaseDelay time.Duration
	// IdleLimit is how long after a thread's last request its sandboxes are kept
	// for running processes or an unfinished turn, and its results for
	// confirmation. The default is an hour.
	IdleLimit time.Duration
	Sandboxes Sandboxes
	Logger    *slog.Logger
}

// CheckMirrors says what is wrong with a list that is meant for Config.Mirrors.
func CheckMirrors(mirrors []string) error { return egress.CheckMirrors(mirrors) }

func (c *Config) complete() error {
	c.ReleaseDelay = cmp.Or(c.ReleaseDelay, 5*time.Second)
	c.IdleLimit = cmp.Or(c.IdleLimit, time.Hour)
	c.Capacity = cmp.Or(c.Capacity, int(max(machine.Memory()/slotBytes, 1)))
	c.Outbound = cmp.Or(c.Outbound, outbound.Direct())
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.DataDir == "" {
		return errors.New("the executor needs a data folder")
	}
	if c.ReleaseDelay < 0 || c.IdleLimit < 0 || c.DrainGrace < 0 || c.Capacity < 0 {
		return errors.New("the executor's release delay, idle limit, grace period and capacity cannot be negative")
	}
	if c.Orchestrator != "" && c.Advertise == "" {
		return errors.New("the executor needs an address to advertise, at which orchestrators reach it")
	}
	for name, value := range c.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return fmt.Errorf("cannot set the variable %q for commands: its name or value is malformed", name)
		}
	}
	labels, err := c.Sandboxes.label(c.Labels)
	c.Labels = labels
	return cmp.Or(c.Sandboxes.Check(), err)
}

// hiddenDirs includes an object store that is a folder, which has every tenant's files.
func (c *Config) hiddenDirs(data string) ([]string, error) {
	hidden := append([]string{data}, c.HideDirs...)
	if dir := c.Sandboxes.Images.PersonalDir; dir != "" {
		hidden = append(hidden, dir)
	}
	folder := c.ObjectStore
	if parsed, err := url.Parse(folder); err == nil && parsed.Scheme == "file" {
		folder = parsed.Path
	}
	if folder == "" || strings.Contains(folder, "://") {
		return hidden, nil
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, fmt.Errorf("make the object store's folder: %w", err)
	}
	return append(hidden, folder), nil
}
