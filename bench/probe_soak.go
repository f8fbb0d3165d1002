package main

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// longSoak makes, uses and deletes threads for a long time. What Spindle holds at rest afterwards is set against what it held
// after a short while of the same, by when its pools and caches have filled.
func (p *probing) longSoak(ctx context.Context) error {
	if err := p.start(ctx, layout{executors: 1}); err != nil {
		return err
	}
	var held [2]holdings
	var threads int
	for i, window := range []time.Duration{p.scaled(p.soak) / 15, p.scaled(p.soak)} {
		var err error
		if threads, err = p.churn(ctx, window); err != nil {
			return err
		}
		if err := pause(ctx, 9*p.idleTime); err != nil {
			return err
		}
		if held[i], err = p.server.holdings(ctx); err != nil {
			return err
		}
	}
	before, after := held[0], held[1]
	p.find(fmt.Sprintf("Threads made, used and deleted in %v", p.scaled(p.soak)), float64(threads), count, nil)
	// Idle connections come and go, each with its goroutines and descriptors.
	p.find(fmt.Sprintf("Goroutines, from %.0f", before.goroutines), after.goroutines, count, atMost(1.1*before.goroutines))
	p.find(fmt.Sprintf("Descriptors, from %.0f", before.descriptors), after.descriptors, count, atMost(1.1*before.descriptors))
	p.find(fmt.Sprintf("Processes but Postgres's, from %.0f", before.processes), after.processes, count, atMost(before.processes))
	p.find("Memory of the services, from "+megabytes(before.memory), after.memory, megabytes, atMost(1.2*before.memory))
	p.find(fmt.Sprintf("Files and folders of executors and checkpoints, from %.0f", before.files), after.files, count, atMost(before.files))
	return nil
}

// churn returns how many threads it went through. Each streams an answer, writes a file and leaves a process behind.
func (p *probing) churn(ctx context.Context, window time.Duration) (threads int, _ error) {
	brief := pace{first: p.pace.first / 5, gap: p.pace.gap, deltas: loadRemarkDeltas}
	tasks := []*task{
		p.textTask(brief),
		p.commandTask("head -c 100000 /dev/urandom >>data; seq 2000", loadCommands),
		p.commandTask("setsid sleep 3600 >/dev/null 2>&1 &", 1),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(usualWidth)
	for began := time.Now(); ctx.Err() == nil && (threads == 0 || time.Since(began) < window); threads++ {
		group.Go(func() error {
			l := &lane{}
			for _, t := range tasks {
				if _, err := p.play(ctx, l, t); err != nil {
					return err
				}
			}
			_, err := p.api.Threads.DeleteThread(ctx, &spindlev1.DeleteThreadRequest{ThreadId: l.id})
			return err
		})
	}
	return threads, group.Wait()
}

// holdings are what a leak would add to.
type holdings struct{ goroutines, descriptors, processes, memory, files float64 }

func (s *server) holdings(ctx context.Context) (h holdings, _ error) {
	for _, one := range s.services {
		goroutines, err := one.goroutines(ctx)
		if err != nil {
			return h, err
		}
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", one.pid))
		if err != nil {
			return h, err
		}
		h.goroutines += goroutines
		h.descriptors += float64(len(descriptors))
		h.memory += float64(statusOf(one.pid).number("RssAnon") << 10)
	}
	for _, pid := range descendants() {
		if !isPostgres(pid) {
			h.processes++
		}
	}
	err := filepath.WalkDir(filepath.Dir(s.home), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "postgres" || entry.Name() == "nats") {
			return filepath.SkipDir
		}
		h.files++
		return err
	})
	return h, err
}

func (s service) goroutines(ctx context.Context) (total float64, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.profiler+"/debug/pprof/goroutine?debug=1", nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = fmt.Fscanf(response.Body, "goroutine profile: total %g", &total)
	return total, err
}
