package wire

import (
	"strconv"

	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/patch"
	"github.com/spindle/spindle/services/executor/internal/project"
)

const (
	// InitArg makes this binary a sandbox's init, if it is the first argument of process 1.
	// Any others are paths at which to mount, in order: what is at Staged(i), or else what is there already.
	InitArg = "spindle-sandbox-init"
	// CellArg makes it the process of a cell, if it is the only argument.
	CellArg = "spindle-sandbox-cell"
	// MaxErrorBytes is how much is kept of a filter's standard error.
	MaxErrorBytes = 64 << 10
	// MaxLastWordsBytes is how much is kept of a duplex's.
	MaxLastWordsBytes = 2 << 10
	// ControlFD is the init's end of the socket.
	ControlFD = 3
	// StagingDir is where bubblewrap leaves the mounts that the init puts in place.
	StagingDir = "/dev/.staged"
)

// Staged returns where the mount for the init's i-th path waits.
func Staged(i int) string { return StagingDir + "/" + strconv.Itoa(i) }

// A Method is something that the init does on request.
type Method[Request, Reply any] uint8

// The init's methods.
const (
	// Join carries a cgroup's list of threads, for commands to join. It comes before Setup, and has no reply.
	Join Method[None, None] = iota
	// Setup comes before all the rest, and once. It may carry the init's oom_score_adj.
	// The reply carries a listener on the sandbox's loopback.
	Setup Method[Settings, None] = iota
	// Spawn has two replies. The first carries the command's output, a pipe or
	// a terminal that does not block. The second is an Exit.
	Spawn Method[Command, None] = iota
	// Interrupt sends SIGINT to the process group that a Spawn's id names.
	Interrupt Method[uint32, None] = iota
	// Kill ends every descendant of the Spawn with this id, and replies once they are gone.
	Kill Method[uint64, None] = iota
	// TakeCensus tells what each command uses.
	TakeCensus Method[CensusQuery, Census] = iota
	// Busy reports whether any process lives besides the init, and the descendants of the Spawns with these ids.
	Busy Method[[]uint64, bool] = iota
	// Pause stops every process besides the init, and replies once they have stopped.
	Pause Method[None, None] = iota
	// Resume lets those go on that Pause stopped. It follows each Pause's reply.
	Resume Method[None, None] = iota
	// ReadFile returns a regular file's contents.
	ReadFile Method[FileQuery, []byte] = iota
	// ApplyPatch changes files, all or none.
	ApplyPatch Method[Patch, []patch.Change] = iota
	// Mark records the workspace's state at the start of a turn.
	Mark Method[Turn, None] = iota
	// Diff returns what has changed since a turn's Mark.
	Diff Method[Turn, changes.Result] = iota
	// Project returns a project's instructions and skills.
	Project Method[project.Request, project.Project] = iota
	// Chain returns the files of some names in each of a project's folders, the outermost first.
	Chain Method[project.Query, []project.File] = iota
	// Survey tells what a project's git files show by themselves.
	Survey Method[project.Place, changes.Survey] = iota
	// Abandon cuts short the Survey with this id. It has no reply.
	Abandon Method[uint32, None] = iota
)

// None is an empty request or reply.
type None struct{}

// Settings are what the init needs before it runs anything.
type Settings struct {
	UID, GID int
	// Env is the environment of every command.
	Env       []string
	ProxyPort int
	// Mounts are the files that must be found at these paths. Any other means
	// that a host path was swapped between its check and its mount.
	Mounts map[string]FileID
	// IgnoreChown is for a user who seems to be root. Installers expect root to be able to give files away.
	IgnoreChown bool
}

// A FileID identifies a file whatever path leads to it.
type FileID struct{ Device, Inode uint64 }

// A Command is a script for a shell.
type Command struct {
	Script string
	Dir    string
	// Shell is a name or a path. The default is bash, or sh where there is none.
	Shell string
	Login bool
	TTY   bool
	// A Filter reads Input, and its standard error is kept apart from its output.
	Filter bool   `json:",omitempty"`
	Input  []byte `json:",omitempty"`
	// A Duplex has the socket that the Spawn carries as its standard input and output, and its standard error is kept apart.
	Duplex bool `json:",omitempty"`
	// Cell starts a cell's process in place of a shell. The Spawn carries a socket for its standard input and output.
	Cell bool `json:",omitempty"`
	// Env has variables, as NAME=VALUE, that win over those of Settings. Restraints are the sandbox's to set.
	Env        []string `json:",omitempty"`
	Restraints Restraints
}

// An Exit is the end of a command's first process.
type Exit struct {
	// Code is 128 plus the signal's number if a signal ended it.
	Code int32
	// Errors is the start of a filter's standard error, or the end of a duplex's.
	Errors []byte `json:",omitempty"`
}

// A FileQuery names a file, and the size past which it is refused.
type FileQuery struct {
	Path     string
	MaxBytes int64
}

// A Patch is a patch's text and the folder that its relative paths start from.
type Patch struct{ Dir, Text string }

// A Turn names a turn's record of changes to a workspace.
type Turn struct {
	ID, Root, StateDir string
	// WithoutGit has a Mark copy the files that it would leave with git.
	WithoutGit bool
}
