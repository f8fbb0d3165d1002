package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// boot puts the tree together, and gives way to gVisor.
func boot() error {
	conn, err := wire.NewConn(os.NewFile(wire.ControlFD, "control"))
	if err != nil {
		return err
	}
	defer conn.Close()
	request, err := joinCgroups(conn)
	if err != nil {
		return err
	}
	var bundle wire.Bundle
	if err := json.Unmarshal(request.Body, &bundle); err != nil {
		return fmt.Errorf("read the bundle: %w", err)
	}
	if err := assemble(bundle); err != nil {
		return err
	}
	if err := cmp.Or(isolate(), os.WriteFile(wire.BundleDir+"/config.json", bundle.Config, 0o644), keepOnlyRunscDescriptors()); err != nil {
		return fmt.Errorf("prepare for gVisor: %w", err)
	}
	// Where an image's root is the sandbox's user, this process is someone else so far.
	if err := setThreadIDs(0, 0); err != nil {
		return fmt.Errorf("become root for gVisor: %w", err)
	}
	return os.NewSyscallError("run runsc", syscall.Exec(bundle.Argv[0], bundle.Argv, nil))
}

func assemble(bundle wire.Bundle) error {
	root := ""
	if bundle.Image {
		root = wire.RootDir
		if err := attachRoot(bundle.Entry.OnlyWritable); err != nil {
			return fmt.Errorf("mount the image: %w", err)
		}
	}
	if err := attachStaged(root, bundle.Entry.Targets); err != nil {
		return err
	}
	return checkMounts(root, bundle.Mounts)
}

// isolate copies the tree for gVisor, without the host's /proc and /dev. The sandbox gets gVisor's own in their place.
func isolate() error {
	if err := cmp.Or(unix.Mkdir(wire.BundleRoot, 0o755), attach("/", wire.BundleRoot)); err != nil {
		return err
	}
	return cmp.Or(unix.Unmount(wire.BundleRoot+"/proc", unix.MNT_DETACH), unix.Unmount(wire.BundleRoot+"/dev", unix.MNT_DETACH))
}

// keepOnlyRunscDescriptors also takes the host's /dev/null away, since runsc changes the owner of its standard streams.
func keepOnlyRunscDescriptors() error {
	program, err := unix.Open("/proc/self/exe", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// A stream that was closed would be opened again, as /dev/null.
	err = errors.Join(sealDescriptors(), unix.Dup3(program, wire.ProgramFD, 0), unix.Dup3(2, 0, 0), unix.Dup3(2, 1, 0))
	for _, kept := range []uintptr{2, wire.ControlFD} {
		_, keepErr := unix.FcntlInt(kept, unix.F_SETFD, 0)
		err = errors.Join(err, keepErr)
	}
	return err
}
