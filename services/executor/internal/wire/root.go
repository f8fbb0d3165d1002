package wire

// A sandbox with an image starts on the host's programs, since the init may need the host's C library, and
// must never load the image's. These arguments lead it from there into the image. Each but the last is
// followed by an Entry, as JSON.
const (
	// EnterArg makes this binary the first stage of such an init.
	EnterArg = "spindle-sandbox-enter"
	// PivotArg makes it that stage's child, which keeps the right to mount.
	PivotArg = "spindle-sandbox-pivot"
	// EnteredArg makes it the init proper, which has no capabilities, and waits for the child.
	EnteredArg = "spindle-sandbox-entered"
)

const (
	// RootFD is a mount of the image's files that is attached nowhere.
	RootFD = 8
	// RootDir is an empty folder, at which the image is put together.
	RootDir = "/.root"
)

// An Entry says how to make an image a sandbox's root.
type Entry struct {
	// UID and GID are the init's, as the sandbox numbers them.
	UID, GID int
	// Targets are the paths in the image at which to mount, in order, what is at Staged(i), or else what is there already.
	Targets []string
	// OnlyWritable, if set, is the one folder of the image that is not read-only.
	OnlyWritable string
}
