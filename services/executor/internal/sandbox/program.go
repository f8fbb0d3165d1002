package sandbox

import (
	"cmp"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const ownProgram = "/proc/self/exe"

// openProgram returns the file that sandboxes run as their init, and as each cell. Under root, a cell
// is another user's, so a program that not everybody may run is given as a copy in memory.
func openProgram(root bool) (*os.File, error) {
	if info, err := os.Stat(ownProgram); err != nil || !root || info.Mode()&0o001 != 0 {
		return os.OpenFile(ownProgram, unix.O_PATH, 0)
	}
	original, err := os.Open(ownProgram)
	if err != nil {
		return nil, err
	}
	defer original.Close()
	fd, err := unix.MemfdCreate("spindle", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	copied := os.NewFile(uintptr(fd), "spindle")
	defer copied.Close()
	_, err = io.Copy(copied, original)
	_, sealErr := unix.FcntlInt(copied.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	if err := cmp.Or(err, sealErr, copied.Chmod(0o555)); err != nil {
		return nil, err
	}
	return os.OpenFile("/proc/self/fd/"+strconv.Itoa(fd), unix.O_PATH, 0)
}
