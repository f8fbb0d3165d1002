package roster

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var (
	membersGauge  = prometheus.NewDesc("spindle_members", "Samplers and executors on record.", []string{"role", "state"}, nil)
	capacityGauge = prometheus.NewDesc("spindle_executor_capacity", "Threads that may work on an executor at once.", []string{"executor"}, nil)
	loadGauge     = prometheus.NewDesc("spindle_executor_load", "Threads that work on an executor.", []string{"executor"}, nil)
	pendingGauge  = prometheus.NewDesc("spindle_executor_pending_checkpoints", "Checkpoints that an executor has yet to upload.", []string{"executor"}, nil)
)

// Describe is part of prometheus.Collector.
func (*Roster) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{membersGauge, capacityGauge, loadGauge, pendingGauge} {
		descriptions <- description
	}
}

// Collect is part of prometheus.Collector. Every node reports the whole cluster.
func (r *Roster) Collect(metrics chan<- prometheus.Metric) {
	report := func(gauge *prometheus.Desc, value int32, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(value), labels...)
	}
	for role, name := range map[spindlev1.MemberRole]string{
		spindlev1.MemberRole_MEMBER_ROLE_SAMPLER: "sampler", spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR: "executor",
	} {
		counts := map[spindlev1.MemberState]int32{spindlev1.MemberState_MEMBER_STATE_SERVING: 0}
		for _, m := range r.Members(role) {
			counts[m.GetState()]++
			if role == spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR && m.Life.Err() == nil {
				report(capacityGauge, m.GetCapacity(), m.GetId())
				report(loadGauge, m.GetLoad(), m.GetId())
				report(pendingGauge, m.GetPendingCheckpoints(), m.GetId())
			}
		}
		for state, count := range counts {
			report(membersGauge, count, name, strings.ToLower(strings.TrimPrefix(state.String(), "MEMBER_STATE_")))
		}
	}
}
