package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// overload finds how many turns a second Spindle can carry, and then offers twice as many, whatever becomes of them.
func (p *probing) overload(ctx context.Context) error {
	if err := p.start(ctx, p.runner.layout); err != nil {
		return err
	}
	lanes, work, window := newLanes(p.busyThreads), p.commandTask(countCommand, loadCommands), p.scaled(p.window)
	if err := p.playEach(ctx, lanes, usualWidth, work); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	full, err := p.keepBusy(ctx, lanes, work, 0, window/2)
	if err != nil {
		return err
	}
	f := &flood{free: lanes}
	if err := p.offer(ctx, f, work, 2*full.turnsPerSecond(), window); err != nil {
		return err
	}
	p.find(fmt.Sprintf("Turns of %d commands a second, in %d threads", loadCommands, len(lanes)), full.turnsPerSecond(), rounded, nil)
	p.find("Those that complete when twice as many are offered, against that", f.turnsPerSecond()/full.turnsPerSecond(), factor, atLeast(0.9))
	p.find("The share that is refused, with a time to try again", float64(f.refused)/float64(f.refused+len(f.turns)), rounded, nil)
	p.find("An accepted turn's time, p99", percentile(f.times(func(turn played) time.Duration { return turn.took }), 99), seconds, nil)
	return nil
}

// A flood is turns that come at a rate. Each takes the thread that has rested least, or else a new one.
type flood struct {
	mu sync.Mutex
	shift
	free []*lane
}

func (p *probing) offer(ctx context.Context, f *flood, work *task, perSecond float64, window time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	began, gap := time.Now(), time.Duration(float64(time.Second)/perSecond)
	for due := time.Duration(0); due <= window && pause(ctx, time.Until(began.Add(due))) == nil; due += gap {
		group.Go(func() error {
			l := f.take()
			turn, err := p.play(ctx, l, work)
			return f.settle(l, turn, err)
		})
	}
	err := group.Wait()
	f.took = time.Since(began)
	return err
}

func (f *flood) take() *lane {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.free) == 0 {
		return &lane{}
	}
	l := f.free[len(f.free)-1]
	f.free = f.free[:len(f.free)-1]
	return l
}

// settle returns any error but a refusal that says when to try again.
func (f *flood) settle(l *lane, turn played, err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.id != "" {
		f.free = append(f.free, l)
	}
	_, err = f.note(turn, err)
	return err
}
