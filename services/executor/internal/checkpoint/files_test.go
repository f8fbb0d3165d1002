package checkpoint

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

func (s *space) sh(script string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = s.root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestARepositoryMovesWhole(t *testing.T) {
	t.Parallel()
	s := worldIn(t, "").newSpace()
	s.sh(`git init -q; echo build > .gitignore; echo a > a; git add .; git -c user.name=n -c user.email=e commit -qm first
		mkdir build empty locked; echo o > build/o; echo b > b; echo s > locked/s; chmod 0 locked/s locked`)
	want := s.picture()
	other := s.newSpace().restore(s.save().Ref)
	other.wantPicture(want)
	for _, name := range []string{".", "a", ".git/HEAD", "locked"} {
		if stat := other.stat(name); (idmap.User{UID: int(stat.Uid), GID: int(stat.Gid)}) != owner() {
			t.Errorf("%s belongs to %d:%d", name, stat.Uid, stat.Gid)
		}
	}
	got := other.sh("git config --global safe.directory '*'; git fsck; git status --porcelain -- b a build 2>/dev/null")
	if got != "?? b\n" {
		t.Errorf("git says %q", got)
	}
}

func TestWhatIsNotKept(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.sh("mkdir run; mkfifo run/fifo; echo x > program; chmod 6755 program")
	must(t, unix.Mknod(s.path("socket"), unix.S_IFSOCK|0o600, 0))
	for range 2 {
		if got := s.save().Warning; !strings.Contains(got, `leaves out "run/fifo":`) {
			t.Errorf("the warning is %q", got)
		}
	}
	if !s.clean() {
		t.Error("what is left out counts as a change")
	}
	ref := s.save().Ref
	for _, restored := range []*space{s.newSpace().restore(ref), s.restore(ref)} {
		if got := restored.sh("find . -mindepth 1 -printf '%p %m\n' | sort"); got != "./program 755\n./run 755\n" {
			t.Errorf("it has %q", got)
		}
	}
}

func TestHolesStayHoles(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.sh("printf start > sparse; truncate -s 1T sparse; printf middle >> sparse; truncate -s 2T sparse")
	info := s.save()
	wantAtMost(t, "stored bytes", info.StoredBytes, 1<<10)
	other := s.newSpace().restore(info.Ref)
	wantAtMost(t, "blocks", other.stat("sparse").Blocks, 1<<14)
	if got := other.sh("head -c5 sparse; tail -c1T sparse | head -c6; stat -c%s sparse"); got != fmt.Sprintln("startmiddle"+fmt.Sprint(2<<40)) {
		t.Errorf("it has %q", got)
	}
}

func TestADeepTreeIsKeptUpToTheLimit(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	s := newWorld(t).newSpace()
	descend := func(s *space, each func(folder *os.Root) error) (depth int) {
		folder, err := os.OpenRoot(s.root)
		for ; err == nil; depth++ {
			above := folder
			if err = each(above); err == nil {
				folder, err = above.OpenRoot("d")
			}
			must(t, above.Close())
		}
		return depth - 1
	}
	made := 0
	descend(s, func(folder *os.Root) error {
		if made++; made > maxDepth+10 {
			return os.ErrExist
		}
		must(t, folder.WriteFile("f", []byte("deep"), 0o644))
		return folder.Mkdir("d", 0o755)
	})
	info := s.save()
	other := s.newSpace().restore(info.Ref)
	depth := descend(other, func(folder *os.Root) error {
		if content, err := folder.ReadFile("f"); string(content) != "deep" {
			t.Fatalf("a file has %q: %v", content, err)
		}
		return nil
	})
	if depth != maxDepth || !strings.Contains(info.Warning, `"d/d/d`) {
		t.Errorf("the copy is %d deep, and the warning is %q", depth, info.Warning)
	}
	if got := other.restore(Ref{}).picture(); len(got) != 1 || !other.clean() {
		t.Errorf("restoring nothing leaves %d entries", len(got))
	}
}

func TestManyNamesOfAFileCannotSwellAListing(t *testing.T) {
	t.Parallel()
	const stretches, names = 1000, 2001
	s := newWorld(t).newSpace()
	file, err := os.Create(s.path("0"))
	for i := range int64(stretches) {
		must(t, err)
		_, err = file.WriteAt([]byte{1}, (i+1)<<22)
	}
	must(t, err, file.Close())
	for i := range names {
		must(t, os.Link(s.path("0"), s.path(fmt.Sprint(i+1))))
	}
	wantError(t, s.tree().Capture(t.Context(), "c", nil), ErrTooLarge)
}

func TestAWriteThroughAMappingIsSeen(t *testing.T) {
	t.Parallel()
	s := worldIn(t, "").newSpace()
	s.write("database", make([]byte, 4096))
	file, err := os.OpenFile(s.path("database"), os.O_RDWR, 0)
	must(t, err)
	mapped, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err, file.Close())
	defer func() { must(t, unix.Munmap(mapped)) }()
	mapped[0] = 1
	stat := s.stat("database")
	settle(&node{stamp: stampOf(&stat)})
	s.capture()
	mapped[0] = 2 // The page is dirty already, so the kernel does not hear of this.
	s.newSpace().restore(s.save().Ref).wantPicture(s.picture())
}

func TestAYoungStampIsNotTrusted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		changed, now int64
		trusted      bool
	}{{5e9 + 1, 5e9 + 2, true}, {5e9 + 1, 5e9 + 1, false}, {5e9 + 2, 5e9, false}, {5e9, 6e9, false}, {5e9, 8e9, true}} {
		if s := (stamp{1, c.changed}); (s.settledBy(c.now) == s) != c.trusted {
			t.Errorf("%+v is not so", c)
		}
	}
}

func TestARestoreFollowsNoLink(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s, outside := w.newSpace(), w.newSpace()
	s.sh("mkdir folder; echo new > folder/file; echo new > file; echo new > hard; chmod 600 file hard")
	outside.write("file", []byte("old\n"))
	ref, want := s.save().Ref, s.picture()
	s.sh(fmt.Sprintf("rm -r folder file hard; ln -s %[1]s folder; ln -s %[1]s/file file; ln %[1]s/file hard; ln -s %[1]s extra", outside.root))
	before := outside.picture()
	s.restore(ref).wantPicture(want)
	outside.wantPicture(before)
}
