package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/codex/internal/jsonrpc"
	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxSubscriptions bounds the threads that one connection follows.
const maxSubscriptions = 4096

var errSubscriptions = refusal("this connection follows %d threads: call thread/unsubscribe on some", maxSubscriptions)

// A subscription is one standing stream of a thread's events.
type subscription struct {
	threadID string
	// rootID is set for a sub-agent.
	rootID       string
	environments []*spindlev1.Environment
	stop         context.CancelFunc
	// used is higher for a thread that the client has worked in more recently.
	used atomic.Int64

	// mu is held while events are told, and by a request that causes some until it has been answered.
	mu       sync.Mutex
	narrator *translate.Narrator
	// warned has the ignored parameters that the client has been told of.
	warned string
}

// subscriptions are a connection's, by their threads' ids.
type subscriptions struct {
	lifetime context.Context
	uses     atomic.Int64

	mu   sync.Mutex
	byID map[string]*subscription
}

func (s *subscriptions) get(threadID string) *subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[strings.ToLower(threadID)]
}

func (s *subscriptions) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID) >= maxSubscriptions
}

func (s *subscriptions) add(sub *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[string]*subscription{}
	}
	s.byID[sub.threadID] = sub
}

// remove ends a subscription that the caller holds, so that nothing more of it is told.
func (s *subscriptions) remove(sub *subscription) {
	sub.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[sub.threadID] == sub {
		delete(s.byID, sub.threadID)
	}
}

// recent returns them all, the most recently used first.
func (s *subscriptions) recent() []*subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.byID), func(a, b *subscription) int { return cmp.Compare(b.used.Load(), a.used.Load()) })
}

// hold keeps a thread's events back until the response has been sent. It returns nil if they are not followed.
func (x *exchange) hold(threadID string) *subscription {
	sub := x.threads.get(threadID)
	if sub != nil && sub != x.held {
		x.take(sub)
	}
	return sub
}

func (x *exchange) take(sub *subscription) {
	x.release()
	sub.mu.Lock()
	sub.used.Store(x.threads.uses.Add(1))
	x.held = sub
}

func (x *exchange) release() {
	if x.held != nil {
		x.held.mu.Unlock()
		x.held = nil
	}
}

// attach holds a thread's subscription, which it makes if there is none.
func (x *exchange) attach(ctx context.Context, threadID string) (*subscription, error) {
	if sub := x.hold(threadID); sub != nil {
		return sub, nil
	}
	now, err := x.snapshot(ctx, threadID)
	if err != nil {
		return nil, err
	}
	return x.subscribe(now), nil
}

// A snapshot is where a subscription starts.
type snapshot struct {
	thread  *spindlev1.Thread
	running *spindlev1.Turn
	// recent has the thread's newest items, oldest first. If a turn is running, its open calls are among them.
	recent []*spindlev1.Item
}

// recentItems is more than one step of a turn has.
const recentItems = 200

func (x *exchange) snapshot(ctx context.Context, threadID string) (now snapshot, err error) {
	if x.threads.get(threadID) == nil && x.threads.full() {
		return now, errSubscriptions
	}
	if now.thread, err = x.getThread(ctx, threadID); err != nil {
		return now, err
	}
	request := &spindlev1.ListItemsRequest{ThreadId: threadID, NewestFirst: true, PageSize: 1}
	if now.thread.GetState() == spindlev1.ThreadState_THREAD_STATE_RUNNING {
		request.PageSize = recentItems
		if now.running, err = x.api.Threads.GetTurn(ctx, &spindlev1.GetTurnRequest{ThreadId: threadID, TurnId: now.thread.GetLastTurnId()}); err != nil {
			return now, err
		}
	}
	listed, err := x.api.Threads.ListItems(ctx, request)
	now.recent = listed.GetItems()
	slices.Reverse(now.recent)
	return now, err
}

// subscribe follows a thread from a snapshot, in place of any earlier subscription, and holds its events back.
func (x *exchange) subscribe(now snapshot) *subscription {
	thread := now.thread
	if earlier := x.hold(thread.GetId()); earlier != nil {
		x.threads.remove(earlier)
	}
	ctx, stop := context.WithCancel(x.threads.lifetime)
	sub := &subscription{threadID: thread.GetId(), environments: thread.GetEnvironments(), stop: stop, narrator: translate.NewNarrator(x.catalog, thread)}
	sub.rootID = thread.GetSubAgent().GetRootThreadId()
	x.take(sub)
	x.threads.add(sub)
	x.outdateSkills()
	if now.running != nil {
		sub.narrator.Join(&x.after, now.running, now.recent)
	}
	s, after := x.session, thread.GetLastSeq()
	s.workers.Go(func() { s.follow(ctx, sub, after) })
	if len(now.recent) > 0 && sub.rootID == "" {
		s.workers.Go(func() { s.followRunning(ctx, sub.threadID) })
	}
	return sub
}

func (s *session) follow(ctx context.Context, sub *subscription, after int64) {
	for events, err := range s.api.FollowBatches(ctx, sub.threadID, after) {
		sub.mu.Lock()
		if ctx.Err() == nil {
			s.tell(sub, events, err)
		}
		sub.mu.Unlock()
	}
}

func (s *session) tell(sub *subscription, events []*spindlev1.Event, err error) {
	var batch jsonrpc.Batch
	switch {
	case err == nil:
		sub.narrator.Tell(&batch, events)
		defer s.followTasked(events) // Once the client knows of them.
	case status.Code(err) == codes.NotFound:
		s.threads.remove(sub)
		batch.Notify("thread/deleted", wire.ThreadRef{ThreadID: sub.threadID})
	default:
		// The protocol cannot say that events are missing, but a client that is cut off comes back and resumes.
		s.logger.Warn("closing a Codex client's connection, as its thread cannot be followed", "thread", sub.threadID, "error", err)
		s.conn.Close()
	}
	s.conn.Send(&batch)
}

func (x *exchange) unsubscribe(_ context.Context, params *wire.ThreadRef) (any, error) {
	result := struct {
		Status string `json:"status"`
	}{"notSubscribed"}
	if sub := x.hold(params.ThreadID); sub != nil {
		x.threads.remove(sub)
		result.Status = "unsubscribed"
		x.dropAgents(sub.threadID)
	}
	return result, nil
}

func (x *exchange) listLoaded(context.Context, *wire.Empty) (any, error) {
	var page wire.Page[string]
	for _, sub := range x.threads.recent() {
		page.Data = append(page.Data, sub.threadID)
	}
	return page, nil
}
