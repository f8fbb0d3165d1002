//go:build conda

package checkpoint

import (
	"log/slog"
	"testing"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/s3test"
)

func TestAWorkspaceMovesThroughS3(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", s3test.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3test.SecretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	server, w := s3test.New(t), newWorld(t)
	newSpace := func() *space {
		s := w.newSpace()
		s.store.Close()
		var err error
		s.store, err = Open(Config{URL: server.URL("spindle"), Dir: s.stateDir, Outbound: outbound.Direct(), Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		return s
	}
	s := newSpace()
	s.fill(2000)
	s.write("large", noise(1, 40<<20))
	first, want := s.save().Ref, s.picture()

	server.Kill()
	s.write("new", []byte("written in an outage"))
	second := s.capture()
	fork := newSpace()
	wantError(t, fork.tryRestore(first), ErrUnavailable)
	s.wantPending(1)
	server.Start()
	s.await(second)
	fork.wantWhole([]Ref{second, {s.name, "unknown"}, first}, first, second)
	fork.restore(second).wantPicture(s.picture())

	must(t, fork.store.Prune(t.Context(), family, []string{s.name}, []Ref{first}))
	fork.wantWhole([]Ref{first, second}, first)
	newSpace().restore(first).wantPicture(want)
	must(t, fork.store.Prune(t.Context(), family, []string{s.name}, nil))
	if left, err := fork.store.remote.list(t.Context(), family.key("")); len(left) > 0 || err != nil {
		t.Errorf("%v is left: %v", left, err)
	}
}
