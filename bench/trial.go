package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spindle/spindle/internal/scripted"
)

// A driver is one connection to a system.
type driver interface {
	// startThread returns the id of a new thread that works in a folder.
	startThread(context.Context, *thread) (string, error)
	// runTurn returns when the turn has ended, with an error unless it completed.
	runTurn(ctx context.Context, threadID, prompt string) (outcome, error)
	close()
}

// An outcome is what a client saw of a completed turn.
type outcome struct {
	answer string
	// streamed is the text of all the turn's deltas, and deltas is how many messages carried it.
	streamed string
	deltas   int
}

// A trial is one workload on one system.
type trial struct {
	sizes
	model      *model
	format     scripted.Format
	driver     driver
	workspaces string
	// note is what the workload has to add to its figure.
	note string
}

// A thread has a workspace of its own. It starts with its first turn.
type thread struct {
	*workspace
	id string
	// config overrides keys of config.toml, and model the usual one. Only the app-server protocol takes them.
	config object
	model  string
}

// A turn is ready to play, so that none of its preparation is timed.
type turn struct {
	script *script
	answer string
	// streamed, if set, is what the deltas must add up to.
	streamed string

	// These are set by play.
	took     time.Duration
	deltas   int
	requests []int
}

func (t *trial) newThread(ctx context.Context) (*thread, error) {
	w, err := newWorkspace(ctx, t.workspaces)
	return &thread{workspace: w}, err
}

// newTurn prepares some steps, and then an answer that no other turn has.
func (t *trial) newTurn(steps ...scripted.Reply) *turn {
	answer := "Done: " + rand.Text()
	return &turn{script: t.model.prepare(t.format, append(steps, scripted.Reply{scripted.Text(answer)})...), answer: answer}
}

func (t *trial) commandTurn(th *thread, commands int) *turn {
	var steps []scripted.Reply
	for range commands {
		steps = append(steps, scripted.Reply{scripted.Command(th.nextCommand())})
	}
	return t.newTurn(steps...)
}

// play runs and times a turn, and checks what the client and the model saw of it.
func (t *trial) play(ctx context.Context, th *thread, tn *turn) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	if th.id == "" {
		if th.id, err = t.driver.startThread(ctx, th); err != nil {
			return err
		}
	}
	got, err := t.driver.runTurn(ctx, th.id, tn.script.prompt)
	tn.took, tn.deltas, tn.requests = time.Since(began), got.deltas, t.model.finish(tn.script)
	switch {
	case err != nil:
		return err
	case len(tn.requests) != len(tn.script.replies):
		return fmt.Errorf("the model got %d requests in a turn of %d", len(tn.requests), len(tn.script.replies))
	case got.answer != tn.answer:
		return fmt.Errorf("the answer is %.60q (%d bytes), not %.60q (%d)", got.answer, len(got.answer), tn.answer, len(tn.answer))
	case tn.streamed != "" && got.streamed != tn.streamed:
		return fmt.Errorf("the deltas (%d bytes) do not add up to the text (%d)", len(got.streamed), len(tn.streamed))
	}
	return nil
}

// complete is play, and then a check of the workspace.
func (t *trial) complete(ctx context.Context, th *thread, tn *turn) (time.Duration, error) {
	if err := t.play(ctx, th, tn); err != nil {
		return 0, err
	}
	return tn.took, th.check()
}

// proveSandbox fails if a command's write beside its workspace reaches the host.
func (t *trial) proveSandbox(ctx context.Context) error {
	th, err := t.newThread(ctx)
	if err != nil {
		return err
	}
	if _, err := t.complete(ctx, th, t.newTurn(scripted.Reply{scripted.Command("touch ../outside; " + th.nextCommand())})); err != nil {
		return err
	}
	_, err = os.Stat(filepath.Join(t.workspaces, "outside"))
	switch {
	case err == nil:
		return errors.New("a command wrote outside its workspace (Codex allows that within /tmp: see --dir)")
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

// median returns the middle one of some samples, in seconds. A fifth as many again go first, to warm up.
func median(samples int, sample func() (time.Duration, error)) (float64, error) {
	warmUps := (samples + 4) / 5
	times := make([]time.Duration, warmUps+samples)
	for i := range times {
		var err error
		if times[i], err = sample(); err != nil {
			return 0, err
		}
	}
	times = times[warmUps:]
	slices.Sort(times)
	return times[samples/2].Seconds(), nil
}
