package guest

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// attachAll makes the mounts that bubblewrap cannot make safely: it would follow a link
// on the way to a mount point, and create what is missing. If it returns nil,
// no thread is left with the right to mount, or with the old view.
func attachAll() error {
	targets := os.Args[2:]
	if len(targets) == 0 {
		return nil
	}
	ownNamespace := os.Getuid() != 0 // Bubblewrap's belongs to an outer user namespace.
	if ownNamespace {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("make a mount namespace: %w", err)
		}
	}
	if err := attachStaged("", targets); err != nil {
		return err
	}
	// Capabilities and mount namespaces belong to threads. Where they cannot all be
	// changed, as in a binary with cgo, starting afresh from this one ends the others.
	if !ownNamespace && stopMounting(syscall.AllThreadsSyscall) == nil {
		return nil
	}
	if err := stopMounting(syscall.RawSyscall); err != nil {
		return fmt.Errorf("give up the right to mount: %w", err)
	}
	return syscall.Exec(os.Args[0], os.Args[:2], os.Environ())
}

// attachStaged puts each staged mount at its target below a root.
func attachStaged(root string, targets []string) error {
	for i, target := range targets {
		if err := attach(wire.Staged(i), root+target); err != nil {
			return fmt.Errorf("mount at %s: %w", target, err)
		}
	}
	// The staged mounts lack the covers that their copies have been given.
	if err := unix.Mount("tmpfs", wire.StagingDir, "tmpfs", unix.MS_RDONLY, "mode=0555"); err != nil {
		return fmt.Errorf("cover the staged mounts: %w", err)
	}
	return nil
}

// attach follows no link, and creates nothing. If nothing is staged it mounts the
// target on itself, which keeps it, even if it is a link, from being removed or renamed.
func attach(staged, target string) error {
	const clone = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE
	place, err := unix.Openat2(unix.AT_FDCWD, target, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(place)
	tree, err := unix.OpenTree(unix.AT_FDCWD, staged, clone)
	if errors.Is(err, unix.ENOENT) {
		tree, err = unix.OpenTree(place, "", clone|unix.AT_EMPTY_PATH)
	}
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", place, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// stopMounting keeps only what become needs, and that only if it has been given.
func stopMounting(call func(trap, a1, a2, a3 uintptr) (uintptr, uintptr, syscall.Errno)) error {
	err := unix.Capget(&capabilityHeader, &capabilitySets[0])
	change := func(trap, a1, a2 uintptr) {
		if _, _, errno := call(trap, a1, a2, 0); errno != 0 {
			err = errors.Join(err, errno)
		}
	}
	kept, dropped := capabilitySets[0].Permitted, []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_READ_SEARCH}
	if kept&(1<<unix.CAP_SETUID) == 0 {
		dropped = append(dropped, unix.CAP_SETPCAP)
	}
	for _, capability := range dropped {
		kept &^= 1 << capability
		change(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
	capabilitySets = [2]unix.CapUserData{{Effective: kept, Permitted: kept, Inheritable: kept}}
	change(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&capabilityHeader)), uintptr(unsafe.Pointer(&capabilitySets))) //nolint:gosec // No wrapper reaches all threads.
	return err
}

// These are not on a stack, which could move while the kernel has their addresses.
var (
	capabilityHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	capabilitySets   [2]unix.CapUserData
)
