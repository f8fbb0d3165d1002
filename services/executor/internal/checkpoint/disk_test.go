package checkpoint

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

// smallDiskVariable names the small disk, in the process that has one.
const smallDiskVariable = "SPINDLE_TEST_SMALL_DISK"

// smallDisk runs the test again with a filesystem of 4 MiB. It returns that in the second run, and nothing in the first.
func smallDisk(t *testing.T) string {
	if dir := os.Getenv(smallDiskVariable); dir != "" {
		return dir
	}
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "bwrap", "--unshare-user", "--dev-bind", "/", "/", "--size", "4194304", "--tmpfs", dir,
		"--setenv", smallDiskVariable, dir, os.Args[0], "-test.run=^"+t.Name()+"$")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return ""
}

// leave fills a disk but for so many pages.
func leave(t *testing.T, disk string, pages int) {
	var stat unix.Statfs_t
	must(t, os.WriteFile(disk+"/ballast", nil, 0o600), unix.Statfs(disk, &stat))
	must(t, os.WriteFile(disk+"/ballast", make([]byte, (int64(stat.Bavail)-int64(pages))*stat.Bsize), 0o600))
}

func TestADiskMayFillAtAnyPoint(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	w := newWorld(t)
	s := w.spaceAt("cramped", disk)
	// squeeze gives a call one more page each time, and restarts after every other failure.
	squeeze := func(call func() error, afterFailure func()) {
		pages := 0
		for ; ; pages++ {
			leave(t, disk, pages)
			err := call()
			if err == nil {
				break
			}
			wantError(t, err, ErrDiskFull)
			if pages%2 == 1 {
				s.restart()
			}
			afterFailure()
		}
		if must(t, os.Remove(disk+"/ballast")); pages < 3 {
			t.Fatalf("it needed only %d pages", pages)
		}
	}
	var last Ref
	for _, files := range []int{60, 150} {
		s.fill(files)
		ref := Ref{s.name, w.id("checkpoint")}
		squeeze(func() error { return s.tree().Capture(t.Context(), ref.ID, nil) }, func() {
			if info, err := s.tree().Last(t.Context()); err != nil || info.Ref != last {
				t.Fatalf("after a failure the last checkpoint is %v, %v", info.Ref, err)
			}
			s.wantPending(0)
		})
		last = s.await(ref).Ref
		s.flush()
		w.newSpace().restore(last).wantPicture(s.picture())
	}
	want := s.picture()
	s.restore(Ref{})
	squeeze(func() error { return s.tryRestore(last) }, func() {
		_, err := s.tree().Last(t.Context())
		wantError(t, err, ErrIncomplete)
	})
	s.wantPicture(want)
}
