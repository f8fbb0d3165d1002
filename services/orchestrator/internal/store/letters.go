package store

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// LettersPerRead is the most that Letters returns.
	LettersPerRead     = 64
	addresseesPerSweep = 1000
	postedBacklog      = 1024
)

// Posted names the threads to which this node's commits have sent letters, and drops notices that are not taken in time.
func (s *Store) Posted() <-chan thread.Key { return s.posted }

// Watched signals that a commit of this node's has begun a wait for a process.
func (s *Store) Watched() <-chan struct{} { return s.watched }

// Post stores a letter, unless its thread has had it already or is gone. It goes on through an outage until ctx ends.
func (s *Store) Post(ctx context.Context, letter thread.Letter) error {
	return s.persist(ctx, "post letter", func(ctx context.Context) error { return insertLetter(ctx, s.queries, letter) })
}

func insertLetter(ctx context.Context, queries *db.Queries, letter thread.Letter) error {
	payload, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, letter.Letter)
	if err != nil {
		return err
	}
	return queries.InsertLetter(ctx, db.InsertLetterParams{
		TenantID: letter.To.Tenant, ThreadID: letter.To.ID, ID: letter.ID, IsTask: letter.GetTask() != nil, Payload: payload,
	})
}

// HasLetter reports whether a letter has been posted before.
func (s *Store) HasLetter(ctx context.Context, letter thread.Letter) (has bool, err error) {
	err = s.persist(ctx, "look for letter", func(ctx context.Context) error {
		has, err = s.queries.HasLetter(ctx, db.HasLetterParams{TenantID: letter.To.Tenant, ThreadID: letter.To.ID, ID: letter.ID})
		return err
	})
	return has, err
}

// Letters returns the oldest of those that wait for a thread.
func (s *Store) Letters(ctx context.Context, key thread.Key) ([]thread.Letter, error) {
	rows, err := s.queries.ListLetters(ctx, db.ListLettersParams{TenantID: key.Tenant, ThreadID: key.ID, MaxRows: LettersPerRead})
	if err != nil {
		return nil, wrap("list letters", err)
	}
	return decodeAll(rows, func(row db.ListLettersRow) (thread.Letter, error) {
		letter := thread.Letter{ID: row.ID, To: key, Letter: &storedv1.Letter{}}
		return letter, wrap("decode letter", proto.Unmarshal(row.Payload, letter.Letter))
	})
}

// Addressees returns some of the threads for which letters wait, of those that no other live node owns.
func (s *Store) Addressees(ctx context.Context) ([]thread.Key, error) {
	rows, err := s.queries.ListAddressees(ctx, db.ListAddresseesParams{Node: s.node, LeaseSeconds: s.lease.Seconds(), MaxRows: addresseesPerSweep})
	return threadKeys(rows), wrap("list the threads that have letters", err)
}

func hasCorrespondence(batch thread.Batch) bool {
	return len(batch.Sent)+len(batch.Received)+len(batch.Watched) > 0 || batch.Archived != nil
}

// correspond writes a batch's dealings with other threads and with processes, and returns the letters that it has posted.
func correspond(ctx context.Context, queries *db.Queries, key thread.Key, batch thread.Batch) (sent []thread.Letter, err error) {
	if len(batch.Received) > 0 {
		marked, err := queries.MarkDelivered(ctx, db.MarkDeliveredParams{TenantID: key.Tenant, ThreadID: key.ID, Ids: batch.Received})
		if err != nil || int(marked) < len(batch.Received) {
			return nil, cmp.Or(err, fault.ErrFenced) // Another writer has been here since the letters were read.
		}
	}
	for _, id := range batch.Watched {
		err := queries.InsertWatch(ctx, db.InsertWatchParams{TenantID: key.Tenant, ThreadID: key.ID, Internal: key.Internal, WaitID: uuid.MustParse(id)})
		if err != nil {
			return nil, err
		}
	}
	if batch.Archived != nil {
		if sent, err = toChildren(ctx, queries, key, &storedv1.Letter{Kind: &storedv1.Letter_Archived{Archived: *batch.Archived}}); err != nil {
			return nil, err
		}
	}
	sent = append(sent, batch.Sent...)
	for _, letter := range sent {
		if err := insertLetter(ctx, queries, letter); err != nil {
			return nil, err
		}
	}
	return sent, nil
}

func toChildren(ctx context.Context, queries *db.Queries, parent thread.Key, content *storedv1.Letter) (letters []thread.Letter, _ error) {
	children, err := queries.ListChildren(ctx, db.ListChildrenParams{TenantID: parent.Tenant, ParentID: parent.ID})
	for _, child := range children {
		letters = append(letters, thread.Letter{ID: uuid.New(), To: parent.Relative(child.String()), Letter: content})
	}
	return letters, err
}

// announce gives notice of what correspond has written, once that is committed.
func (s *Store) announce(sent []thread.Letter, batch thread.Batch) {
	for _, letter := range sent {
		select {
		case s.posted <- letter.To:
		default:
		}
	}
	if len(batch.Watched) > 0 {
		select {
		case s.watched <- struct{}{}:
		default:
		}
	}
}

// A Watch is a thread's wait for a process, which may have ended.
type Watch struct {
	Thread thread.Key
	WaitID uuid.UUID
}

// TakeWatches makes this node the watcher of those that no live node has, and returns all of its own.
func (s *Store) TakeWatches(ctx context.Context) ([]Watch, error) {
	rows, err := s.queries.TakeWatches(ctx, db.TakeWatchesParams{Node: s.node, LeaseSeconds: s.lease.Seconds()})
	watches := make([]Watch, len(rows))
	for i, row := range rows {
		watches[i] = Watch{thread.Key{Tenant: row.TenantID, ID: row.ThreadID, Internal: row.Internal}, row.WaitID}
	}
	return watches, wrap("take watches", err)
}

// EndWatch forgets a watch.
func (s *Store) EndWatch(ctx context.Context, watch Watch) error {
	return wrap("end watch", s.queries.DeleteWatch(ctx, db.DeleteWatchParams{TenantID: watch.Thread.Tenant, ThreadID: watch.Thread.ID, WaitID: watch.WaitID}))
}
