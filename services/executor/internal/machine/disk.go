package machine

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fault"
)

// A disk is nearly full when less than reserveBytes or reserveFiles are free. Only a small one goes by
// a share of its size instead, so a large one that is 95% full has room.
const (
	reserveBytes = 512 << 20
	reserveFiles = 4096
	reserveShare = 8
)

// A Room is how much of a disk is free.
type Room int

// The states of a disk, from the worst to the best.
const (
	NearlyFull Room = iota
	// Tight means less than twice the reserve.
	Tight
	Ample
)

// DiskRoom tells how the disk of a path stands.
func DiskRoom(path string) (Room, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return NearlyFull, &os.PathError{Op: "measure the disk of", Path: path, Err: err}
	}
	block := uint64(disk.Bsize)
	return min(room(disk.Bavail*block, disk.Blocks*block, reserveBytes), room(disk.Ffree, disk.Files, reserveFiles)), nil
}

// room takes a total of zero to mean no limit, as some file systems do.
func room(free, total, reserve uint64) Room {
	if reserve = min(reserve, total/reserveShare); reserve == 0 {
		return Ample
	}
	return Room(min(free/reserve, uint64(Ample)))
}

// CheckRoom fails if the disk of a folder is nearly full.
func CheckRoom(dir string) error {
	room, err := DiskRoom(dir)
	if err == nil && room == NearlyFull {
		return fault.Unavailable.Errorf("the executor's disk is nearly full")
	}
	return err
}
