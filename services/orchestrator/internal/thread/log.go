package thread

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
)

const recentReceipts = 64

// A Log is a thread's state together with the events that have been decided on
// and not yet committed. The state includes them, so nobody may act on it before
// they are, and a log whose commit fails must be thrown away.
type Log struct {
	State

	// TurnBegan is when this log started the running turn, with a monotonic
	// reading. It is zero for a turn that was found running.
	TurnBegan time.Time

	key   Key
	now   func() time.Time
	batch Batch
	// receipts holds the newest idempotency keys that this log has committed.
	receipts []string
}

// A Batch is what one commit adds to a thread: all of it, or nothing.
type Batch struct {
	// After is the sequence number that the first stored event follows.
	After int64
	// Events is in the order in which followers get it, transient events included.
	Events  []*spindlev1.Event
	Facts   []*spindlev1.TurnFact
	Blobs   []Blob
	Receipt *Receipt
	// Announced holds what webhooks are to be told of the events.
	Announced []*spindlev1.WebhookEvent
	// Audit is the entry of the request that caused the batch, if one did.
	Audit *audit.Record
	// Begun holds checkpoints that executors have been asked for, and Logged those that Events call safe.
	Begun, Logged []Checkpoint
	// Revert is set if the events revert the thread. The log that made the batch is then stale.
	Revert *Revert
	// Compacted is whether the events hold a compaction.
	Compacted bool
	// Sent holds letters to other threads, and Received the ids of those that Events have taken in.
	Sent     []Letter
	Received []uuid.UUID
	// Archived is set if the events archive the thread or restore it, which its sub-agents follow.
	Archived *bool
	// Watched holds the ids of new waits for a process.
	Watched []string
	Posting Posting
	Head    Head
}

// A Head is where a thread stands after a batch.
type Head struct {
	Seq int64
	// Epoch is set only in a head that is read from the store.
	Epoch int64
	State spindlev1.ThreadState
	// Busy is whether a turn is running, which it may be in a thread that was just archived.
	Busy bool
	// Parked is whether that turn needs no owner.
	Parked bool
	// Queued is whether it waits for a place among its tenant's running turns.
	Queued bool
	// QuestionDue is when the first of its questions or waits expires, or zero.
	QuestionDue time.Time
	LastTurnID  string
	Updated     time.Time
	// Summary is set if more of the thread than the fields above may have changed.
	Summary *spindlev1.Thread
}

// A Receipt remembers the answer to a request that carried an idempotency key.
type Receipt struct {
	Key      string
	Digest   []byte // Of the request.
	Response proto.Message
}

// Answered returns the receipt with its response, or nil for no receipt.
func (r *Receipt) Answered(response proto.Message) *Receipt {
	if r == nil {
		return nil
	}
	return &Receipt{Key: r.Key, Digest: r.Digest, Response: response}
}

// NewLog returns an empty log. Apply its stored events to it, or Create it.
func NewLog(key Key, now func() time.Time) *Log {
	return &Log{key: key, now: now}
}

// LogOfSummary returns the log of a thread with no turn, without its history. It takes only what concerns no turn.
func LogOfSummary(key Key, summary *spindlev1.Thread, now func() time.Time) *Log {
	log := NewLog(key, now)
	log.warned = map[string]bool{}
	log.summary, log.archived = summary, summary.GetState() == spindlev1.ThreadState_THREAD_STATE_ARCHIVED
	return log
}

// Add numbers an event, folds it in and holds it for the next commit. Unless it
// names a turn or concerns the whole thread, it belongs to the running turn.
func (l *Log) Add(event *spindlev1.Event) {
	if event.GetTime() == nil {
		event.Time = timestamppb.New(l.now())
	}
	if event.GetTurnId() == "" && event.GetThreadUpdated() == nil && event.GetWorkspaceCheckpointed() == nil {
		event.TurnId = l.Turn.ID()
	}
	if len(l.batch.Events) == 0 {
		l.batch.After = l.LastSeq()
	}
	l.batch.Events = append(l.batch.Events, event)
	if event.GetDelta() != nil {
		return
	}
	event.Seq = l.LastSeq() + 1
	preview, waiting, unread := l.summary.GetPreview(), l.summary.GetWaitingForExecutor(), len(l.Mailbox)
	l.posting(l.Turn, func() { l.Apply(event) })
	if changesSummary(event) || l.summary.GetPreview() != preview || l.summary.GetWaitingForExecutor() != waiting || len(l.Mailbox) != unread {
		l.batch.Head.Summary = l.Summary()
	}
	l.batch.Compacted = l.batch.Compacted || event.GetItemCompleted().GetCompaction() != nil
}

func changesSummary(event *spindlev1.Event) bool {
	switch event.GetKind().(type) {
	case *spindlev1.Event_ThreadCreated, *spindlev1.Event_ThreadUpdated, *spindlev1.Event_ThreadReverted,
		*spindlev1.Event_QuestionAsked, *spindlev1.Event_QuestionAnswered, *spindlev1.Event_ShareWait,
		*spindlev1.Event_WaitBegan, *spindlev1.Event_WaitEnded, *spindlev1.Event_GoalUpdated:
		return true
	default:
		return false
	}
}

// AddItem completes an item of the running turn, giving it an id and times if it has none.
func (l *Log) AddItem(item *spindlev1.Item) {
	if item.GetId() == "" {
		item.Id = NewID().String()
	}
	if item.GetEndTime() == nil {
		item.EndTime = timestamppb.New(l.now())
	}
	if item.GetStartTime() == nil {
		item.StartTime = item.GetEndTime()
	}
	item.TurnId = l.Turn.ID()
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: item}})
}

// AddContext tells the model something in Spindle's own voice.
func (l *Log) AddContext(message *spindlev1.ContextMessage) {
	l.AddItem(&spindlev1.Item{Kind: &spindlev1.Item_ContextMessage{ContextMessage: message}})
}

// WarnOnce shows followers each of the messages that this thread has not shown before.
func (l *Log) WarnOnce(messages ...string) {
	for _, message := range messages {
		if !l.warned[message] {
			l.Warn(message)
		}
	}
}

// Warn shows followers a message.
func (l *Log) Warn(message string) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_Warning{Warning: &spindlev1.Warning{Message: message}}})
}

// Remember makes a receipt, which may be nil, part of the next commit.
func (l *Log) Remember(receipt *Receipt) {
	if l.batch.Receipt = receipt; receipt != nil {
		l.receipts = append(l.receipts[max(0, len(l.receipts)-recentReceipts):], receipt.Key)
	}
}

// Witness makes a request's entry in the audit log part of the next commit.
func (l *Log) Witness(entry *audit.Record) { l.batch.Audit = entry }

// Remembers reports whether a receipt's key was among the last that it was given.
// That catches the repeat of a request whose caller gave up in mid-commit.
func (l *Log) Remembers(receipt *Receipt) bool {
	return receipt != nil && slices.Contains(l.receipts, receipt.Key)
}

// Take hands over what has been added since the last call, and reports whether there is any.
func (l *Log) Take() (Batch, bool) {
	batch := l.batch
	l.batch = Batch{}
	if len(batch.Events) == 0 {
		batch.After = l.LastSeq()
	}
	batch.Head = Head{
		Seq:         l.LastSeq(),
		State:       l.summary.GetState(),
		Busy:        l.Turn != nil,
		Parked:      l.Turn != nil && l.Turn.Parked,
		Queued:      l.summary.GetWaitingForShare().GetQueued(),
		QuestionDue: l.nextExpiry(),
		LastTurnID:  l.summary.GetLastTurnId(),
		Updated:     l.summary.GetUpdateTime().AsTime(),
		Summary:     batch.Head.Summary,
	}
	return batch, len(batch.Events) > 0 || batch.Receipt != nil || batch.Audit != nil || len(batch.Blobs)+len(batch.Begun) > 0 || len(batch.Sent)+len(batch.Received) > 0
}
