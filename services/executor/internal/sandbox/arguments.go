package sandbox

import (
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// mountingArguments let the init make mounts, and give up the right to.
var mountingArguments = []string{"--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_DAC_READ_SEARCH", "--cap-add", "CAP_SETPCAP", "--dir", wire.StagingDir}

// arguments returns bubblewrap's command line, using no option newer than 0.8.
func (h *Host) arguments(t tree) []string {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try",
		"--hostname", hostname, "--as-pid-1", "--new-session", "--cap-drop", "ALL", "--info-fd", strconv.Itoa(infoFD),
		"--proc", "/proc", "--dev", "/dev",
		"--perms", "1777", "--size", strconv.FormatInt(t.sharedMemoryBytes, 10), "--tmpfs", "/dev/shm",
	}
	if h.root {
		args = append(args, "--userns-block-fd", strconv.Itoa(blockFD))
	}
	for _, link := range t.links {
		args = append(args, "--dir", filepath.Dir(link.path), "--symlink", link.to, link.path)
	}
	return append(args, h.runtime.arguments(t)...)
}

// nativeArguments end the command line for an init that runs commands itself.
func (h *Host) nativeArguments(t tree) (args []string) {
	if h.root && t.user.UID != 0 {
		args = append(args, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP")
	}
	if t.user.UID == 0 {
		// The kernel lets its root change settings there, with no capability at all.
		args = append(args, "--remount-ro", "/proc")
	}
	if t.root != nil {
		return append(args, h.rootArguments(t)...)
	}
	// Some hosts deny an ordinary user's bubblewrap the right to pass on capabilities, so it is asked only for pins.
	binds, forInit := bindArguments(t.mounts, h.root || len(t.pins) > 0)
	if forInit = append(forInit, t.pins...); len(forInit) > 0 {
		args = append(args, mountingArguments...)
	}
	return slices.Concat(args, binds, initArguments(wire.InitArg), forInit)
}

// initArguments run the binary by descriptor, so that it need not be visible inside, nor still be on disk.
func initArguments(own ...string) []string {
	return append([]string{"--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--", "/proc/self/fd/" + strconv.Itoa(binaryFD)}, own...)
}

// bindArguments may stage the mounts whose paths a command could tamper with, and then returns their targets.
func bindArguments(mounts layout, stage bool) (args, staged []string) {
	for _, mount := range mounts {
		target, parent := mount.Target, filepath.Dir(mount.Target)
		switch {
		case stage && mounts.exposed(target):
			target, staged = wire.Staged(len(staged)), append(staged, target)
		case parent != "/" && mounts.at(parent).Target == "":
			// The folders that a bind makes on its way would be root's alone.
			args = append(args, "--dir", parent)
		}
		args = append(args, mount.bindOption(), mount.Source, target)
	}
	return args, staged
}
