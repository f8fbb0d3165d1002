package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// signalFD is a pipe from the init to its child, in the place of the root that the init has handed on.
const signalFD = wire.RootFD

// enter starts the child that changes the root, and goes on as a fresh process with no capabilities.
// Only exec takes those from all the threads of a binary with cgo, and after the change it could not exec.
func enter() error {
	var entry wire.Entry
	var signal [2]int
	// Bubblewrap's mount namespace may belong to an outer user namespace.
	if err := cmp.Or(json.Unmarshal([]byte(os.Args[2]), &entry), unix.Unshare(unix.CLONE_NEWNS), unix.Pipe2(signal[:], unix.O_CLOEXEC)); err != nil {
		return fmt.Errorf("prepare for the image: %w", err)
	}
	// Its standard input is the pipe, and it inherits the other descriptors as they are.
	child := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{uintptr(signal[0]), 1, 2}}
	if _, err := syscall.ForkExec(os.Args[0], []string{os.Args[0], wire.PivotArg, os.Args[2]}, child); err != nil {
		return fmt.Errorf("start the change of root: %w", err)
	}
	if err := cmp.Or(unix.Dup3(signal[1], signalFD, 0), giveUpAll(entry.UID, entry.GID)); err != nil {
		return fmt.Errorf("become user %d: %w", entry.UID, err)
	}
	return os.NewSyscallError("run the spindle binary as the sandbox's user", syscall.Exec(os.Args[0], []string{os.Args[0], wire.EnteredArg}, os.Environ()))
}

// giveUpAll leaves this thread no capability, nor any that an exec by the sandbox's root could regain.
func giveUpAll(uid, gid int) error {
	if err := dropBoundingSet(); err != nil {
		return err
	}
	return cmp.Or(setThreadIDs(uid, gid), dropCapabilities())
}

func dropBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil // There are no more.
		} else if err != nil {
			return err
		}
	}
}

func setThreadIDs(uid, gid int) error {
	for _, change := range [][2]uintptr{{unix.SYS_SETRESGID, uintptr(gid)}, {unix.SYS_SETRESUID, uintptr(uid)}} {
		if _, _, errno := unix.RawSyscall(change[0], change[1], change[1], change[1]); errno != 0 {
			return errno
		}
	}
	return nil
}

// awaitRoot tells the child that this process has loaded all it needs, and returns once the image is its root.
func awaitRoot() error {
	unix.Close(signalFD)
	var status unix.WaitStatus
	_, err := unix.Wait4(-1, &status, 0, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(-1, &status, 0, nil)
	}
	if err != nil || status != 0 {
		return cmp.Or(err, errors.New("so the image cannot be the root"))
	}
	return unix.Chdir("/")
}

// pivot puts the image together and makes it the root, of the init too. Nothing of the old one stays.
func pivot() error {
	var entry wire.Entry
	if err := cmp.Or(json.Unmarshal([]byte(os.Args[2]), &entry), attachRoot(entry.OnlyWritable)); err != nil {
		return fmt.Errorf("mount the image: %w", err)
	}
	if err := attachStaged(wire.RootDir, entry.Targets); err != nil {
		return err
	}
	for _, dir := range []string{"/proc", "/dev"} {
		if err := attach(dir, wire.RootDir+dir); err != nil {
			return fmt.Errorf("mount at %s: %w", dir, err)
		}
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if err := cmp.Or(unix.Chdir(wire.RootDir), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	return os.NewSyscallError("leave the old root", unix.Unmount(".", unix.MNT_DETACH))
}

func attachRoot(onlyWritable string) error {
	if err := unix.MoveMount(wire.RootFD, "", unix.AT_FDCWD, wire.RootDir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil || onlyWritable == "" {
		return err
	}
	if err := attach("", wire.RootDir+onlyWritable); err != nil {
		return err
	}
	return unix.Mount("", wire.RootDir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
}
