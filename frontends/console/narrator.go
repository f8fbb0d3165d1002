package console

import (
	"bytes"
	"cmp"
	"context"
	"html/template"
	"sync"

	"github.com/spindle/spindle/frontends/console/internal/markdown"
	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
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
	calls map[string]*spindlev1.Item
	// drafts has the messages that are being written, by id.
	drafts  map[string]*draft
	patches []patch
	// stale is whether more than the transcript has changed.
	stale bool
	// turnID is the last that has started or ended since the last flush, if any has.
	turnID string
	err    error
}

// A draft is a message's text so far, and how much of that the page has as Markdown.
type draft struct {
	text    []byte
	settled int
}

func newNarrator(v *visit) *narrator {
	return &narrator{visit: v, calls: map[string]*spindlev1.Item{}, drafts: map[string]*draft{}}
}

func (n *narrator) fail(err error) { n.err = cmp.Or(n.err, err) }

// draw adds a patch with a template's HTML. id is where that goes if the page does not have it yet.
func (n *narrator) draw(op, id, name string, data any) {
	html, err := view.Render(name, data)
	n.fail(err)
	n.patches = append(n.patches, patch{Op: op, ID: id, HTML: html})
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
	case *spindlev1.Event_CheckStarted:
		n.draw("add", entries, "check", kind.CheckStarted)
	case *spindlev1.Event_CheckEnded:
		n.draw("put", entries, "check", kind.CheckEnded)
	case *spindlev1.Event_InputAccepted:
		if kind.InputAccepted.GetRoute() == spindlev1.Route_ROUTE_STEERED {
			n.draw("add", entries, "steer", kind.InputAccepted)
		}
	case *spindlev1.Event_InputRefused:
		n.patches = append(n.patches, patch{Op: "remove", ID: "steer-" + kind.InputRefused.GetInputId()})
	case *spindlev1.Event_StepRetried, *spindlev1.Event_TurnResumed:
		n.voidDrafts(entries)
	case *spindlev1.Event_ThreadReverted:
		n.patches, n.stale, n.turnID = append(n.patches, patch{Op: "reload"}), true, kind.ThreadReverted.GetThread().GetLastTurnId()
	case *spindlev1.Event_ThreadUpdated, *spindlev1.Event_QuestionAsked, *spindlev1.Event_QuestionAnswered, *spindlev1.Event_GoalUpdated,
		*spindlev1.Event_ExecutorWait, *spindlev1.Event_ShareWait, *spindlev1.Event_WaitBegan, *spindlev1.Event_WaitEnded,
		*spindlev1.Event_MailReceived, *spindlev1.Event_ErrandCharged:
		n.stale = true
	}
	if notice := view.NoticeOf(event); notice.Text != "" {
		n.draw("put", entries, "notice", notice)
	}
}

func (n *narrator) voidDrafts(entries string) {
	clear(n.drafts)
	n.patches = append(n.patches, patch{Op: "void", ID: entries})
}

func (n *narrator) tellTurn(turn *spindlev1.Turn) {
	empty := view.Turn{Turn: turn, Entries: view.Entries{ThreadID: n.threadID(), TurnID: turn.GetId()}}
	n.draw("add", "turns-", "turn", empty)
	for _, run := range turn.GetChecks() { // The turn's end has them.
		n.patches = append(n.patches, patch{Op: "remove", ID: "check-" + run.GetId()})
	}
	n.draw("put", "", "turn-end", empty)
	if turn.GetEndTime() != nil {
		n.patches = append(n.patches, patch{Op: "remove", ID: "notice-stop-" + turn.GetId()})
		n.voidDrafts("entries-" + turn.GetId())
	}
	if n.stale = true; turn.GetStartTime() != nil {
		n.turnID = turn.GetId()
	}
}

func (n *narrator) tellDelta(entries string, delta *spindlev1.Delta) {
	id, op := delta.GetItemId(), "append"
	if delta.GetOffset() == 0 {
		isMessage := delta.GetKind() == spindlev1.DeltaKind_DELTA_KIND_MESSAGE
		if op = "write"; isMessage {
			n.drafts[id] = &draft{}
		}
		if delta.GetKind() != spindlev1.DeltaKind_DELTA_KIND_COMMAND_OUTPUT {
			n.draw("add", entries, "draft", view.Draft{ID: id, Thought: !isMessage})
		}
	}
	if d := n.drafts[id]; d != nil && d.add(delta.GetText()) {
		n.draw("put", "", "draft", view.Draft{ID: id, Settled: string(d.text[:d.settled]), Rest: string(d.text[d.settled:])})
		return
	}
	n.patches = append(n.patches, patch{Op: op, ID: "stream-" + id, Text: delta.GetText()})
}

// add reports whether more lines have settled. They do once they add an eighth, so that all renderings together cost no more than nine of the last.
func (d *draft) add(text string) bool {
	known := len(d.text)
	if known > markdown.MaxSourceBytes {
		return false
	}
	d.text = append(d.text, text...)
	end := known + bytes.LastIndexByte(d.text[known:], '\n') + 1
	if end == known || end-d.settled < d.settled/8 {
		return false
	}
	d.settled = end
	return true
}

func (n *narrator) tellItem(ctx context.Context, entries string, item *spindlev1.Item) {
	delete(n.drafts, item.GetId())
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
