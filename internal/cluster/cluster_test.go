package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAbandonedFoldersAreRemoved(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	live, err := TemporaryFolder()
	must(t, err)
	defer live.Close()
	abandoned, foreign := filepath.Join(parent, temporaryPrefix+"killed"), filepath.Join(parent, "foreign")
	must(t, os.MkdirAll(filepath.Join(abandoned, "cache", "module"), 0o700))
	must(t, os.Chmod(filepath.Join(abandoned, "cache"), 0o500))
	must(t, os.Mkdir(foreign, 0o700))
	for _, dir := range []string{live.Path, abandoned, foreign} {
		must(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-2*abandonedAfter)))
	}

	next, err := TemporaryFolder()
	must(t, err)
	must(t, next.Close())
	if left, _ := filepath.Glob(parent + "/*"); !slices.Equal(left, []string{foreign, live.Path}) {
		t.Errorf("left %q", left)
	}
}

func TestBrokerTakesOnlyItsToken(t *testing.T) {
	bus, err := startBroker(t.TempDir())
	must(t, err)
	defer bus.server.Shutdown()
	conn, err := nats.Connect(bus.url())
	must(t, err)
	conn.Close()
	if _, err := nats.Connect(bus.server.ClientURL()); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("without the token: %v", err)
	}
}

func TestStackUnwindsFromTheTopAndNamesADeath(t *testing.T) {
	ctx, parts := newStack(t.Context())
	var stopped []string
	for _, name := range []string{"bottom", "top"} {
		parts.push(name, func(ctx context.Context) error {
			<-ctx.Done()
			stopped = append(stopped, name)
			return nil
		})
	}
	parts.push("frail", func(context.Context) error { return errors.New("it broke") })
	<-ctx.Done()
	if err := parts.unwind(ctx.Err()); err.Error() != "frail stopped: it broke" || !slices.Equal(stopped, []string{"top", "bottom"}) {
		t.Errorf("stopped %q, because %v", stopped, err)
	}
}
