package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 15 * time.Second
	// streamLifetime ends a stream. The browser opens the next at once, and so has its session checked again, or renewed.
	streamLifetime = 30 * time.Minute
)

// A patch is one change to a thread's page: see static/live.js. Making one twice does no harm.
type patch struct {
	Op   string        `json:"op"`
	ID   string        `json:"id,omitempty"`
	HTML template.HTML `json:"html,omitempty"`
	Text string        `json:"text,omitempty"`
}

// A narrator turns a thread's events into patches.
type narrator struct {
	*visit
	sending sync.Mutex
	// calls has those that wait for their results, by id.
	calls   map[string]*spindlev1.Item
	patches []patch
	// stale is whether more than the transcript has changed.
	stale bool
	// turnID is the last that has started or ended since the last flush, if any has.
	turnID string
	err    error
}

// streamThread sends server-sent events. It ends with a "refused" if trying again at once is of no use.
func streamThread(ctx context.Context, v *visit) error {
	after, err := strconv.ParseInt(cmp.Or(v.Header.Get("Last-Event-ID"), v.field("after")), 10, 64)
	if err != nil {
		return status.Error(codes.InvalidArgument, "after must be an event's seq")
	}
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	n := &narrator{visit: v, calls: map[string]*spindlev1.Item{}}
	if n.err = n.sendFrame("retry: 1000"); n.err == nil {
		n.follow(ctx, after)
	}
	return nil
}

func (n *narrator) follow(ctx context.Context, after int64) {
	lifetime := streamLifetime
	if left := time.Until(n.session.RenewAt); left > 0 && n.session.RefreshToken != "" {
		lifetime = min(lifetime, left)
	}
	following, stop := context.WithTimeout(ctx, lifetime)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stop()
	beating.Go(func() { n.beat(following) })
	for events, err := range n.api.FollowBatches(following, n.threadID(), after) {
		n.fail(err)
		for _, event := range events {
			n.tell(ctx, event)
			after = max(after, event.GetSeq())
		}
		if n.flush(ctx, after); n.err != nil {
			break
		}
	}
	if code := status.Code(n.err); following.Err() == nil && code != codes.DeadlineExceeded && code != codes.Canceled {
		problem, _ := problemOf(n.err)
		_ = n.sendEvent("event: refused", problem.String()) // The stream ends either way.
	}
}

func (n *narrator) beat(ctx context.Context) {
	for tick := time.Tick(heartbeat); ; {
		select {
		case <-tick:
			_ = n.sendFrame(":") // A connection that is lost ends the request's context.
		case <-ctx.Done():
			return
		}
	}
}

func (n *narrator) fail(err error) { n.err = cmp.Or(n.err, err) }

func (n *narrator) sendEvent(header string, data any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	return n.sendFrame(fmt.Sprintf("%s\ndata: %s", header, encoded))
}

func (n *narrator) sendFrame(frame string) error {
	n.sending.Lock()
	defer n.sending.Unlock()
	return n.send(frame + "\n\n")
}

// draw adds a patch with a template's HTML. id is where that goes if the page does not have it yet.
func (n *narrator) draw(op, id, name string, data any) {
	html, err := view.Render(name, data)
	n.fail(err)
	n.patches = append(n.patches, patch{Op: op, ID: id, HTML: html})
}

func (n *narrator) flush(ctx context.Context, seq int64) {
	if n.stale && n.err == nil {
		page, err := n.standing(ctx)
		n.fail(err)
		n.draw("put", "", "standing", page)
	}
	if n.turnID != "" {
		n.patches = append(n.patches, patch{Op: "load", ID: "waterfall", Text: threadPath(n.threadID()) + "/turns/" + n.turnID + "/waterfall"})
	}
	if n.err == nil && len(n.patches) > 0 {
		n.err = n.sendEvent(fmt.Sprint("id: ", seq), n.patches)
	}
	n.patches, n.stale, n.turnID = nil, false, ""
}

func (n *narrator) tell(ctx context.Context, event *spindlev1.Event) {
	entries := "entries-" + event.GetTurnId()
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_Delta:
		n.tellDelta(entries, kind.Delta)
	case *spindlev1.Event_ItemCompleted:
		n.tellItem(ctx, entries, kind.ItemCompleted)
	case *spindlev1.Event_TurnQueued:
		n.tellTurn(kind.TurnQueued)
	case *spindlev1.Event_TurnStarted:
		n.tellTurn(kind.TurnStarted)
	case *spindlev1.Event_TurnEnded:
		n.tellTurn(kind.TurnEnded)
	case *spindlev1.Event_InputAccepted:
		if kind.InputAccepted.GetRoute() == spindlev1.Route_ROUTE_STEERED {
			n.draw("add", entries, "steer", kind.InputAccepted)
		}
	case *spindlev1.Event_InputRefused:
		n.patches = append(n.patches, patch{Op: "remove", ID: "steer-" + kind.InputRefused.GetInputId()})
		n.draw("add", entries, "notice", view.Notice{Seq: event.GetSeq(), Text: "An input was refused: " + kind.InputRefused.GetReason()})
	case *spindlev1.Event_StepRetried:
		n.patches = append(n.patches, patch{Op: "void", ID: entries})
		n.draw("add", entries, "notice", view.Notice{Seq: event.GetSeq(), Text: "Trying again: " + kind.StepRetried.GetError().GetMessage()})
	case *spindlev1.Event_Warning:
		n.draw("add", entries, "notice", view.Notice{Seq: event.GetSeq(), Text: kind.Warning.GetMessage()})
	case *spindlev1.Event_TurnResumed:
		n.patches = append(n.patches, patch{Op: "void", ID: entries})
	case *spindlev1.Event_ThreadReverted:
		n.patches = append(n.patches, patch{Op: "reload"})
	case *spindlev1.Event_ThreadUpdated, *spindlev1.Event_QuestionAsked, *spindlev1.Event_QuestionAnswered, *spindlev1.Event_GoalUpdated,
		*spindlev1.Event_ExecutorWait, *spindlev1.Event_ShareWait, *spindlev1.Event_WaitBegan, *spindlev1.Event_WaitEnded, *spindlev1.Event_MailReceived:
		n.stale = true
	}
}

func (n *narrator) tellTurn(turn *spindlev1.Turn) {
	empty := view.Turn{Turn: turn, Entries: view.Entries{ThreadID: n.threadID(), TurnID: turn.GetId()}}
	n.draw("add", "turns-", "turn", empty)
	n.draw("put", "", "turn-end", empty)
	if turn.GetEndTime() != nil {
		n.patches = append(n.patches, patch{Op: "void", ID: "entries-" + turn.GetId()})
	}
	if n.stale = true; turn.GetStartTime() != nil {
		n.turnID = turn.GetId()
	}
}

func (n *narrator) tellDelta(entries string, delta *spindlev1.Delta) {
	op := "append"
	if delta.GetOffset() == 0 {
		if op = "write"; delta.GetKind() != spindlev1.DeltaKind_DELTA_KIND_COMMAND_OUTPUT {
			n.draw("add", entries, "draft", delta)
		}
	}
	n.patches = append(n.patches, patch{Op: op, ID: "stream-" + delta.GetItemId(), Text: delta.GetText()})
}

func (n *narrator) tellItem(ctx context.Context, entries string, item *spindlev1.Item) {
	entry := view.Entry{ThreadID: n.threadID(), Item: item}
	switch result := item.GetToolResult(); {
	case item.GetToolCall() != nil:
		n.calls[item.GetId()] = item
		n.draw("add", entries, "entry", entry) // The page may have its result already.
		return
	case item.GetUserMessage() != nil:
		n.patches = append(n.patches, patch{Op: "remove", ID: "steer-" + item.GetUserMessage().GetInputId()})
	case result != nil:
		entry.Item, entry.Result = n.takeCall(ctx, item), item
		n.stale = n.stale || result.GetDelegation() != nil
	}
	n.draw("put", entries, "entry", entry)
}

// takeCall returns the call that a result answers. One from before the stream began is looked for among the turn's newest items.
func (n *narrator) takeCall(ctx context.Context, result *spindlev1.Item) *spindlev1.Item {
	id := result.GetToolResult().GetCallId()
	if call := n.calls[id]; call != nil {
		delete(n.calls, id)
		return call
	}
	newest, err := n.api.Threads.ListItems(ctx, &spindlev1.ListItemsRequest{ThreadId: n.threadID(), TurnId: result.GetTurnId(), NewestFirst: true, PageSize: itemsPerPage})
	n.fail(err)
	for _, item := range newest.GetItems() {
		if item.GetId() == id {
			return item
		}
	}
	return nil
}
