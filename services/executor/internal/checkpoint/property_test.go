package checkpoint

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var (
	someName = rapid.SampledFrom([]string{"a", "b", "c", ".git", "new\nline", "\xff\xfe", "-", strings.Repeat("n", 255)})
	somePath = rapid.Map(rapid.SliceOfN(someName, 1, 3), func(names []string) string { return strings.Join(names, "/") })
	someSize = rapid.SampledFrom([]int{0, 1, 1, 100, 100, 100, 5000, 5000, minPieceBytes + 1, 700 << 10})
)

// A family's model knows what each checkpoint must restore to.
type model struct {
	*world
	spaces   []*space
	pictures map[Ref]picture
	// reachable has the checkpoints that each workspace has taken or started from.
	reachable map[*space][]Ref
	last      map[*space]Ref
	deleted   []string
}

func TestEveryCheckpointRestoresExactly(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &model{world: newWorld(t), pictures: map[Ref]picture{}, reachable: map[*space][]Ref{}, last: map[*space]Ref{}}
		m.spaces = []*space{m.newSpace()}
		t.Repeat(map[string]func(*rapid.T){
			"edit":    func(t *rapid.T) { edit(t, m.someSpace(t)) },
			"turn":    m.turn,
			"restart": func(t *rapid.T) { m.someSpace(t).restart() },
			"rewind":  m.rewind,
			"fork":    m.fork,
			"delete":  m.delete,
		})
		m.verify()
	})
}

func (m *model) someSpace(t *rapid.T) *space {
	return m.spaces[rapid.IntRange(0, len(m.spaces)-1).Draw(t, "workspace")]
}

func (m *model) someCheckpoint(t *rapid.T) Ref {
	s := m.someSpace(t)
	if len(m.reachable[s]) == 0 {
		t.Skip("it has no checkpoint")
	}
	return s.await(rapid.SampledFrom(m.reachable[s]).Draw(t, "checkpoint")).Ref
}

func (m *model) reach(s *space, ref Ref) {
	m.reachable[s], m.last[s] = append(m.reachable[s], ref), ref
	if info, clean, err := s.tree().Clean(m.t.Context()); err != nil || !clean || info.Ref != ref || string(info.Note) != ref.ID {
		m.t.Fatalf("at %v, Clean gives %v, %v, %v", ref, info, clean, err)
	}
}

func (m *model) turn(t *rapid.T) {
	s := m.someSpace(t)
	edit(t, s)
	now := s.picture()
	if last, found := m.last[s]; found && s.clean() != maps.Equal(now, m.pictures[last]) {
		t.Fatalf("Clean is %v, going from %v to %v", s.clean(), m.pictures[last], now)
	}
	ref := s.capture()
	s.wantPicture(now)
	m.pictures[ref] = now
	m.reach(s, ref)
}

func (m *model) rewind(t *rapid.T) { m.restore(m.someSpace(t), m.someCheckpoint(t)) }

func (m *model) fork(t *rapid.T) {
	ref := m.someCheckpoint(t)
	m.spaces = append(m.spaces, m.newSpace())
	m.restore(m.spaces[len(m.spaces)-1], ref)
}

func (m *model) restore(s *space, ref Ref) {
	s.restore(ref).wantPicture(m.pictures[ref])
	m.reach(s, ref)
}

// delete prunes while the others may be uploading.
func (m *model) delete(t *rapid.T) {
	if len(m.spaces) == 1 {
		t.Skip("it is the last")
	}
	gone := m.someSpace(t)
	must(t, gone.store.Forget(t.Context(), family.Tenant, gone.name))
	m.spaces = slices.DeleteFunc(m.spaces, func(s *space) bool { return s == gone })
	m.deleted = append(m.deleted, gone.name)
	delete(m.reachable, gone)
	keep := slices.DeleteFunc(m.wanted(), func(ref Ref) bool { return !slices.Contains(m.deleted, ref.Workspace) })
	must(t, m.spaces[0].store.Prune(t.Context(), family, m.deleted, keep))
}

func (m *model) wanted() []Ref { return slices.Concat(slices.Collect(maps.Values(m.reachable))...) }

// verify restores each checkpoint afresh, and finds that the deleted workspaces have left just what that reads.
func (m *model) verify() {
	for _, s := range m.spaces {
		s.flush()
	}
	read := map[string]bool{}
	m.objects.failWhen(func(_, key string) bool { read[key] = true; return false })
	for _, ref := range m.wanted() {
		if !read[family.manifestKey(ref)] {
			m.newSpace().restore(ref).wantPicture(m.pictures[ref])
		}
	}
	for key := range m.stored() {
		if slices.Contains(m.deleted, strings.Split(key, "/")[2]) && !read[key] {
			m.t.Fatalf("%s is kept for nothing", key)
		}
	}
}

// edit changes a tree as commands might. As with theirs, many of the changes fail.
func edit(t *rapid.T, s *space) {
	root, err := os.OpenRoot(s.root)
	must(t, err)
	defer root.Close()
	for range rapid.IntRange(0, 8).Draw(t, "edits") {
		path := somePath.Draw(t, "path")
		if existing := slices.Sorted(maps.Keys(s.picture()))[1:]; len(existing) > 0 && rapid.Bool().Draw(t, "existing") {
			path = rapid.SampledFrom(existing).Draw(t, "path")
		}
		_ = root.MkdirAll(path[:max(0, strings.LastIndex(path, "/"))], 0o755)
		_ = editPath(t, root, path)
	}
	must(t, os.Chmod(s.root, 0o755))
}

func editPath(t *rapid.T, root *os.Root, path string) error {
	switch rapid.SampledFrom([]string{"write", "write", "write", "patch", "forge", "mkdir", "symlink", "link", "rename", "remove", "chmod", "date"}).Draw(t, "edit") {
	case "write":
		return root.WriteFile(path, noise(rapid.Uint64Range(0, 3).Draw(t, "content"), someSize.Draw(t, "size")), 0o644)
	case "patch":
		return patch(root, path, int64(someSize.Draw(t, "offset")), rapid.Byte().Draw(t, "byte"))
	case "forge": // Only the time of change shows this one.
		info, err := root.Stat(path)
		if err != nil || patch(root, path, 0, rapid.Byte().Draw(t, "byte")) != nil {
			return err
		}
		return root.Chtimes(path, info.ModTime(), info.ModTime())
	case "mkdir":
		return root.Mkdir(path, 0o750)
	case "symlink":
		return root.Symlink(rapid.SampledFrom([]string{"a", "..", "../..", "/nowhere", "\xff\n"}).Draw(t, "target"), path)
	case "link":
		return root.Link(path, somePath.Draw(t, "to"))
	case "rename":
		return root.Rename(path, somePath.Draw(t, "to"))
	case "remove":
		return root.RemoveAll(path)
	case "chmod":
		return root.Chmod(path, rapid.SampledFrom([]os.FileMode{0, 0o100, 0o400, 0o555, 0o755, 0o777 | os.ModeSticky}).Draw(t, "mode"))
	}
	date := time.Unix(rapid.Int64Range(-1e9, 4e9).Draw(t, "seconds"), 123456789)
	return root.Chtimes(path, date, date)
}

func patch(root *os.Root, path string, offset int64, value byte) error {
	file, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt([]byte{value}, offset)
	return err
}
