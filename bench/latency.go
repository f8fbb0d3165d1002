package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/scripted"
)

// medianTurn times turns, one after the other, on one new thread.
func (t *trial) medianTurn(ctx context.Context, usual int, next func(*thread) *turn) (float64, error) {
	th, err := t.newThread(ctx)
	if err != nil {
		return 0, err
	}
	return median(t.repeats(usual), func() (time.Duration, error) { return t.complete(ctx, th, next(th)) })
}

// textTurns times a turn that is only an answer.
func (t *trial) textTurns(ctx context.Context) (float64, error) {
	return t.medianTurn(ctx, 41, func(*thread) *turn { return t.newTurn() })
}

// coldStarts times a new thread, in a new repository, through one command to its answer.
func (t *trial) coldStarts(ctx context.Context) (float64, error) {
	return median(t.repeats(15), func() (time.Duration, error) { return t.coldStart(ctx) })
}

func (t *trial) coldStart(ctx context.Context) (time.Duration, error) {
	th, err := t.newThread(ctx)
	if err != nil {
		return 0, err
	}
	return t.complete(ctx, th, t.commandTurn(th, 1))
}

// commandSteps divides a whole turn, with its start and its answer, among its commands.
func (t *trial) commandSteps(ctx context.Context) (float64, error) {
	took, err := t.medianTurn(ctx, 7, func(th *thread) *turn { return t.commandTurn(th, t.steps) })
	return took / float64(t.steps), err
}

// patchSteps divides a whole turn among its patches.
func (t *trial) patchSteps(ctx context.Context) (float64, error) {
	took, err := t.medianTurn(ctx, 7, func(th *thread) *turn {
		var steps []scripted.Reply
		for range t.steps {
			steps = append(steps, scripted.Reply{scripted.CustomCall("apply_patch", th.nextPatch())})
		}
		return t.newTurn(steps...)
	})
	return took / float64(t.steps), err
}

// longSteps is commandSteps on a thread whose every request carries a long history.
func (t *trial) longSteps(ctx context.Context) (float64, error) {
	th, err := t.newThread(ctx)
	if err != nil {
		return 0, err
	}
	least, err := t.growHistory(ctx, th)
	if err != nil {
		return 0, err
	}
	took, err := median(t.repeats(5), func() (time.Duration, error) {
		tn := t.commandTurn(th, t.steps)
		took, err := t.complete(ctx, th, tn)
		if err != nil {
			return 0, err
		}
		if size := slices.Min(tn.requests); size < least {
			return 0, fmt.Errorf("a request has %d bytes, and the history needs %d", size, least)
		}
		t.note = fmt.Sprintf("the last request had %d KB", slices.Max(tn.requests)/1000)
		return took, nil
	})
	return took / float64(t.steps), err
}

// historyGrowth is how many times longer the history is, in the workload of that name, and how many times dearer a step may then be.
const historyGrowth = 10

// historyGrowth returns how much more a step costs with a much longer history.
func (t *trial) historyGrowth(ctx context.Context) (float64, error) {
	usual, err := t.longSteps(ctx)
	if err != nil {
		return 0, err
	}
	t.historyBytes *= historyGrowth
	longer, err := t.longSteps(ctx)
	t.note = fmt.Sprintf("a step took %s, and %s with %d KB of history", seconds(usual), seconds(longer), t.historyBytes/1000)
	return longer / usual, err
}

// growHistory fills a history as real work does, with commands' output, in pieces too small for any
// system to cut short. It returns the least size of a request that has it all.
func (t *trial) growHistory(ctx context.Context, th *thread) (least int, err error) {
	const readsPerTurn, linesPerRead = 5, 200
	reads := slices.Repeat(scripted.Reply{scripted.Command(fmt.Sprintf("head -n %d %s", linesPerRead, sourceFile))}, readsPerTurn)
	for size := 0; size == 0 || size < least; {
		tn := t.newTurn(reads)
		if err := t.play(ctx, th, tn); err != nil {
			return 0, err
		}
		if least == 0 {
			least = tn.requests[0] + t.historyBytes
		}
		if grown := tn.requests[1] - max(size, tn.requests[0]); grown < readsPerTurn*linesPerRead*len(sourceLine(1, 0)) {
			return 0, fmt.Errorf("the history grew by only %d bytes with the output of %d commands", grown, readsPerTurn)
		}
		size = tn.requests[1]
	}
	return least, nil
}

// streamedDeltas divides a turn among the deltas that the model sends. A system may join them on their way.
func (t *trial) streamedDeltas(ctx context.Context) (float64, error) {
	text, part := prose(t.deltas)
	var last *turn
	took, err := t.medianTurn(ctx, 5, func(*thread) *turn {
		last = &turn{script: t.model.prepare(t.format, scripted.Reply{part}), answer: text, streamed: text}
		return last
	})
	if err != nil {
		return 0, err
	}
	t.note = fmt.Sprintf("%d deltas reached the client in %d messages", t.deltas, last.deltas)
	return took / float64(t.deltas), nil
}

// prose returns a text, and a message that sends it in so many deltas. They are
// about a token long, and numbered so that a change of order shows.
func prose(deltas int) (string, scripted.Part) {
	var text strings.Builder
	for i := range deltas {
		fmt.Fprintf(&text, " %04d", i%10_000)
	}
	return text.String(), scripted.TextIn(deltas, text.String())
}
