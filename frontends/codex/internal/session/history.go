package session

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxHistoryBytes bounds the items that one request reads.
const maxHistoryBytes = 32 << 20

// A cursor is one of the API's page tokens, or one of these.
const (
	newestTurn = "newest"
	// fromItem comes before the id of the first item to list.
	fromItem = "from:"
)

// backwardsCursors page through what came before a snapshot. What came after it reaches the client as events.
func backwardsCursors(now snapshot) (turns, items string) {
	if len(now.recent) > 0 {
		items = fromItem + now.recent[len(now.recent)-1].GetId()
	}
	if now.thread.GetLastTurnId() != "" {
		turns = newestTurn
	}
	return turns, items
}

func (x *exchange) getThread(ctx context.Context, threadID string) (*spindlev1.Thread, error) {
	return x.api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: threadID})
}

type readThreadParams struct {
	ThreadID     string `json:"threadId"`
	IncludeTurns bool   `json:"includeTurns"`
}

func (x *exchange) readThread(ctx context.Context, params *readThreadParams) (any, error) {
	thread, err := x.getThread(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	opened, err := x.describe(ctx, thread, params.IncludeTurns)
	return wire.ThreadBody{Thread: opened.Thread}, err
}

func (x *exchange) describe(ctx context.Context, thread *spindlev1.Thread, withTurns bool) (*wire.OpenedThread, error) {
	opened := x.catalog.Opened(thread)
	query := turnsQuery{Paging: wire.Paging{Limit: maxPageSize, SortDirection: "asc"}, ItemsView: wire.ViewFull}
	for more := withTurns; more; more = query.Cursor != "" {
		page, err := x.turns(ctx, thread, query)
		if err != nil {
			return opened, err
		}
		opened.Thread.Turns, query.Cursor = append(opened.Thread.Turns, page.Data...), page.NextCursor
	}
	return opened, nil
}

type turnsQuery struct {
	wire.Paging
	ItemsView string `json:"itemsView"`
}

type listTurnsParams struct {
	turnsQuery
	ThreadID string `json:"threadId"`
}

func (x *exchange) listTurns(ctx context.Context, params *listTurnsParams) (any, error) {
	thread, err := x.getThread(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	return x.turns(ctx, thread, params.turnsQuery)
}

func (x *exchange) turns(ctx context.Context, thread *spindlev1.Thread, query turnsQuery) (*wire.Page[wire.Turn], error) {
	listed, err := x.api.Threads.ListTurns(ctx, &spindlev1.ListTurnsRequest{
		ThreadId: thread.GetId(), NewestFirst: query.SortDirection != "asc", PageSize: pageSize(query.Paging), PageToken: strings.TrimPrefix(query.Cursor, newestTurn),
	})
	if err != nil {
		return nil, err
	}
	page := &wire.Page[wire.Turn]{NextCursor: listed.GetNextPageToken()}
	for _, turn := range listed.GetTurns() {
		if turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_QUEUED {
			continue // The client would take it for the running one.
		}
		told := translate.Turn(turn)
		if err := x.loadItems(ctx, thread, &told, cmp.Or(query.ItemsView, wire.ViewSummary)); err != nil {
			return nil, err
		}
		page.Data = append(page.Data, told)
	}
	return page, nil
}

func (x *exchange) loadItems(ctx context.Context, thread *spindlev1.Thread, turn *wire.Turn, view string) error {
	switch turn.ItemsView = view; view {
	case wire.ViewNotLoaded:
		return nil
	case wire.ViewSummary, wire.ViewFull:
	default:
		return refusal("itemsView must be notLoaded, summary or full")
	}
	request := &spindlev1.ListItemsRequest{ThreadId: thread.GetId(), TurnId: turn.ID, PageSize: maxPageSize}
	var items []*spindlev1.Item
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := x.nextItems(ctx, request)
		if items = append(items, page...); view == wire.ViewSummary {
			items = summarize(items)
		}
		if err = cmp.Or(err, x.spend(view == wire.ViewFull, page)); err != nil {
			return err
		}
	}
	for _, entry := range translate.Entries(thread, items) {
		turn.Items = append(turn.Items, entry.Item)
	}
	return nil
}

// summarize keeps the user's first message and the agent's last.
func summarize(items []*spindlev1.Item) []*spindlev1.Item {
	var question, answer *spindlev1.Item
	for _, item := range items {
		if item.GetUserMessage() != nil {
			question = cmp.Or(question, item)
		} else if item.GetAgentMessage() != nil {
			answer = item
		}
	}
	return slices.DeleteFunc([]*spindlev1.Item{question, answer}, func(item *spindlev1.Item) bool { return item == nil })
}

// spend counts the items that a response keeps.
func (x *exchange) spend(kept bool, items []*spindlev1.Item) error {
	for _, item := range items {
		if kept {
			x.historyBytes += proto.Size(item)
		}
	}
	if x.historyBytes > maxHistoryBytes {
		return refusal("the history is over %d MiB: read it in pages, with excludeTurns and thread/items/list", maxHistoryBytes>>20)
	}
	return nil
}

// nextItems reads a page, and moves the request on to the next.
func (x *exchange) nextItems(ctx context.Context, request *spindlev1.ListItemsRequest) ([]*spindlev1.Item, error) {
	listed, err := x.api.Threads.ListItems(ctx, request)
	request.PageToken = listed.GetNextPageToken()
	return listed.GetItems(), err
}

type listItemsParams struct {
	wire.Paging
	wire.TurnRef
}

// listItems never parts a call from its result, so a page can be longer than its limit.
func (x *exchange) listItems(ctx context.Context, params *listItemsParams) (any, error) {
	thread, err := x.getThread(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	backwards := params.SortDirection == "desc"
	request := &spindlev1.ListItemsRequest{ThreadId: params.ThreadID, TurnId: params.TurnID, NewestFirst: backwards}
	first, pinned := strings.CutPrefix(params.Cursor, fromItem)
	if !pinned {
		request.PageToken = params.Cursor
	}
	var items []*spindlev1.Item
	for request.PageSize = pageSize(params.Paging); request.GetPageSize() > 0; {
		page, err := x.nextItems(ctx, request)
		if err != nil {
			return nil, err
		}
		for pinned && len(page) > 0 {
			if pinned = page[0].GetId() != first; pinned {
				page = page[1:]
			}
		}
		if items = append(items, page...); request.GetPageToken() == "" {
			break
		}
		if slices.ContainsFunc(items, func(item *spindlev1.Item) bool { return item.GetContextMessage() == nil }) {
			request.PageSize = min(unpaired(items, backwards), maxPageSize)
		}
	}
	if backwards {
		slices.Reverse(items)
	}
	page := wire.Page[wire.ItemEntry]{Data: translate.Entries(thread, items), NextCursor: request.GetPageToken()}
	if backwards {
		slices.Reverse(page.Data)
	}
	return page, nil
}

// unpaired counts the calls, or in reading backwards the results, whose other halves are yet to be read.
func unpaired(items []*spindlev1.Item, backwards bool) int32 {
	open := map[string]bool{}
	for _, item := range items {
		isResult := item.GetToolResult() != nil
		if !isResult && item.GetToolCall() == nil {
			continue
		}
		if callID := cmp.Or(item.GetToolResult().GetCallId(), item.GetId()); isResult == backwards {
			open[callID] = true
		} else {
			delete(open, callID)
		}
	}
	return int32(len(open))
}
