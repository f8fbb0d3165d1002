package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// oldestRunsc is the oldest release that has been tried. In Debian 12's, of 2022, terminals lack signals and ls fails.
	oldestRunsc = "20240729"
	runscAdvice = "install gVisor's runsc, of release " + oldestRunsc + " or later (on Debian 13, apt install runsc)"
	runscPath   = wire.BundleDir + "/runsc"
)

var releaseDate = regexp.MustCompile(`20\d{6}`)

// gVisor is the runtime GVisor.
type gVisor struct {
	runsc string
	// root is false if the executor is an ordinary user. gVisor can then show that user only as root.
	root bool
}

func newGVisor(root bool) (*gVisor, error) {
	runsc, found := findProgram("runsc")
	if !found {
		return nil, errors.New("runsc is not installed: " + runscAdvice)
	}
	banner, err := exec.Command(runsc, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%s does not run (%w): %s", runsc, err, runscAdvice)
	}
	// A build from source has no date.
	if release := string(releaseDate.Find(banner)); release != "" && release < oldestRunsc {
		return nil, fmt.Errorf("%s is of release %s: %s", runsc, release, runscAdvice)
	}
	return &gVisor{runsc: runsc, root: root}, nil
}

// stage returns the arguments that mount or stage a tree, and what is left for the first init.
func stage(t tree) ([]string, wire.Entry) {
	if t.root != nil {
		args, entry := stageRoot(t)
		return append(args, "--dir", "/tmp"), entry // runsc mounts on it.
	}
	args, targets := bindArguments(t.mounts, true)
	return args, wire.Entry{Targets: append(targets, t.pins...)}
}

// arguments leave runsc the capabilities of the sandbox's own namespaces, within which it makes narrower ones.
func (g *gVisor) arguments(t tree) []string {
	args := []string{"--cap-add", "ALL", "--dir", wire.StagingDir, "--tmpfs", wire.BundleDir, "--ro-bind", g.runsc, runscPath}
	if !g.root {
		args = append(args, "--uid", "0", "--gid", "0")
	}
	mounts, _ := stage(t)
	return slices.Concat(args, mounts, initArguments(wire.BootArg))
}

func (g *gVisor) setUp(s *Sandbox, _ *os.Process, t tree, settings wire.Settings) (net.Listener, error) {
	if !g.root {
		settings.UID, settings.GID, settings.IgnoreChown = 0, 0, true
	}
	bundle := wire.Bundle{Image: t.root != nil, Mounts: settings.Mounts, Argv: g.commandLine()}
	_, bundle.Entry = stage(t)
	bundle.Config, _ = json.Marshal(ociConfig(t, settings.GID)) // It has only numbers and strings.
	if err := s.joinCgroups(); err != nil {
		return nil, err
	}
	if err := s.conn.Send(0, uint8(wire.Boot), bundle); err != nil {
		return nil, err
	}
	settings.Mounts = nil
	unasked, err := s.applySettings(settings, nil)
	unasked.Close()
	return newRelayListener(s), err
}

func (g *gVisor) commandLine() []string {
	control := strconv.Itoa(wire.ControlFD)
	return []string{
		runscPath, "--root", wire.BundleDir + "/state", "--rootless=" + strconv.FormatBool(!g.root),
		// It has only a loopback, and is in the sandbox's cgroups already.
		"--network", "none", "--ignore-cgroups",
		// Siblings and checkpoints must see each change at once. With directfs, gVisor's kernel could open the host's files itself.
		"--file-access", "shared", "--overlay2", "none", "--directfs=false",
		"run", "--bundle", wire.BundleDir, "--pass-fd", control + ":" + control, "--exec-fd", strconv.Itoa(wire.ProgramFD), hostname,
	}
}

func ociConfig(t tree, gid int) specs.Spec {
	root := "/"
	if t.root != nil {
		root = wire.RootDir
	}
	// These are gVisor's own. They let the init act on commands, whose real user is not its own.
	capabilities := []string{"CAP_SETUID", "CAP_SETPCAP", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE"}
	config := specs.Spec{
		Version: specs.Version, Hostname: hostname, Root: &specs.Root{Path: wire.BundleRoot}, Mounts: ociMounts(t, root),
		Process: &specs.Process{
			Args: []string{"spindle", wire.NestedArg, root}, Env: initEnv, Cwd: "/",
			User:         specs.User{GID: uint32(gid)},
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Linux: new(specs.Linux),
	}
	for _, kind := range []specs.LinuxNamespaceType{specs.PIDNamespace, specs.MountNamespace, specs.NetworkNamespace, specs.IPCNamespace, specs.UTSNamespace} {
		config.Linux.Namespaces = append(config.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}
	return config
}

// ociMounts are only the file systems of gVisor's own. It sees the whole tree as its root, and the host's kernel refuses what that forbids.
func ociMounts(t tree, root string) []specs.Mount {
	at := func(path string) string { return filepath.Join(root, path) }
	mounts := []specs.Mount{
		{Destination: at("/proc"), Type: "proc"},
		{Destination: at("/dev"), Type: "dev"},
		{Destination: at("/dev/pts"), Type: "devpts"},
		{Destination: at("/dev/shm"), Type: "tmpfs", Options: []string{"mode=1777", "size=" + strconv.FormatInt(t.sharedMemoryBytes, 10)}},
	}
	if t.root == nil { // Otherwise runsc would cover an empty /tmp with one in memory.
		mounts = append(mounts, specs.Mount{Destination: "/tmp", Type: "bind", Source: wire.BundleRoot + "/tmp", Options: []string{"rbind"}})
	}
	return mounts
}

func (*gVisor) output(tty bool) (ours, theirs *os.File, err error) {
	if tty {
		return wire.SocketPair("terminal")
	}
	if ours, theirs, err = os.Pipe(); err == nil {
		_ = theirs.Chmod(0o666) // Otherwise the command could not open /dev/stdout, but still runs.
	}
	return ours, theirs, err
}
