package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/durable"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// A Tree is a workspace's files on this executor. It holds nothing, so any number may be made for one
// workspace, whose calls then take turns. The folder may be renamed between calls, at no cost.
type Tree struct {
	store     *Store
	family    Family
	workspace string
	root      string
}

// Tree returns the workspace whose files are in the folder at root.
func (s *Store) Tree(family Family, workspace, root string) Tree {
	return Tree{s, family, workspace, filepath.Clean(root)}
}

// use calls do with the workspace's state folder locked.
func (t Tree) use(ctx context.Context, do func(dir string, last head) error) error {
	if err := t.family.checkWorkspace(t.workspace); err != nil {
		return err
	}
	st, err := t.store.lock(ctx, t.family.Tenant, t.workspace)
	if err != nil {
		return err
	}
	defer t.store.unlock(st)
	last, cached := t.store.heads.get(st.dir)
	if !cached {
		if last, err = readIndex(st.dir, func(ref Ref) bool { return t.captured(st.dir, ref) }); err != nil {
			return err
		}
		t.store.heads.put(st.dir, last)
	}
	return do(st.dir, last)
}

// useWhole is use for a tree that must not be partly restored.
func (t Tree) useWhole(ctx context.Context, do func(dir string, last head) error) error {
	return t.use(ctx, func(dir string, last head) error {
		if _, err := os.Lstat(filepath.Join(dir, restoringFile)); !errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(err, ErrIncomplete)
		}
		return do(dir, last)
	})
}

// captured looks in the order in which a checkpoint moves.
func (t Tree) captured(dir string, ref Ref) bool {
	if t.store.uploads.has(t.family, ref) {
		return true
	}
	_, err := os.Lstat(filepath.Join(dir, uploadedFolder, ref.ID))
	return err == nil
}

// Last returns the checkpoint that the tree was last captured as or restored to, whose Ref is zero if there
// is none. It reads neither the files nor the object store. After a restore that did not end, it is ErrIncomplete.
func (t Tree) Last(ctx context.Context) (info Info, err error) {
	err = t.useWhole(ctx, func(_ string, last head) error {
		info = infoOf(last.manifest)
		return nil
	})
	return info, failed("read the workspace's last checkpoint", err)
}

// Clean returns what Last does, and whether the files equal that. With no checkpoint, an empty folder does.
// Nothing may write to the tree meanwhile.
func (t Tree) Clean(ctx context.Context) (info Info, clean bool, err error) {
	err = t.useWhole(ctx, func(_ string, last head) error {
		if info = infoOf(last.manifest); last.root == nil {
			names, err := os.ReadDir(t.root)
			clean = len(names) == 0
			return err
		}
		_, err := newScanner(ctx, nil).scan(t.root, last.root)
		clean = err == nil
		return ignore(err, errChanged)
	})
	return info, clean && err == nil, failed("compare the workspace with its last checkpoint", err)
}

// Capture copies what has changed since the last checkpoint to the local disk, and queues its upload. Nothing may
// write to the tree meanwhile. It needs no object store, and one that fails leaves no trace. An id that this
// Store has captured of this workspace does nothing.
func (t Tree) Capture(ctx context.Context, id string, note []byte) error {
	ref := Ref{t.workspace, id}
	if err := t.family.check(ref); err != nil {
		return err
	} else if len(note) > MaxNoteBytes {
		return fmt.Errorf("a checkpoint's note has at most %d bytes", MaxNoteBytes)
	}
	return failed("capture the workspace", t.useWhole(ctx, func(dir string, last head) error {
		if t.captured(dir, ref) {
			return nil
		}
		manifest := &checkpointv1.Manifest{
			Version: formatVersion, WorkspaceId: t.workspace, Id: id, Sequence: t.nextSequence(last), Note: bytes.Clone(note),
		}
		if err := t.capture(ctx, dir, last, manifest); err != nil {
			return errors.Join(err, os.RemoveAll(filepath.Join(dir, draftFolder)))
		}
		return nil
	}))
}

// nextSequence follows the clock, so that it rises also across a return to an earlier checkpoint.
func (t Tree) nextSequence(last head) int64 {
	sequence := max(time.Now().UnixMicro(), last.manifest.GetSequence()+1)
	if queued := t.store.uploads.queued(t.family.Tenant, t.workspace); len(queued) > 0 {
		return max(sequence, queued[len(queued)-1].sequence+1)
	}
	return sequence
}

func (t Tree) capture(ctx context.Context, dir string, last head, manifest *checkpointv1.Manifest) error {
	if err := cmp.Or(durable.MkdirAll(filepath.Join(dir, spoolFolder)), durable.MkdirAll(filepath.Join(dir, uploadedFolder))); err != nil {
		return err
	}
	root, err := t.draft(ctx, filepath.Join(dir, draftFolder), last.root, manifest)
	if err != nil {
		return err
	}
	t.store.heads.drop(dir) // From here on, only the disk says how far a failure got.
	next, err := last.extend(dir, manifest, root)
	if err != nil {
		return err
	}
	j := job{t.family, refOf(manifest), manifest.GetSequence(), dir}
	if err := j.commit(); err != nil {
		return err
	}
	t.store.uploads.add(j)
	t.store.heads.put(dir, next)
	return nil
}

// draft writes a checkpoint's packs to a new folder, and then completes the manifest and writes that.
func (t Tree) draft(ctx context.Context, dir string, parent *node, manifest *checkpointv1.Manifest) (*node, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	p := &packer{dir: dir, workspace: t.workspace, parent: parent}
	s := newScanner(ctx, p)
	root, err := s.scan(t.root, parent)
	if err := cmp.Or(err, p.close()); err != nil {
		return nil, err
	}
	manifest.Root, manifest.PackedBytes, manifest.Warning = encodePage([]*node{root}), p.packedBytes, s.omitted.warning()
	data, err := proto.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	return root, os.WriteFile(filepath.Join(dir, manifestFile), data, 0o600)
}

// Restore makes the tree equal to a checkpoint of its family, or empty for the zero Ref, and gives it to an owner.
// It makes the folder if need be, and writes only what differs. Nothing else may use the tree meanwhile.
// A checkpoint that this Store is still uploading is waited for, unless it is the tree's last.
//
// A failure or a crash may leave the tree half done. Then all other methods give ErrIncomplete until a Restore succeeds.
func (t Tree) Restore(ctx context.Context, ref Ref, owner idmap.User) (info Info, err error) {
	err = t.use(ctx, func(dir string, last head) error {
		target, err := t.resolve(ctx, ref, last)
		if err != nil {
			return err
		}
		marker := filepath.Join(dir, restoringFile)
		if err := cmp.Or(durable.MkdirAll(dir), os.WriteFile(marker, nil, 0o600), durable.Sync(dir)); err != nil {
			return err
		}
		r := &restorer{ctx: ctx, remote: t.store.remote, family: t.family, owner: owner, crew: newWalkers()}
		root, err := r.restore(t.root, target.root, last.root)
		if err != nil {
			return err
		} else if target.manifest == nil {
			root = nil
		}
		t.store.heads.drop(dir)
		next, err := writeIndex(dir, target.manifest, root)
		if err != nil {
			return err
		}
		t.store.heads.put(dir, next)
		info = infoOf(target.manifest)
		return cmp.Or(os.Remove(marker), durable.Sync(dir))
	})
	return info, failed("restore the workspace", err)
}

// resolve returns a checkpoint's manifest and listing.
func (t Tree) resolve(ctx context.Context, ref Ref, last head) (head, error) {
	switch ref {
	case Ref{}:
		return head{root: emptyFolder()}, nil
	case refOf(last.manifest):
		return last, nil
	}
	manifest, err := t.store.awaitManifest(ctx, t.family, ref)
	if err != nil {
		return head{}, err
	}
	root, err := newLoader(ctx, t.store.remote, t.family, last.root).load(manifest)
	if err != nil {
		return head{}, err
	}
	return head{manifest: manifest, root: root}, checkExtent(root)
}
