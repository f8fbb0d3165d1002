package action

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
)

// echoWindow is how soon a signal's repeat is taken for the same one. Wrappers
// such as timeout signal both a process and its group.
const echoWindow = 100 * time.Millisecond

// An Attention is how much of some work its user still wants.
type Attention struct {
	// Interrupted ends at the first signal: stop, but show what came of it.
	Interrupted context.Context
	// Present ends at the second: clean up and go.
	Present context.Context
}

// Attended does work for a user who may press Ctrl-C, close the terminal, or stop reading the output.
func Attended(ctx context.Context, work func(Attention) error) error {
	present, leave := context.WithCancel(ctx)
	defer leave()
	interrupted, interrupt := context.WithCancel(present)
	defer interrupt()
	escalate(present, interrupt, leave)
	err := work(Attention{Interrupted: interrupted, Present: present})
	if _, hasCode := exit.CodeOf(err); err != nil && !hasCode && interrupted.Err() != nil {
		return exit.Interrupted.Errorf("interrupted")
	}
	return err
}

// Daemon makes the body of a command that runs until a signal asks it to stop.
// That is no failure, even in mid-start.
func Daemon(body func(ctx context.Context) error) func(*cobra.Command, []string) error {
	return Of(func(ctx context.Context, _ []string) error {
		ctx, done := context.WithCancel(ctx)
		defer done()
		serving, stop := context.WithCancel(ctx)
		defer stop()
		escalate(ctx, stop)
		err := body(serving)
		if serving.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
}

// escalate answers each signal to stop with the next response, until ctx ends.
// A signal beyond the last response ends the process at once.
func escalate(ctx context.Context, responses ...func()) {
	// With a handler, a closed pipe is an error of the write, and the clean-up still runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, len(responses)+1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // It is under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(signals)
		heard := map[os.Signal]time.Time{}
		for len(responses) > 0 {
			select {
			case next := <-signals:
				if time.Since(heard[next]) > echoWindow {
					responses[0]()
					responses, heard[next] = responses[1:], time.Now()
				}
			case <-ctx.Done():
				return
			}
		}
		time.Sleep(echoWindow)
	}()
}
