package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// An attention is how much of some work its user still wants.
type attention struct {
	// interrupted ends at the first signal: stop, but show what came of it.
	interrupted context.Context
	// present ends at the second: clean up and go. A third ends the process.
	present context.Context
}

// attended does work for a user who may press Ctrl-C, close the terminal, or stop reading the output.
func attended(ctx context.Context, work func(attention) error) error {
	present, leave := context.WithCancel(ctx)
	defer leave()
	interrupted, interrupt := context.WithCancel(present)
	defer interrupt()

	// With a handler, a closed pipe is an error of the write, and the clean-up still runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // It is under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(signals)
		for _, escalate := range []func(){interrupt, leave} {
			select {
			case <-signals:
				escalate()
			case <-present.Done():
			}
		}
	}()

	err := work(attention{interrupted: interrupted, present: present})
	if _, hasCode := errors.AsType[exitError](err); err != nil && !hasCode && interrupted.Err() != nil {
		return exitInterrupted.errorf("interrupted")
	}
	return err
}
