package checkpoint

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/services/executor/internal/checkpoint/bucket"
)

func (s *space) wantWhole(asked []Ref, want ...Ref) {
	s.t.Helper()
	if got, err := s.store.Find(s.t.Context(), family, asked); err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("Find gives %v, %v; want %v", got, err, want)
	}
}

func (s *space) wantPending(want int) <-chan struct{} {
	s.t.Helper()
	got, changed := s.store.uploads.pending()
	if got != want {
		s.t.Fatalf("%d uploads are pending, want %d", got, want)
	}
	return changed
}

// flush waits until no upload is pending.
func (s *space) flush() {
	for count, changed := s.store.uploads.pending(); count > 0; count, changed = s.store.uploads.pending() {
		<-changed
	}
}

func TestUploadsOutlastAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.objects.failWhen(always)
	var refs []Ref
	for i := range 3 {
		s.write(fmt.Sprint(i), []byte{byte(i)})
		refs = append(refs, s.capture())
	}
	<-s.objects.refusals
	_, err := s.store.Find(t.Context(), family, refs)
	wantError(t, err, ErrUnavailable)
	s.restore(refs[2]) // The tree's last checkpoint needs no store.
	s.restart()
	changed := s.wantPending(3)

	// With the second stuck, the third must wait.
	s.objects.failWhen(func(verb, key string) bool { return verb == "put" && key == family.manifestKey(refs[1]) })
	<-changed
	s.wantPending(2)
	s.wantWhole(refs, refs[0])
	s.restart()
	s.objects.failWhen(nil)
	s.flush()
	s.wantWhole([]Ref{refs[2], {s.name, "unknown"}, refs[0], refs[1]}, refs...)
	s.newSpace().restore(refs[2]).wantPicture(s.picture())
}

func TestTakingACheckpointAgainDoesNothing(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.write("file", []byte("first"))
	want := s.picture()
	s.objects.failWhen(always)
	ref := s.capture()
	s.write("file", []byte("second"))
	for _, between := range []func(){func() {}, s.restart, func() { s.objects.failWhen(nil); s.await(ref) }, s.restart} {
		between()
		must(t, s.tree().Capture(t.Context(), ref.ID, nil))
		if s.clean() {
			t.Fatal("it captured the files again")
		}
	}
	elsewhere := s.spaceAt(s.name, s.dir+"/elsewhere")
	must(t, elsewhere.tree().Capture(t.Context(), ref.ID, nil))
	elsewhere.await(ref)
	s.newSpace().restore(ref).wantPicture(want)
}

func TestForgettingGivesUpUploads(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.objects.failWhen(func(verb, _ string) bool { return verb == "put" })
	s.write("file", []byte("content"))
	lost, awaited := s.capture(), make(chan error)
	go func() {
		_, err := s.store.Await(t.Context(), family, lost)
		awaited <- err
	}()
	<-s.objects.refusals
	for range 2 {
		must(t, s.store.Forget(t.Context(), family.Tenant, s.name))
	}
	wantError(t, <-awaited, ErrNotFound)
	s.wantPending(0)
	s.objects.failWhen(nil)
	s.restart()
	s.newSpace().restore(s.save().Ref).wantPicture(s.picture())
	s.wantWhole([]Ref{lost})
}

func TestAHalfRestoredTreeIsNotUsed(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.fill(100)
	ref, other := s.save().Ref, s.newSpace()
	gets := 0
	s.objects.failWhen(func(_, _ string) bool { gets++; return gets > 2 }) // It reads the manifest and the listing.
	wantError(t, other.tryRestore(ref), ErrUnavailable)
	other.restart()
	_, last := other.tree().Last(t.Context())
	_, _, clean := other.tree().Clean(t.Context())
	for _, err := range []error{last, clean, other.tree().Capture(t.Context(), "c", nil)} {
		wantError(t, err, ErrIncomplete)
	}
	s.objects.failWhen(nil)
	other.restore(ref).wantPicture(s.picture())
}

func TestACancelledCaptureLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.fill(10)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10 { // It may stop before the lock or after it.
		wantError(t, s.tree().Capture(ctx, "c", nil), context.Canceled)
	}
	s.wantPending(0)
	s.newSpace().restore(s.save().Ref).wantPicture(s.picture())
}

func TestAnIndexMayEndAnywhere(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	for i := range 3 {
		s.write(fmt.Sprint("folder/", i), []byte{byte(i)})
		s.save()
	}
	whole, err := os.ReadFile(s.statePath(indexFile))
	must(t, err)
	for size := 0; size < len(whole); size += 37 {
		must(t, os.WriteFile(s.statePath(indexFile), append(whole[:size:size], make([]byte, size%20)...), 0o600))
		s.restart()
		ref := s.save().Ref
		s.restart()
		if last, err := s.tree().Last(t.Context()); last.Ref != ref {
			t.Fatalf("the last checkpoint is %v, %v; want %v", last.Ref, err, ref)
		}
		s.newSpace().restore(ref).wantPicture(s.picture())
	}
}

const victimVariable = "SPINDLE_TEST_VICTIM"

func TestAKilledExecutorLosesNoCheckpoint(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv(victimVariable); dir != "" {
		captureUntilKilled(t, dir)
	}
	w := newWorld(t)
	var refs []Ref
	for round := range 12 {
		refs = append(refs, runAndKill(t, w.dir, 1+round%4)...)
	}
	s, other := w.spaceAt("victim", w.dir+"/victim"), w.newSpace()
	s.flush()
	s.wantWhole(refs, refs...)
	for _, ref := range refs {
		if got := other.restore(ref).sh("cat id"); got != ref.ID {
			t.Errorf("checkpoint %s has the files of %s", ref.ID, got)
		}
	}
	other.restore(s.save().Ref).wantPicture(s.picture())
}

// runAndKill returns the checkpoints that another process has said it captured.
func runAndKill(t *testing.T, dir string, after int) (refs []Ref) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victimVariable+"="+dir)
	output, err := cmd.StdoutPipe()
	must(t, err, cmd.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		id, ok := strings.CutPrefix(lines.Text(), "captured ")
		if !ok {
			t.Errorf("the victim says: %s", lines.Text())
		} else if refs = append(refs, Ref{"victim", id}); len(refs) == after {
			_ = exec.CommandContext(t.Context(), "true").Run() // Meanwhile it gets to somewhere or other.
			must(t, cmd.Process.Kill())
		}
	}
	if err := cmd.Wait(); len(refs) < after {
		t.Fatalf("the victim ended by itself: %v", err)
	}
	return refs
}

func captureUntilKilled(t *testing.T, dir string) {
	objects, err := bucket.Open(dir+"/objects", nil, nil)
	must(t, err)
	s := (&world{t: t, dir: dir, objects: &watched{Bucket: objects}}).spaceAt("victim", dir+"/victim")
	for i := range 1000 {
		id := fmt.Sprint(os.Getpid(), "-", i)
		s.write("id", []byte(id))
		s.write(fmt.Sprint("folder/", i%5), []byte(id+" again"))
		must(t, s.tree().Capture(t.Context(), id, nil))
		fmt.Println("captured", id)
	}
	<-t.Context().Done()
}
