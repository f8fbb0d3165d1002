// Package checkpoint copies workspaces to an object store and back, incrementally and by content.
//
// Capture reads what has changed in a Tree into a local spool, and the Store uploads that in the
// background. Restore makes a tree equal to a checkpoint, at the cost of their difference. Either
// makes that checkpoint the tree's last, and so the parent of the next. A checkpoint uses only its
// own objects and those that its parent uses, which is why Prune is safe beside uploads.
//
// Files, folders and links are kept, with their modes and times of modification. Hard links become
// copies, and holes stay holes. Owners, extended attributes, the setuid and setgid bits, sockets,
// FIFOs and devices are not kept. Neither a tree nor the object store is trusted: no link is
// followed, and all that is read back is checked. The format is in proto/spindle/checkpoint.
//
// The store's own folder has, under TENANT/WORKSPACE/:
//
//	index              the last checkpoint's listing, and the stamps by which a file is known to be unchanged
//	restoring          is there from the start of a restore until its end
//	draft/             a capture in progress
//	spool/JOB/         a checkpoint's packs and manifest, until they are uploaded
//	uploaded/ID        the manifest after that
package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

const (
	// MaxNoteBytes bounds a checkpoint's note.
	MaxNoteBytes = 4 << 10
	// maxDepth bounds the nesting of folders. What lies deeper is left out, with a warning.
	maxDepth = 4096
)

// maxEntries bounds the files, folders and links of a tree. A large file counts once for each piece. Only tests change it.
var maxEntries int64 = 4_000_000

// The failures that callers act on. An id that cannot be a name in a path is fault.Invalid.
var (
	// ErrNotFound says that a checkpoint is not in the object store, and that this Store will not put it there.
	ErrNotFound = errors.New("the checkpoint is not in the object store")
	// ErrDamaged says that the object store has lost or changed a part of a checkpoint.
	ErrDamaged = errors.New("the checkpoint is damaged")
	// ErrUnavailable says that the object store did not answer, or refused. The call can be repeated.
	ErrUnavailable = errors.New("the object store is out of reach")
	// ErrDiskFull says that the local disk has no room. The call can be repeated.
	ErrDiskFull = errors.New("the disk is full")
	// ErrIncomplete says that a restore began and did not end. The tree is unfit for use until one does.
	ErrIncomplete = errors.New("the workspace is partly restored")
	// ErrTooLarge says that a tree is over the limit.
	ErrTooLarge = errors.New("the workspace is too large for a checkpoint")

	errTooMany = fmt.Errorf("%w: it has more than %d files and folders, a large file counting once for about each 512 KiB", ErrTooLarge, maxEntries)
)

// A Family is a workspace and all its forks, which share content.
type Family struct{ Tenant, ID string }

// A Ref names a checkpoint within a family. The zero Ref stands for an empty folder.
type Ref struct{ Workspace, ID string }

// Info describes a checkpoint.
type Info struct {
	Ref
	// Note is as Capture was given it.
	Note []byte
	// StoredBytes is what the checkpoint adds to the object store.
	StoredBytes int64
	// Warning is set if the checkpoint leaves something out, and says what.
	Warning string
}

func refOf(m *checkpointv1.Manifest) Ref { return Ref{m.GetWorkspaceId(), m.GetId()} }

func infoOf(m *checkpointv1.Manifest) Info {
	return Info{refOf(m), bytes.Clone(m.GetNote()), m.GetPackedBytes() + int64(proto.Size(m)), m.GetWarning()}
}

func (f Family) check(refs ...Ref) error {
	err := cmp.Or(datadir.CheckID("tenant_id", f.Tenant), datadir.CheckID("family_id", f.ID))
	for _, ref := range refs {
		if err == nil {
			err = cmp.Or(datadir.CheckID("workspace_id", ref.Workspace), datadir.CheckID("checkpoint_id", ref.ID))
		}
	}
	return err
}

func (f Family) checkWorkspace(id string) error {
	return cmp.Or(f.check(), datadir.CheckID("workspace_id", id))
}

const (
	packsFolder     = "/packs/"
	manifestsFolder = "/checkpoints/"
)

// key returns the key of an object, given its name within the family.
func (f Family) key(name string) string { return f.Tenant + "/" + f.ID + "/" + name }

func (f Family) manifestKey(ref Ref) string { return f.key(ref.Workspace + manifestsFolder + ref.ID) }

// failed says what was being done, and marks a full disk.
func failed(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case fault.IsDiskFull(err):
		return fmt.Errorf("%s: %w: %w", doing, ErrDiskFull, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}
