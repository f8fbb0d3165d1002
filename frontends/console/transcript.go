package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/frontends/console/internal/view"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A transcript is read from its end, so that a page costs the same however many turns the thread has.
const (
	turnsPerPage = 6
	itemsPerPage = 100
)

// showThread reads the thread first. Whatever comes after that is in the live stream, which may repeat what the page has.
func showThread(ctx context.Context, v *visit) error {
	page, err := v.standing(ctx)
	if err != nil {
		return err
	}
	if page.Turns, err = v.turns(ctx, ""); err != nil {
		return err
	}
	if turnID := page.Thread.GetLastTurnId(); turnID != "" {
		timeline, err := v.timeline(ctx, turnID, page.Turns.Turns...)
		if err != nil {
			return err
		}
		page.Waterfall = v.waterfall(timeline)
	}
	return v.show(ctx, "threads", wording.Title(page.Thread), "thread", page)
}

// standing reads all of a thread's page but its turns.
func (v *visit) standing(ctx context.Context) (page view.Thread, err error) {
	if page.Thread, err = v.api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: v.threadID()}); err != nil {
		return page, err
	}
	if page.Budget, err = v.api.Usage.GetThreadUsage(ctx, &spindlev1.GetThreadUsageRequest{ThreadId: v.threadID()}); err != nil {
		return page, err
	}
	page.Tree, err = v.tree(ctx, cmp.Or(page.Thread.GetSubAgent().GetRootThreadId(), v.threadID()))
	return page, err
}

func (v *visit) tree(ctx context.Context, rootID string) (view.Tree, error) {
	listed, err := v.api.Threads.ListSubAgents(ctx, &spindlev1.ListSubAgentsRequest{ThreadId: rootID})
	return view.TreeOf(rootID, v.threadID(), listed.GetAgents()), err
}

func showTree(ctx context.Context, v *visit) error {
	tree, err := v.tree(ctx, v.field("root"))
	if err != nil {
		return err
	}
	return v.show(ctx, "threads", "Sub-agents", "tree", tree)
}

func showTurns(ctx context.Context, v *visit) error {
	turns, err := v.turns(ctx, v.field("page"))
	if err != nil {
		return err
	}
	return v.show(ctx, "threads", "Turns", "turns", turns)
}

func (v *visit) turns(ctx context.Context, token string) (view.Turns, error) {
	listed, err := v.api.Threads.ListTurns(ctx, &spindlev1.ListTurnsRequest{ThreadId: v.threadID(), NewestFirst: true, PageSize: turnsPerPage, PageToken: token})
	page := view.Turns{ThreadID: v.threadID(), Token: token, Earlier: listed.GetNextPageToken(), Turns: make([]view.Turn, len(listed.GetTurns()))}
	slices.Reverse(listed.GetTurns())
	var reads errgroup.Group
	for i, turn := range listed.GetTurns() {
		reads.Go(func() error {
			timeline, err := v.timeline(ctx, turn.GetId())
			if err != nil {
				return err
			}
			entries, err := v.entries(ctx, timeline, "", time.Time{})
			page.Turns[i] = view.Turn{Turn: turn, Entries: entries, Timeline: timeline}
			return err
		})
	}
	return page, cmp.Or(reads.Wait(), err)
}

func showItems(ctx context.Context, v *visit) error {
	timeline, err := v.timeline(ctx, v.PathValue("turn"))
	if err != nil {
		return err
	}
	before, _ := time.Parse(time.RFC3339, v.field("before")) // Without it, the page has the later remarks too.
	entries, err := v.entries(ctx, timeline, v.field("page"), before)
	if err != nil {
		return err
	}
	return v.show(ctx, "threads", "Items", "earlier-entries", entries)
}

// entries reads a page of a turn's items, and a few more if that brings calls and their results together. It adds the remarks among them.
func (v *visit) entries(ctx context.Context, timeline *spindlev1.Timeline, token string, before time.Time) (view.Entries, error) {
	turnID := timeline.GetTurn().GetId()
	request := &spindlev1.ListItemsRequest{ThreadId: v.threadID(), TurnId: turnID, NewestFirst: true, PageSize: itemsPerPage, PageToken: token}
	page := view.Entries{ThreadID: v.threadID(), TurnID: turnID, Token: token}
	var items []*spindlev1.Item
	for range 2 {
		listed, err := v.api.Threads.ListItems(ctx, request)
		if err != nil {
			return page, err
		}
		items, page.Earlier = append(items, listed.GetItems()...), listed.GetNextPageToken()
		page.Entries, request.PageSize = view.Pair(v.threadID(), items)
		if request.PageToken = page.Earlier; page.Earlier == "" || request.GetPageSize() == 0 {
			break
		}
	}
	page.AddRemarks(timeline, before)
	return page, nil
}

func showWaterfall(ctx context.Context, v *visit) error {
	timeline, err := v.timeline(ctx, v.PathValue("turn"))
	if err != nil {
		return err
	}
	return v.show(ctx, "threads", "Waterfall", "waterfall", v.waterfall(timeline))
}

// timeline reads a turn's, unless it is one of those that have been read.
func (v *visit) timeline(ctx context.Context, turnID string, read ...view.Turn) (*spindlev1.Timeline, error) {
	if i := slices.IndexFunc(read, func(turn view.Turn) bool { return turn.GetId() == turnID }); i >= 0 {
		return read[i].Timeline, nil
	}
	return v.api.Threads.GetTimeline(ctx, &spindlev1.GetTimelineRequest{ThreadId: v.threadID(), TurnId: turnID})
}

func (v *visit) waterfall(timeline *spindlev1.Timeline) *view.Waterfall {
	return &view.Waterfall{Waterfall: wording.WaterfallOf(timeline), ThreadID: v.threadID(), Timeline: timeline, Whole: v.Form.Has("whole")}
}
