// Package vitals looks at what an orchestrator depends on when its metrics are scraped, and at no other time.
package vitals

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/spindle/spindle/internal/facts"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/stuck"
)

const (
	// probeTimeout is well within Prometheus's default for a scrape.
	probeTimeout = 3 * time.Second
	// turnsExamined bounds a scrape's cost. Those are the oldest threads that have run for long.
	turnsExamined = 200
)

var (
	upGauge    = prometheus.NewDesc("spindle_dependency_up", "Whether this node gets an answer.", []string{"dependency"}, nil)
	factsGauge = prometheus.NewDesc("spindle_facts_waiting", "The cluster's facts that are not stored yet.", []string{"place"}, nil)
	stuckGauge = prometheus.NewDesc("spindle_turns_stuck", "The cluster's running turns that have logged nothing for ten minutes.", []string{"cause"}, nil)
)

// A Collector is a prometheus.Collector. What it cannot find out, it leaves out.
type Collector struct {
	Store     *store.Store
	Facts     jetstream.JetStream
	Directory *auth.Directory
}

// Describe is part of prometheus.Collector.
func (Collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{upGauge, factsGauge, stuckGauge} {
		descriptions <- description
	}
}

type reporter chan<- prometheus.Metric

func (r reporter) report(gauge *prometheus.Desc, value int64, label string) {
	r <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(value), label)
}

// answered reports a dependency's state, and returns it.
func (r reporter) answered(dependency string, err error) bool {
	var up int64
	if err == nil {
		up = 1
	}
	r.report(upGauge, up, dependency)
	return err == nil
}

// Collect is part of prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	r := reporter(metrics)
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() { r.answered("metadata", c.Directory.Refresh(ctx)) })
	probes.Go(func() {
		if waiting, err := facts.Unstored(ctx, c.Facts); r.answered("nats", err) {
			r.report(factsGauge, waiting, "nats")
		}
	})
	if waiting, err := c.Store.FactsWaiting(ctx); r.answered("postgres", err) {
		r.report(factsGauge, waiting, "outbox")
		c.countStuck(ctx, r)
	}
}

func (c Collector) countStuck(ctx context.Context, r reporter) {
	found, err := stuck.Finder{Store: c.Store, TenantName: c.Directory.NameOf}.Find(ctx, store.RunningFilter{UnchangedSince: time.Now().Add(-stuck.Silence), Limit: turnsExamined})
	if err != nil {
		return
	}
	counts := map[spindlev1.StuckCause]int64{
		spindlev1.StuckCause_STUCK_CAUSE_WORK: 0, spindlev1.StuckCause_STUCK_CAUSE_NO_OWNER: 0,
		spindlev1.StuckCause_STUCK_CAUSE_EXECUTOR: 0, spindlev1.StuckCause_STUCK_CAUSE_SHARE: 0,
	}
	for _, turn := range found.GetTurns() {
		counts[turn.GetCause()]++
	}
	for cause, count := range counts {
		r.report(stuckGauge, count, strings.ToLower(strings.TrimPrefix(cause.String(), "STUCK_CAUSE_")))
	}
}
