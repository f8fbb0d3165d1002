package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// spreadSlots is so few that slots run out before the cores do.
const spreadSlots = 2

// spread has more tasks waiting than 1, 2 and 4 executors have slots for. Each is a new thread with one slow command.
func (p *probing) spread(ctx context.Context) error {
	var single float64
	for _, executors := range []int{1, 2, 4} {
		if err := p.start(ctx, layout{executors: executors, slots: spreadSlots}); err != nil {
			return err
		}
		rate, loads, err := p.fillSlots(ctx, executors*spreadSlots)
		if err != nil {
			return err
		}
		if len(loads) != executors {
			return fmt.Errorf("%d of %d executors are members", len(loads), executors)
		}
		if executors == 1 {
			single = rate
			p.find(fmt.Sprintf("Turns a second on one executor with %d slots", spreadSlots), rate, rounded, nil)
			continue
		}
		p.find(fmt.Sprintf("On %d, against one", executors), rate/single, factor, atLeast(0.9*float64(executors)))
		p.find("The idlest one's work, against the busiest's", slices.Min(loads)/slices.Max(loads), factor, atLeast(0.8))
	}
	return nil
}

// fillSlots returns the turns a second, and for each executor the sum of its loads as they were seen meanwhile.
func (p *probing) fillSlots(ctx context.Context, slots int) (rate float64, _ []float64, _ error) {
	work := p.commandTask(fmt.Sprint("sleep ", p.pace.first.Seconds()), 1)
	lanes := newLanes(slots * p.repeats(20))
	loads, done := map[string]float64{}, make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(done)
		began := time.Now()
		err := p.playEach(ctx, lanes, 2*slots, work)
		rate = float64(len(lanes)) / time.Since(began).Seconds()
		return err
	})
	group.Go(func() error { return p.watchLoads(ctx, loads, done) })
	err := group.Wait()
	return rate, slices.Collect(maps.Values(loads)), err
}

func (p *probing) watchLoads(ctx context.Context, loads map[string]float64, done <-chan struct{}) error {
	for {
		list, err := p.api.Members.ListMembers(ctx, &spindlev1.ListMembersRequest{})
		if err != nil {
			return err
		}
		for _, member := range list.GetMembers() {
			if member.GetRole() == spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR {
				loads[member.GetId()] += float64(member.GetLoad())
			}
		}
		select {
		case <-done:
			return nil
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// costs divides what each part of a busy cluster uses among the steps, and then among the deltas of paced answers.
func (p *probing) costs(ctx context.Context) error {
	if err := p.start(ctx, layout{executors: 1}); err != nil {
		return err
	}
	lanes, work := newLanes(p.busyThreads), p.commandTask(countCommand, p.steps)
	if err := p.playEach(ctx, lanes, usualWidth, work); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	if err := p.costsOf(ctx, "a step", p.steps, lanes, work); err != nil {
		return err
	}
	answer := p.textTask(p.pace)
	answer.bare = true
	return p.costsOf(ctx, "a streamed token", p.pace.deltas, newLanes(p.crowd/2), answer)
}

func (p *probing) costsOf(ctx context.Context, one string, inTurn int, lanes []*lane, work *task) error {
	before, err := p.server.readMeters(ctx)
	if err != nil {
		return err
	}
	s, err := p.keepBusy(ctx, lanes, work, work.pace.length(), p.scaled(p.window)/2)
	if err != nil {
		return err
	}
	after, err := p.server.readMeters(ctx)
	if err != nil {
		return err
	}
	all, used := float64(len(s.turns)*inTurn), after.processor.since(before.processor)
	for _, part := range slices.Sorted(maps.Keys(used)) {
		p.find(fmt.Sprintf("Processor time of %s: %s", one, part), used[part]/all, seconds, nil)
	}
	if work.pace == (pace{}) {
		p.find("Transactions that write, for "+one, (after.transactions-before.transactions)/all, rounded, nil)
		p.find("WAL of "+one, (after.wal-before.wal)/all, kilobytes, nil)
		p.find("The database's growth by "+one, (after.stored-before.stored)/all, kilobytes, nil)
		p.find("Messages to NATS for a turn, with acknowledgements", (after.messages-before.messages)/float64(len(s.turns)), rounded, nil)
	}
	return nil
}

// meters only go up.
type meters struct {
	processor                           processorTimes
	transactions, wal, stored, messages float64
}

func (c *cluster) readMeters(ctx context.Context) (m meters, _ error) {
	conn, err := pgx.Connect(ctx, c.postgres.URL("postgres"))
	if err != nil {
		return m, err
	}
	defer conn.Close(ctx)
	state, err := c.broker.Varz(nil)
	if err != nil {
		return m, err
	}
	m.processor, m.messages = c.processorTimes(), float64(state.InMsgs)
	err = conn.QueryRow(ctx, `SELECT pg_current_xact_id()::text::float8, (pg_current_wal_lsn() - '0/0')::float8, pg_database_size(current_database())::float8`).
		Scan(&m.transactions, &m.wal, &m.stored)
	return m, err
}
