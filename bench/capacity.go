package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/scripted"
)

// A turn under load has a remark before each command, and then an answer: 260 deltas in all.
const (
	loadCommands     = 3
	loadRemarkDeltas = 20
	loadAnswerDeltas = 200
)

// loadedTurns divides the wall time of many busy threads among their turns.
func (t *trial) loadedTurns(ctx context.Context) (_ float64, err error) {
	threads := make([]*thread, t.busyThreads)
	for i := range threads {
		if threads[i], err = t.newThread(ctx); err != nil {
			return 0, err
		}
	}
	if _, err := t.playAtOnce(ctx, threads, 1); err != nil {
		return 0, fmt.Errorf("warm up: %w", err)
	}
	turnsEach := t.repeats(3)
	took, err := t.playAtOnce(ctx, threads, turnsEach)
	return took.Seconds() / float64(len(threads)*turnsEach), err
}

func (t *trial) playAtOnce(ctx context.Context, threads []*thread, turnsEach int) (time.Duration, error) {
	turns := map[*thread][]*turn{}
	for _, th := range threads {
		for range turnsEach {
			turns[th] = append(turns[th], t.loadTurn(th))
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for _, th := range threads {
		group.Go(func() error {
			for _, tn := range turns[th] {
				if err := t.play(ctx, th, tn); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	took := time.Since(began)
	for _, th := range threads {
		if err == nil {
			err = th.check()
		}
	}
	return took, err
}

func (t *trial) loadTurn(th *thread) *turn {
	remark, sayRemark := prose(loadRemarkDeltas)
	answer, sayAnswer := prose(loadAnswerDeltas)
	var replies []scripted.Reply
	for range loadCommands {
		replies = append(replies, scripted.Reply{scripted.Phase("commentary"), sayRemark, scripted.Command(th.nextCommand())})
	}
	replies = append(replies, scripted.Reply{scripted.Phase("final_answer"), sayAnswer})
	return &turn{script: t.model.prepare(t.format, replies...), answer: answer, streamed: strings.Repeat(remark, loadCommands) + answer}
}

// idleMemory divides a warm server's growth among the threads that caused it. Their client stays subscribed.
func (t *trial) idleMemory(ctx context.Context) (float64, error) {
	before, err := t.footprintAfter(ctx, (t.idleThreads+39)/40)
	if err != nil {
		return 0, fmt.Errorf("warm up: %w", err)
	}
	after, err := t.footprintAfter(ctx, t.idleThreads)
	if err != nil {
		return 0, err
	}
	t.note = fmt.Sprintf("from %s in %d processes to %s in %d",
		megabytes(float64(before.bytes)), before.processes, megabytes(float64(after.bytes)), after.processes)
	return float64(after.bytes-before.bytes) / float64(t.idleThreads), nil
}

// footprintAfter gives each of some new threads a turn with a command, and lets them all go idle.
func (t *trial) footprintAfter(ctx context.Context, threads int) (footprint, error) {
	for range threads {
		if _, err := t.coldStart(ctx); err != nil {
			return footprint{}, err
		}
	}
	select {
	case <-time.After(t.idleTime):
		return measureFootprint()
	case <-ctx.Done():
		return footprint{}, ctx.Err()
	}
}
