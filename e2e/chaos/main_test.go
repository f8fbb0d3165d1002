// Package chaos_test runs the built binary as a cluster, under load and through faults.
// docs/reliability.md has the method.
package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/rig"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults to draw; with 0, one of each of the main kinds")
	faultKinds = flag.String("kinds", "", "draw only the kinds of fault whose names match this `pattern`")
	seed       = flag.Uint64("seed", 1, "decides the faults and the load; 0 draws one")
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// eventually tries until it gets no error. It is for states of other processes, which send no signal.
func eventually(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if !pause(ctx, 20*time.Millisecond) {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
