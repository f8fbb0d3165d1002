package chaos_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/chaos/check"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const pageSize = 1000

// history gathers what has been seen so far, and then the logs. Work may go on meanwhile.
func (l *load) history(ctx context.Context) (h check.History, err error) {
	// A service may still be reconnecting after the last fault.
	err = eventually(ctx, func(ctx context.Context) (err error) {
		h, err = l.gather(ctx)
		return err
	})
	return h, err
}

func (l *load) gather(ctx context.Context) (h check.History, err error) {
	api, threads := l.cluster.apis[0], map[string]check.Thread{}
	h.Starts = l.witness.seen()
	for id, t := range l.threads.Range {
		threads[id.(string)] = t.(*thread).told()
	}
	if h.Facts, err = listFacts(ctx, api); err != nil {
		return h, err
	}
	// The list also has any thread whose making was never acknowledged.
	for request := (&spindlev1.ListThreadsRequest{PageSize: pageSize}); ; {
		page, err := api.Threads.ListThreads(ctx, request)
		if err != nil {
			return h, fmt.Errorf("list the threads: %w", err)
		}
		for _, listed := range page.GetThreads() {
			t := threads[listed.GetId()]
			t.ID = listed.GetId()
			if t.Log, err = readLog(ctx, api, t.ID); err != nil {
				return h, err
			}
			threads[t.ID] = t
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			h.Threads = slices.SortedFunc(maps.Values(threads), func(a, b check.Thread) int { return strings.Compare(a.ID, b.ID) })
			return h, nil
		}
	}
}

// settledHistory is for a load that has finished. Facts take a moment longer.
func (l *load) settledHistory(ctx context.Context) (check.History, error) {
	h, err := l.history(ctx)
	if err != nil {
		return h, err
	}
	h.Settled = true
	turns := count(h, func(event *spindlev1.Event) bool { return event.GetTurnEnded() != nil })
	_ = eventually(ctx, func(ctx context.Context) error { // The checker names those that never come.
		facts, err := listFacts(ctx, l.cluster.apis[0])
		if err != nil {
			return err
		}
		if h.Facts = facts; len(facts) < turns {
			return fmt.Errorf("%d facts for %d turns", len(facts), turns)
		}
		return nil
	})
	return h, nil
}

func count(h check.History, counts func(*spindlev1.Event) bool) (n int) {
	for _, t := range h.Threads {
		for _, event := range t.Log {
			if counts(event) {
				n++
			}
		}
	}
	return n
}

func listFacts(ctx context.Context, api *client.Client) (facts []*spindlev1.TurnFact, err error) {
	for request := (&spindlev1.ListFactsRequest{PageSize: pageSize}); ; {
		page, err := api.Facts.ListFacts(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list the facts: %w", err)
		}
		facts = append(facts, page.GetFacts()...)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return facts, nil
		}
	}
}

// readLog returns a thread's log as it stands.
func readLog(ctx context.Context, api *client.Client, id string) (log []*spindlev1.Event, err error) {
	t, err := api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: id})
	if err != nil {
		return nil, fmt.Errorf("get thread %s: %w", id, err)
	}
	for event, err := range api.Follow(ctx, id, 0) {
		if err != nil {
			return nil, fmt.Errorf("read thread %s: %w", id, err)
		}
		if event.GetSeq() > 0 {
			log = append(log, event)
		}
		if event.GetSeq() >= t.GetLastSeq() {
			break
		}
	}
	return log, nil
}

// saveLogs writes each thread's log to a file of its own, an event to a line.
func saveLogs(dir string, h check.History) error {
	for _, t := range h.Threads {
		var lines strings.Builder
		for _, event := range t.Log {
			fmt.Fprintf(&lines, "%s %v\n", event.GetTime().AsTime().Local().Format(time.StampMilli), event)
		}
		if err := os.WriteFile(filepath.Join(dir, "thread-"+t.ID+".txt"), []byte(lines.String()), 0o644); err != nil {
			return err
		}
	}
	return nil
}
