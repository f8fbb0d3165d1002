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

const (
	// maxHistoryBytes bounds the items that one request reads.
	maxHistoryBytes = 32 << 20
	summaryPageSize = 50
)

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

func (x *exchange) loadItems(ctx context.Context, thread *spindlev1.Thread, turn *wire.Turn, view string) (err error) {
	var items []*spindlev1.Item
	switch turn.ItemsView = view; view {
	case wire.ViewNotLoaded:
	case wire.ViewSummary:
		items, err = x.summary(ctx, thread.GetId(), turn.ID)
	case wire.ViewFull:
		items, err = x.allItems(ctx, thread.GetId(), turn.ID)
	default:
		err = refusal("itemsView must be notLoaded, summary or full")
	}
	for _, entry := range translate.Entries(thread, items) {
		turn.Items = append(turn.Items, entry.Item)
	}
	return err
}

func (x *exchange) allItems(ctx context.Context, threadID, turnID string) (items []*spindlev1.Item, _ error) {
	request := &spindlev1.ListItemsRequest{ThreadId: threadID, TurnId: turnID, PageSize: maxPageSize}
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := x.nextItems(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, item := range page {
			x.historyBytes += proto.Size(item)
		}
		if items = append(items, page...); x.historyBytes > maxHistoryBytes {
			return nil, refusal("the history is over %d MiB: read it in pages, with excludeTurns and thread/items/list", maxHistoryBytes>>20)
		}
	}
	return items, nil
}

// summary returns the user's first message and the agent's last. It reads a long turn only from its two ends.
func (x *exchange) summary(ctx context.Context, threadID, turnID string) ([]*spindlev1.Item, error) {
	var question, answer *spindlev1.Item
	forward := &spindlev1.ListItemsRequest{ThreadId: threadID, TurnId: turnID, PageSize: summaryPageSize}
	for more := true; more && question == nil; more = forward.GetPageToken() != "" {
		page, err := x.nextItems(ctx, forward)
		if err != nil {
			return nil, err
		}
		question = firstWith(page, (*spindlev1.Item).GetUserMessage)
		slices.Reverse(page)
		answer = cmp.Or(firstWith(page, (*spindlev1.Item).GetAgentMessage), answer)
	}
	backward := &spindlev1.ListItemsRequest{ThreadId: threadID, TurnId: turnID, PageSize: summaryPageSize, NewestFirst: true}
	for more := forward.GetPageToken() != ""; more; more = answer == nil && backward.GetPageToken() != "" {
		page, err := x.nextItems(ctx, backward)
		if err != nil {
			return nil, err
		}
		answer = firstWith(page, (*spindlev1.Item).GetAgentMessage)
	}
	return slices.DeleteFunc([]*spindlev1.Item{question, answer}, func(item *spindlev1.Item) bool { return item == nil }), nil
}

func firstWith[Kind any](items []*spindlev1.Item, kind func(*spindlev1.Item) *Kind) *spindlev1.Item {
	for _, item := range items {
		if kind(item) != nil {
			return item
		}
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
