package api_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// unrulyParts are what models have been seen to say.
var unrulyParts = []scripted.Part{
	scripted.Reasoning("hm"), scripted.Reasoning(""), scripted.Text(" \n"), scripted.Text("so"), ponder(300)[0],
	scripted.CallWithID("same", "update_plan", ""), scripted.CallWithID("", "no.such tool", `{"x`), scripted.CallWithID("a b", "update_plan", "[]"),
	scripted.CustomCall("apply_patch", "not a patch"),
}

// A wanderer takes one thread, and its forks, through whatever can happen to a history.
type wanderer struct {
	c      *cluster
	thread chat
	turns  []*spindlev1.Turn
	// last is the newest request of the history as it now stands, and seen counts the cluster's that have been checked.
	last *scripted.Request
	seen int

	mu      sync.Mutex
	replies []reply
}

func (w *wanderer) respond(*scripted.Request) reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.replies) == 0 {
		return done
	}
	next := w.replies[0]
	w.replies = w.replies[1:]
	return next
}

func (w *wanderer) turn(t *rapid.T) {
	replies := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, len(unrulyParts)-1), 0, 3), 0, 3).Draw(t, "replies")
	interrupts, silent := rapid.Bool().Draw(t, "interrupted"), make(chan struct{})
	w.mu.Lock()
	w.replies = nil
	for _, parts := range replies {
		said := reply{ponder(1)[0]} // So that the turn goes on.
		for _, part := range parts {
			said = slices.Insert(said, len(said)-1, unrulyParts[part])
		}
		w.replies = append(w.replies, said)
	}
	if interrupts {
		w.replies = append(w.replies, reply{scripted.Reasoning("cut short"), scripted.Hold(silent)})
	}
	w.mu.Unlock()
	input := say("work")
	input.Settings = &spindlev1.Settings{ModelProvider: string(rapid.SampledFrom(scripted.Formats).Draw(t, "provider"))}
	turnID, want := w.thread.submit(input, 0).GetTurnId(), completed
	if interrupts {
		eventually(w.c.t, "the last reply", func() bool { w.mu.Lock(); defer w.mu.Unlock(); return len(w.replies) == 0 })
		w.thread.interrupt(turnID)
		want = interrupted
	}
	w.turns = append(w.turns, w.thread.await(turnID, want))
}

func (w *wanderer) goBack(t *rapid.T) {
	if len(w.turns) == 0 {
		return
	}
	if kept := rapid.IntRange(1, len(w.turns)).Draw(t, "turns kept"); kept < len(w.turns) {
		w.turns, w.last = w.turns[:kept], nil
	}
	if last := w.turns[len(w.turns)-1]; rapid.Bool().Draw(t, "fork") {
		w.thread = w.thread.fork(last.GetId())
	} else {
		check(w.c.t, w.thread.revert(keeping(last)))
	}
}

func (w *wanderer) check(t *rapid.T) {
	requests := w.c.requests.Requests()
	fresh := requests[w.seen:]
	w.seen = len(requests) // So that a failure is not found again by the cases that shrink it.
	for _, request := range fresh {
		if request.Refusal != nil {
			t.Fatalf("a request was refused: %s\n%s", request.Refusal.Message, request.Body)
		}
		if asksForSummary(request) {
			w.last = nil
			continue
		}
		// Reasoning goes only to its origin, so only requests to one provider are alike.
		if w.last != nil && w.last.Format == request.Format && !strings.HasPrefix(outline(request), outline(w.last)) {
			t.Fatalf("this request:\n%s\ndoes not extend the one before:\n%s", outline(request), outline(w.last))
		}
		w.last = request
	}
}

func outline(r *scripted.Request) string {
	var lines strings.Builder
	for _, item := range r.Input() {
		fmt.Fprintln(&lines, item.Type, item.Role, item.CallID, item.Name, item.Arguments, item.Text, item.Encrypted)
	}
	return r.Instructions() + lines.String()
}

func TestAnyHistoryIsAcceptedAndExtendsTheRequestBefore(t *testing.T) {
	t.Parallel()
	w := &wanderer{}
	w.c = newCluster(t, summarising(w.respond), options{
		everyFormat: func(format scripted.Format, p *config.Provider) {
			p.RemoteCompaction = format == scripted.ResponsesLite
		},
	})
	rapid.Check(t, func(t *rapid.T) {
		w.thread, w.turns, w.last = w.c.threadUnder(&spindlev1.Settings{ModelAutoCompactTokenLimit: 4000}), nil, nil
		for _, move := range rapid.SliceOfN(rapid.IntRange(0, 5), 2, 6).Draw(t, "moves") {
			switch move {
			case 0:
				w.goBack(t)
			case 1:
				w.turns = append(w.turns, w.thread.run(compaction, completed))
			default:
				w.turn(t)
			}
			w.check(t)
		}
	})
}
