package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spindle/spindle/services/executor/internal/checkpoint"
)

const firstGeneration = 1

// A place is all that the executor knows of one managed workspace.
type place struct {
	keeper *Keeper
	key
	dir string
	// lastAsked is under the keeper's mu.
	lastAsked time.Time
	// changing is held by whoever makes or removes the copy, or writes the record.
	changing chan struct{}

	mu     sync.Mutex
	record record
	// current is nil unless the record's generation is here.
	current *replica
	// disowned are the latest checkpoints that must never be taken, since a caller was told so.
	disowned []string
}

// A record is synced before anything is done or said on its account.
type record struct {
	// Generation is the highest that has been asked for. All below it have left.
	Generation int64
	// Whole means that its files are here.
	Whole  bool
	Family string
	// Sealed is the latest generation that was handed over or evicted, and Final has its files.
	Sealed int64
	Final  checkpoint.Ref
	// Made is set if the workspace was created here.
	Made *Made

	// deleted is kept only in memory, for the sake of late requests.
	deleted bool
}

func (r record) hasLeft(generation int64) bool {
	return generation < r.Generation || generation <= r.Sealed
}

func (p *place) files() string        { return filepath.Join(p.dir, "files") }
func (p *place) recordPath() string   { return filepath.Join(p.dir, "record.json") }
func (p *place) progressPath() string { return filepath.Join(p.dir, "progress.json") }

func (p *place) state() (record, *replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.record, p.current
}

func (p *place) set(next record, current *replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.record, p.current = next, current
}

func (p *place) write(next record) error {
	if err := p.keeper.Data.WriteRecord(p.recordPath(), next, true); err != nil {
		return fmt.Errorf("record the workspace's generation: %w", err)
	}
	return nil
}

// load removes what a crash left half made or half removed.
func (p *place) load() error {
	data, err := os.ReadFile(p.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(p.forget(), p.keeper.Data.Discard(p.dir))
	}
	var saved record
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: empty the data folder, and its workspaces come back from their checkpoints (%w)", p.recordPath(), err)
	}
	if !saved.Whole {
		p.set(saved, nil)
		return p.removeFiles()
	}
	r := newReplica(p, saved, readProgress(p.progressPath()))
	p.set(saved, r)
	r.resume()
	return nil
}

func (p *place) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case p.changing <- struct{}{}:
		return func() { <-p.changing }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// change runs with the place locked. Once begun it goes on, even if its caller gives up.
func (p *place) change(ctx context.Context, do func() error) error {
	unlock, err := p.lock(ctx)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	p.keeper.work(func() {
		defer unlock()
		result <- do()
	})
	select {
	case err := <-result:
		return classify(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// vacate writes a record that has no files, and then ends the copy that was here. It leaves its files.
func (p *place) vacate(next record) error {
	next.Whole = false
	if err := p.write(next); err != nil {
		return err
	}
	p.retire(next)
	return nil
}

func (p *place) retire(next record) {
	_, old := p.state()
	p.set(next, nil)
	if old != nil {
		old.close()
		p.keeper.threads.Left(p.tenant, p.id, old.generation)
	}
}

func (p *place) removeFiles() error {
	return errors.Join(p.keeper.Data.Discard(p.files()), os.RemoveAll(p.progressPath()))
}

// forget gives up the workspace's uploads.
func (p *place) forget() error { return p.keeper.Store.Forget(p.keeper.life, p.tenant, p.id) }

// settle makes the files that are in place the copy of a generation.
func (p *place) settle(next record, state progress) error {
	next.Whole = true
	r := newReplica(p, next, state)
	r.save()
	if err := p.write(next); err != nil {
		return err
	}
	p.set(next, r)
	return nil
}
