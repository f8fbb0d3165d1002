package audit

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
)

const (
	flushEvery   = time.Second
	flushTimeout = 30 * time.Second
	// lastFlushTimeout bounds how long a shutdown waits for the table.
	lastFlushTimeout = 2 * time.Second
	// countingPeriod is how long reads that are alike share an entry.
	countingPeriod = time.Minute
	// maxWaiting bounds a tenant's entries in memory. Further ones are counted without their subjects and addresses.
	maxWaiting = 5000
	// maxCounted bounds the entries that are kept at hand for the sake of their counts.
	maxCounted = 50_000
	trimEvery  = 10 * time.Minute
)

// Limits bound the log's growth.
type Limits struct {
	// Retention is how long an entry is kept. The default is 400 days.
	Retention time.Duration
	// MaxEntries is how many a shelf keeps. The default is a million.
	MaxEntries int
}

// Config is what a Log works with.
type Config struct {
	Limits
	Table  Table
	Logger *slog.Logger
}

// A Log is one node's way into the audit log. It is safe for concurrent use.
type Log struct {
	Config
	// flushing keeps an older count from overwriting a newer one.
	flushing sync.Mutex

	mu sync.Mutex
	// waiting has what the table lacks, by tenant.
	waiting map[uuid.UUID]map[*Record]bool
	// counted has the reads and refusals of this period, by all that they have in common.
	counted     map[likeness]*Record
	periodStart time.Time
	// grown has the shelves that have had entries since they were last trimmed.
	grown map[Shelf]bool
}

type likeness struct {
	shelf Shelf
	entry string
}

// New returns a log, which Run writes.
func New(config Config) *Log {
	config.Retention = cmp.Or(config.Retention, 400*24*time.Hour)
	config.MaxEntries = cmp.Or(config.MaxEntries, 1_000_000)
	return &Log{Config: config, waiting: map[uuid.UUID]map[*Record]bool{}, counted: map[likeness]*Record{}, grown: map[Shelf]bool{}}
}

// add queues an entry of its own, if there is room.
func (l *Log) add(record Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isFull(record.Shelf.Tenant) {
		record.Entry.Id = NewID().String() // It will stand for others too, and so must not replace this call's.
		l.countLocked(record)
		return
	}
	l.queue(&record)
}

// count queues an entry that others like it may share.
func (l *Log) count(record Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.countLocked(record)
}

func (l *Log) countLocked(record Record) {
	if l.isFull(record.Shelf.Tenant) {
		record.Entry.Subject, record.Entry.Address = nil, ""
	} else if time.Since(l.periodStart) > countingPeriod || len(l.counted) >= maxCounted {
		l.counted, l.periodStart = map[likeness]*Record{}, time.Now()
	}
	like := likenessOf(record)
	if first := l.counted[like]; first != nil {
		first.Entry.Count++
	} else {
		record.Final, l.counted[like] = false, &record
	}
	l.queue(l.counted[like])
}

func likenessOf(record Record) likeness {
	e := record.Entry
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&spindlev1.AuditEntry{ // Its text is valid.
		Kind: e.GetKind(), Method: e.GetMethod(), Actor: e.GetActor(), Role: e.GetRole(), Address: e.GetAddress(), Subject: e.GetSubject(), Outcome: e.GetOutcome(),
	})
	return likeness{record.Shelf, string(encoded)}
}

func (l *Log) isFull(tenant uuid.UUID) bool { return len(l.waiting[tenant]) >= maxWaiting }

func (l *Log) queue(record *Record) {
	if l.waiting[record.Shelf.Tenant] == nil {
		l.waiting[record.Shelf.Tenant] = map[*Record]bool{}
	}
	l.waiting[record.Shelf.Tenant][record], l.grown[record.Shelf] = true, true
}

func (l *Log) noteGrowth(shelf Shelf) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.grown[shelf] = true
}

// Flush writes all that waits. After an error, it still does.
func (l *Log) Flush(ctx context.Context) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	taken, copies := l.take()
	if len(taken) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	err := l.Table.PutAudit(ctx, copies...)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, record := range taken {
			l.queue(record)
		}
	}
	return err
}

// take returns the records that wait, and copies of them that no count changes.
func (l *Log) take() (taken []*Record, copies []Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, records := range l.waiting {
		for record := range records {
			taken, copies = append(taken, record), append(copies, Record{record.Shelf, record.Final, proto.CloneOf(record.Entry)})
		}
	}
	clear(l.waiting)
	return taken, copies
}

// Run writes entries, and removes those that are too old or too many, until ctx ends.
func (l *Log) Run(ctx context.Context) {
	var trimming sync.WaitGroup
	defer trimming.Wait()
	trimming.Go(func() {
		chore.Every(ctx, trimEvery, func() {
			if err := l.Trim(ctx); err != nil && ctx.Err() == nil {
				l.Logger.Warn("cannot trim the audit log yet", "error", err)
			}
		})
	})
	chore.Every(ctx, flushEvery, func() { _ = l.Flush(ctx) }) // The lease's keeper reports an outage.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
	defer cancel()
	if err := l.Flush(last); err != nil {
		l.Logger.Warn("the last reads and refusals are missing from the audit log", "error", err)
	}
}

// Trim removes the entries that are too old, and the oldest of the shelves that this node has overfilled.
func (l *Log) Trim(ctx context.Context) error {
	l.mu.Lock()
	grown := slices.Collect(maps.Keys(l.grown))
	clear(l.grown)
	l.mu.Unlock()
	err := l.Table.ExpireAudit(ctx, FirstIDAt(time.Now().Add(-l.Retention)))
	for _, shelf := range grown {
		if err == nil {
			err = l.Table.TrimAudit(ctx, shelf, l.MaxEntries)
		}
		if err != nil {
			l.noteGrowth(shelf)
		}
	}
	return err
}
