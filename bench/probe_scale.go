package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// usualWidth is how many turns run at once while a probe only prepares.
const usualWidth = 8

// crowdRamp is over how many turns' lengths a crowd gathers. Each of its threads starts a sandbox, which two cores cannot do for all within one.
const crowdRamp = 8

// crowdOfTurns keeps many turns streaming at a real model's pace.
func (p *probing) crowdOfTurns(ctx context.Context) error {
	if err := p.start(ctx, layout{executors: p.runner.layout.executors, slots: p.crowd + 1}); err != nil {
		return err
	}
	ramp, window := crowdRamp*p.pace.length(), max(p.scaled(p.window), 2*p.pace.length())
	gathered := time.Now().Add(ramp)
	var s shift
	var cores float64
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s, err = p.keepBusy(ctx, newLanes(p.crowd), p.textTask(p.pace), ramp, window)
		return err
	})
	group.Go(func() (err error) {
		if err = pause(ctx, ramp); err == nil {
			cores, err = p.coresInUse(ctx, window)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	var first, later []time.Duration
	for _, turn := range s.turns {
		if turn.first {
			first = append(first, turn.added)
		} else if turn.began.After(gathered) {
			later = append(later, turn.added)
		}
	}
	p.find(fmt.Sprintf("Added to the first token with %d turns at once, median", p.crowd), percentile(later, 50), seconds, nil)
	p.find(fmt.Sprintf("The same at p99, of %d turns", len(later)), percentile(later, 99), seconds, atMost(0.05))
	p.find("The same for a new thread as the crowd gathers, with its sandbox's start", percentile(first, 99), seconds, nil)
	p.find("Cores in use, with Postgres and sandboxes", cores, rounded, nil)
	return nil
}

func (p *probing) coresInUse(ctx context.Context, window time.Duration) (float64, error) {
	before := p.server.processorTimes()
	err := pause(ctx, window)
	return p.server.processorTimes().since(before).total() / window.Seconds(), err
}

// liveSandboxes leaves a process in each of many sandboxes, and then has all of them work.
func (p *probing) liveSandboxes(ctx context.Context) error {
	if err := p.start(ctx, p.runner.layout); err != nil {
		return err
	}
	step := func() (float64, error) {
		s, err := p.keepBusy(ctx, newLanes(1), p.commandTask(countCommand, p.steps), 0, p.scaled(p.window)/10)
		return percentile(s.times(func(turn played) time.Duration { return turn.took }), 50), err
	}
	alone, err := step()
	if err != nil {
		return err
	}
	before, err := measureFootprint()
	if err != nil {
		return err
	}
	lanes := newLanes(p.sandboxes)
	if err := p.playEach(ctx, lanes, usualWidth, p.commandTask("setsid sleep 3600 >/dev/null 2>&1 & echo $! >/tmp/sleeper", 1)); err != nil {
		return err
	}
	after, err := measureFootprint()
	if err != nil {
		return err
	}
	beside, err := step()
	if err != nil {
		return err
	}
	if err := p.playEach(ctx, lanes, len(lanes), p.commandTask("kill -0 $(cat /tmp/sleeper)", 1)); err != nil {
		return err
	}
	sleepers := slices.DeleteFunc(descendants(), func(pid int) bool { return statusOf(pid)["Name"] != "sleep" })
	p.find("Sandboxes with a live process, after a command in all at once", float64(len(sleepers)), count, atLeast(float64(p.sandboxes)))
	p.find("Memory for each", float64(after.bytes-before.bytes)/float64(p.sandboxes), megabytes, nil)
	p.find("A command step beside them, against one alone", beside/alone, factor, nil)
	return nil
}

// restingThreads gives each of very many threads a turn, and lets them rest.
func (p *probing) restingThreads(ctx context.Context) error {
	if err := p.start(ctx, p.runner.layout); err != nil {
		return err
	}
	var memory [2]footprint
	for i, threads := range []int{0, p.sleepers} {
		err := p.playEach(ctx, newLanes(threads), usualWidth, p.textTask(pace{}))
		if err == nil {
			err = pause(ctx, p.idleTime)
		}
		if err == nil {
			memory[i], err = measureFootprint()
		}
		if err != nil {
			return err
		}
	}
	postgres := float64(memory[1].postgres - memory[0].postgres)
	p.find(fmt.Sprintf("Memory for %d idle threads", p.sleepers), float64(memory[1].bytes-memory[0].bytes)-postgres, megabytes, atMost(100e6))
	p.find("Beside that, what Postgres caches of them", postgres, megabytes, nil)
	return nil
}
