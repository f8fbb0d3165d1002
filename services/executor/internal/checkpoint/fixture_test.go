package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/checkpoint/bucket"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("internal/poll.runtime_pollWait"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

// memory is where most tests work, since a restore flushes the whole filesystem.
const memory = "/dev/shm"

var family = Family{"tenant", "family"}

// tester is what testing's and rapid's tests have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

func must(t tester, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t tester, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

// tempDir may have folders that their modes lock.
func tempDir(t tester, in string) string {
	dir, err := os.MkdirTemp(in, "checkpoint")
	must(t, err)
	t.Cleanup(func() { must(t, datadir.RemoveAll(dir)) })
	return dir
}

// A watched bucket counts its traffic, and can be made to fail.
type watched struct {
	bucket.Bucket
	puts, gets, gotBytes atomic.Int64

	mu     sync.Mutex
	refuse func(verb, key string) bool
	// refusals gets a signal at each, if it has room.
	refusals chan struct{}
}

func (w *watched) failWhen(refuse func(verb, key string) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refuse = refuse
}

func always(_, _ string) bool { return true }

func (w *watched) admit(verb, key string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refuse == nil || !w.refuse(verb, key) {
		return nil
	}
	select {
	case w.refusals <- struct{}{}:
	default:
	}
	return errors.New("connection refused")
}

func (w *watched) Put(ctx context.Context, key string, content *io.SectionReader) error {
	if err := w.admit("put", key); err != nil {
		return err
	}
	w.puts.Add(1)
	return w.Bucket.Put(ctx, key, content)
}

func (w *watched) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if err := w.admit("get", key); err != nil {
		return nil, err
	}
	data, err := w.Bucket.Get(ctx, key, offset, length)
	w.gets.Add(1)
	w.gotBytes.Add(int64(len(data)))
	return data, err
}

// A world is an object store in a folder, and the executors that use it.
type world struct {
	t       tester
	dir     string
	objects *watched
	ids     int
}

func newWorld(t tester) *world { return worldIn(t, memory) }

func worldIn(t tester, parent string) *world {
	w := &world{t: t, dir: tempDir(t, parent)}
	objects, err := bucket.Open(w.dir+"/objects", nil, nil)
	must(t, err)
	w.objects = &watched{Bucket: objects, refusals: make(chan struct{}, 1)}
	return w
}

func (w *world) id(kind string) string {
	w.ids++
	return fmt.Sprint(kind, w.ids)
}

// stored returns the size of each object.
func (w *world) stored() map[string]int64 {
	sizes := map[string]int64{}
	must(w.t, fs.WalkDir(os.DirFS(w.dir+"/objects"), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			sizes[path] = info.Size()
		}
		return err
	}))
	return sizes
}

// A space is a workspace, with an executor of its own.
type space struct {
	*world
	name, root, stateDir string
	store                *Store
}

func (w *world) newSpace() *space {
	name := w.id("workspace")
	return w.spaceAt(name, filepath.Join(w.dir, name))
}

func (w *world) spaceAt(name, dir string) *space {
	s := &space{world: w, name: name, root: dir + "/files", stateDir: dir + "/state"}
	must(w.t, os.MkdirAll(s.root, 0o755))
	s.start()
	w.t.Cleanup(func() { s.store.Close() })
	return s
}

func (s *space) start() {
	var err error
	s.store, err = open(s.objects, s.stateDir, slog.New(slog.DiscardHandler))
	must(s.t, err)
}

func (s *space) restart() {
	s.store.Close()
	s.start()
}

func (s *space) tree() Tree { return s.store.Tree(family, s.name, s.root) }

func (s *space) path(name string) string { return s.root + "/" + name }

func (s *space) statePath(name string) string {
	return filepath.Join(s.stateDir, family.Tenant, s.name, name)
}

func (s *space) write(name string, content []byte) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755), os.WriteFile(s.path(name), content, 0o644))
}

// fill writes small files, fifty to a folder.
func (s *space) fill(files int) {
	for i := range files {
		s.write(fmt.Sprintf("src/p%d/q%d/file%d.go", i/1000, i/50, i), fmt.Appendf(nil, "package p\n\n// %x\n", noise(uint64(i), 200)))
	}
}

func (s *space) capture() Ref {
	s.t.Helper()
	ref := Ref{s.name, s.id("checkpoint")}
	must(s.t, s.tree().Capture(s.t.Context(), ref.ID, []byte(ref.ID)))
	return ref
}

func (s *space) await(ref Ref) Info {
	s.t.Helper()
	info, err := s.store.Await(s.t.Context(), family, ref)
	must(s.t, err)
	return info
}

func (s *space) save() Info {
	s.t.Helper()
	return s.await(s.capture())
}

// owner is another user if the test can give files away.
func owner() idmap.User {
	if os.Geteuid() == 0 && os.Getenv(smallDiskVariable) == "" {
		return idmap.User{UID: 65534, GID: 65534}
	}
	return idmap.User{UID: os.Geteuid(), GID: os.Getegid()}
}

func (s *space) tryRestore(ref Ref) error {
	_, err := s.tree().Restore(s.t.Context(), ref, owner())
	return err
}

func (s *space) restore(ref Ref) *space {
	s.t.Helper()
	must(s.t, s.tryRestore(ref))
	return s
}

func (s *space) clean() bool {
	s.t.Helper()
	_, clean, err := s.tree().Clean(s.t.Context())
	must(s.t, err)
	return clean
}

// A picture has, by path, all that a checkpoint should keep.
type picture map[string]string

func (s *space) picture() picture {
	s.t.Helper()
	parent, err := os.OpenRoot(filepath.Dir(s.root))
	must(s.t, err)
	defer parent.Close()
	p := picture{}
	p.add(s.t, parent, filepath.Base(s.root), ".")
	return p
}

func (p picture) add(t tester, in *os.Root, name, path string) {
	info, err := in.Lstat(name)
	must(t, err)
	if needed := fs.FileMode(0o500); os.Geteuid() != 0 && (info.IsDir() && info.Mode()&needed != needed || info.Mode()&0o400 == 0) {
		must(t, in.Chmod(name, 0o700))
		defer func() { must(t, in.Chmod(name, info.Mode())) }()
	}
	content := ""
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		content, err = in.Readlink(name)
	case fs.ModeDir:
		p.addFolder(t, in, name, path)
	case 0:
		var data []byte
		data, err = in.ReadFile(name)
		content = fmt.Sprintf("%d bytes, %x", len(data), sha256.Sum256(data))
	}
	must(t, err)
	p[path] = fmt.Sprint(info.Mode(), " ", info.ModTime().UTC(), " ", content)
}

func (p picture) addFolder(t tester, in *os.Root, name, path string) {
	folder, err := in.OpenRoot(name)
	must(t, err)
	defer folder.Close()
	list, err := folder.Open(".")
	must(t, err)
	names, err := list.Readdirnames(-1)
	must(t, err, list.Close())
	for _, name := range names {
		p.add(t, folder, name, path+"/"+name)
	}
}

func (s *space) wantPicture(want picture) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.picture()); diff != "" {
		s.t.Fatalf("the files differ (-want +got):\n%s", diff)
	}
}

func (s *space) stat(name string) (stat unix.Stat_t) {
	must(s.t, unix.Lstat(s.path(name), &stat))
	return stat
}

// noise does not compress.
func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed))).Read(data)
	return data
}
