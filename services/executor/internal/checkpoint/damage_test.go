package checkpoint

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

// A forger writes checkpoints that no capture would.
type forger struct {
	*world
	pack []byte
}

func (f *forger) blob(content []byte) blob {
	b := blob{sha256.Sum256(content), int64(len(content)), "forged/packs/p", uint32(len(f.pack)), uint32(len(content))}
	f.pack = append(f.pack, content...)
	return b
}

func (f *forger) folder(name string, children ...*node) *node {
	page, err := proto.Marshal(encodePage(children))
	must(f.t, err)
	return &node{name: name, mode: unix.S_IFDIR | 0o755, blobs: []blob{f.blob(page)}}
}

func (f *forger) publish(version uint32, children ...*node) Ref {
	ref, root := Ref{"forged", "c"}, encodePage([]*node{f.folder("", children...)})
	manifest, err := proto.Marshal(&checkpointv1.Manifest{Version: version, WorkspaceId: ref.Workspace, Id: ref.ID, Root: root})
	must(f.t, err)
	for key, content := range map[string][]byte{family.key("forged/packs/p"): f.pack, family.manifestKey(ref): manifest} {
		path := f.dir + "/objects/" + key
		must(f.t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	return ref
}

func file(name string, pieces ...blob) *node {
	return &node{name: name, mode: unix.S_IFREG | 0o644, blobs: pieces}
}

func TestAMalformedListingChangesNothing(t *testing.T) {
	t.Parallel()
	for what, forge := range map[string]func(f *forger) []*node{
		"a way up":      func(f *forger) []*node { return []*node{f.folder("..", file("x"))} },
		"a path":        func(*forger) []*node { return []*node{file("../x")} },
		"no name":       func(*forger) []*node { return []*node{file("")} },
		"a device":      func(*forger) []*node { return []*node{{name: "x", mode: unix.S_IFCHR | 0o666}} },
		"a huge piece":  func(*forger) []*node { return []*node{file("x", blob{size: 1 << 40, pack: "w/packs/p", length: 9})} },
		"endless holes": func(*forger) []*node { return []*node{file("x", blob{size: 1 << 62}, blob{size: 1 << 62})} },
		"another tenant's pack": func(*forger) []*node {
			return []*node{file("x", blob{size: 1, pack: "../../other/f/w/packs/p", length: 1})}
		},
		"a link and a folder of one name": func(f *forger) []*node {
			return []*node{{name: "x", mode: unix.S_IFLNK | 0o777, target: ".."}, f.folder("x", file("y"))}
		},
		"a boundless tree": func(f *forger) []*node {
			level := []*node{file("x")}
			for range 64 {
				a := f.folder("a", level...)
				level = []*node{a, {name: "b", mode: a.mode, blobs: a.blobs}}
			}
			return level
		},
	} {
		t.Run(what, func(t *testing.T) {
			f := &forger{world: newWorld(t)}
			s := f.newSpace()
			before := s.picture()
			wantError(t, s.tryRestore(f.publish(formatVersion, forge(f)...)), ErrDamaged)
			if s.wantPicture(before); !s.clean() {
				t.Error("the tree is not clean")
			}
		})
	}
}

func TestSetuidIsNeverRestored(t *testing.T) {
	t.Parallel()
	f := &forger{world: newWorld(t)}
	s := f.newSpace().restore(f.publish(formatVersion, &node{name: "x", mode: unix.S_IFREG | 0o6755}))
	if mode := s.stat("x").Mode; mode != unix.S_IFREG|0o755 {
		t.Errorf("its mode is %o", mode)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	f := &forger{world: newWorld(t)}
	if err := f.newSpace().tryRestore(f.publish(formatVersion+1, file("x"))); err == nil || !strings.Contains(err.Error(), "needs a newer executor") {
		t.Errorf("got %v", err)
	}
}

func TestDamageToAnyObjectIsFound(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.fill(20)
	ref := s.save().Ref
	for key := range s.stored() {
		path := s.dir + "/objects/" + key
		whole, err := os.ReadFile(path)
		must(t, err)
		half := len(whole) / 2
		for _, content := range [][]byte{nil, whole[:half], append(whole[:half:half], make([]byte, len(whole)-half)...)} {
			must(t, os.WriteFile(path, content, 0o600))
			wantError(t, s.newSpace().tryRestore(ref), ErrDamaged)
		}
		must(t, os.WriteFile(path, whole, 0o600))
	}
}

func TestPruneRemovesNothingIfItCannotTellWhatIsNeeded(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.fill(3)
	kept := s.save().Ref
	s.save()
	before := len(s.stored())
	s.objects.failWhen(func(_, key string) bool { return strings.Contains(key, packsFolder) })
	wantError(t, s.store.Prune(t.Context(), family, []string{s.name}, []Ref{kept}), ErrUnavailable)
	if after := len(s.stored()); after != before {
		t.Errorf("%d of %d objects are left", after, before)
	}
	must(t, s.store.Prune(t.Context(), family, []string{s.name}, nil))
	if left, err := os.ReadDir(s.dir + "/objects"); len(left) > 0 || err != nil {
		t.Errorf("%v is left: %v", left, err)
	}
}

func TestAnIDIsOneName(t *testing.T) {
	t.Parallel()
	s, ctx := newWorld(t).newSpace(), t.Context()
	_, await := s.store.Await(ctx, Family{"..", "f"}, Ref{"w", "c"})
	_, find := s.store.Find(ctx, family, []Ref{{"w", "a/b"}})
	_, last := s.store.Tree(family, "..", s.root).Last(ctx)
	for i, err := range []error{
		await, find, last, s.tryRestore(Ref{"w", ""}), s.tree().Capture(ctx, "../c", nil),
		s.store.Prune(ctx, family, []string{""}, nil), s.store.Forget(ctx, "tenant", ".."),
	} {
		if fault.KindOf(err) != fault.Invalid {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}
