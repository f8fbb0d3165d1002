package thread

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

// A thread is in memory while it is in use, and until nothing more is owed for it.
type thread struct {
	registry *Registry
	key      key
	dir      string

	// lifecycle is held while sandboxes start or stop. It comes before mu.
	lifecycle sync.Mutex

	mu     sync.Mutex
	record record
	// loaded means that the record has been read, and unloaded that the thread has left the registry.
	loaded, unloaded bool
	// deleted means that the thread's files are gone, and its record must not bring them back.
	deleted bool
	// users counts the requests and calls under way, and lastUse is when one last ended.
	users   int
	lastUse time.Time
	timer   *time.Timer
	hold    hold

	calls    map[string]*Call
	answered []*Call
	boxes    map[string]*box
	marks    map[string]*mark
	sessions sessions
	cells    cells
}

// A record is the part of a thread that must outlive its time in memory.
type record struct {
	Epoch int64
	// Spent are the latest calls that must not run, though their results are gone.
	Spent []spentCall
}

func newThread(r *Registry, k key, dir string) *thread {
	return &thread{
		registry: r, key: k, dir: dir, hold: hold{slots: r.config.Slots, kept: map[*executorv1.Workspace]func(){}},
		calls: map[string]*Call{}, boxes: map[string]*box{}, marks: map[string]*mark{},
	}
}

func (t *thread) recordPath() string { return filepath.Join(t.dir, "record.json") }

// enter reports false if the thread has just left the registry.
func (t *thread) enter() (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unloaded {
		return false, nil
	}
	if !t.loaded {
		data, err := os.ReadFile(t.recordPath())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.forget()
			return false, fmt.Errorf("read the thread's epoch: %w", err)
		}
		// Only a power cut leaves a record cut short, and the new incarnation then fences all earlier calls.
		_ = json.Unmarshal(data, &t.record)
		t.loaded = true
	}
	t.users++
	return true, nil
}

func (t *thread) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastUse = time.Now()
	if t.users--; t.users == 0 {
		t.reviewIn(t.registry.config.ReleaseDelay)
	}
}

// fence needs mu.
func (t *thread) fence(epoch int64) error {
	if epoch < t.record.Epoch {
		return fault.Fenced.Errorf("the thread has a newer owner: its epoch is %d, not %d", t.record.Epoch, epoch)
	}
	if epoch == t.record.Epoch {
		return nil
	}
	t.record.Epoch = epoch
	// On a full disk, commands must still run, if only to free some space. Unloading saves again.
	if err := t.save(); err != nil {
		t.registry.config.Logger.Warn("a thread's epoch is only in memory", "thread", t.key.thread, "error", err)
	}
	return nil
}

// save needs mu.
func (t *thread) save() error {
	if t.deleted || t.record.Epoch == 0 && len(t.record.Spent) == 0 {
		return nil
	}
	return t.registry.config.Data.WriteRecord(t.recordPath(), t.record, false)
}
