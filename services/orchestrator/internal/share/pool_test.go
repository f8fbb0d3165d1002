package share

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
)

// A model plays one pool, whose tickets are returned in the order of their grants.
type model struct {
	*pool
	capacity int32
	running  []*ticket
	order    []*ticket
	arrivals int64
}

func newModel(capacity int32) *model {
	return &model{pool: &pool{parties: map[string]*party{}}, capacity: capacity}
}

func (m *model) arrive(n int, tenant string, weight int32, batch bool) (last *ticket) {
	for range n {
		m.arrivals++
		last = &ticket{Ticket: &clusterv1.Ticket{Tenant: tenant, Weight: weight, Batch: batch, Units: 1, Capacity: m.capacity, SinceUnixMicros: m.arrivals}}
		m.add(last)
		m.fill()
	}
	return last
}

func (m *model) fill() {
	for t := m.grant(m.pool); t != nil; t = m.grant(m.pool) {
		m.running, m.order = append(m.running, t), append(m.order, t)
	}
}

func (m *model) finish(i int) {
	m.remove(m.running[i])
	m.running = slices.Delete(m.running, i, i+1)
	m.fill()
}

// next finishes n tickets, and counts by tenant those that are granted meanwhile.
func (m *model) next(n int) map[string]int {
	counts, from := map[string]int{}, len(m.order)
	for range n {
		m.finish(0)
	}
	for _, t := range m.order[from:] {
		counts[t.GetTenant()]++
	}
	return counts
}

func TestATenantBesideAThousandQueuedWaitsForOneRequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, heavyIsBatch := newModel(rapid.Int32Range(1, 16).Draw(t, "capacity")), rapid.Bool().Draw(t, "batch")
		lightIsBatch := heavyIsBatch && rapid.Bool().Draw(t, "both")
		m.arrive(1000, "heavy", 1, heavyIsBatch)
		finishAny := func() { m.finish(rapid.IntRange(0, len(m.running)-1).Draw(t, "finished")) }
		for range 20 {
			light := m.arrive(1, "light", 1, lightIsBatch)
			if finishAny(); !light.held {
				t.Fatal("it is still waiting after a request has ended")
			}
			for i := 0; i < 10 && m.running[len(m.running)-1] != light && slices.Contains(m.running, light); i++ {
				finishAny()
			}
			if i := slices.Index(m.running, light); i >= 0 {
				m.finish(i)
			}
			if m.capacity == 1 && m.running[0].GetTenant() != "heavy" {
				t.Fatal("the other has been passed over")
			}
		}
	})
}

func TestGrantsFollowTheWeightsWhateverTheWorkIsCalled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const grants = 600
		m, weights, total := newModel(1), rapid.SliceOfN(rapid.Int32Range(1, 5), 2, 4).Draw(t, "weights"), int32(0)
		for i, weight := range weights {
			m.arrive(2*grants, fmt.Sprint(i), weight, rapid.Bool().Draw(t, "batch"))
			total += weight
		}
		counts := m.next(grants)
		for i, weight := range weights {
			if fair := grants * float64(weight) / float64(total); math.Abs(float64(counts[fmt.Sprint(i)])-fair) > float64((interactiveLead+2)*weight) {
				t.Fatalf("tenant %d has %v, and its share is %.0f", i, counts, fair)
			}
		}
	})
}

func TestLongRequestsTakeNoMoreThanTheirShare(t *testing.T) {
	m := newModel(8)
	m.arrive(100, "slow", 1, false)
	m.arrive(1000, "quick", 3, false)
	for i := range 500 { // One of the slow ends for each fifty of the quick.
		ends := map[bool]string{true: "slow", false: "quick"}[i%50 == 0 || m.heldBy("quick") == 0 || i < 8]
		m.finish(slices.IndexFunc(m.running, func(t *ticket) bool { return t.GetTenant() == ends }))
	}
	if slow, quick := m.heldBy("slow"), m.heldBy("quick"); slow != 2 || quick != 6 {
		t.Errorf("they hold %d and %d", slow, quick)
	}
}

func TestInteractiveWorkGoesFirstAndBatchWorkGoesOn(t *testing.T) {
	m := newModel(1)
	m.arrive(10, "one", 1, true)
	m.arrive(20, "one", 1, false)
	m.next(19)
	var order strings.Builder
	for _, granted := range m.order {
		order.WriteString(map[bool]string{true: "b", false: "i"}[granted.GetBatch()])
	}
	if want := "biiiiiiiibiiiiiiiibi"; order.String() != want {
		t.Errorf("got %s, want %s", order.String(), want)
	}

	m = newModel(1)
	m.arrive(10, "batch", 1, true)
	m.arrive(interactiveLead, "interactive", 1, false)
	if got := m.next(interactiveLead); got["batch"] != 0 {
		t.Errorf("another tenant's batch work went first: %v", got)
	}
}

func TestTenantsThatComeAndGoStarveNobody(t *testing.T) {
	m := newModel(1)
	m.arrive(100, "steady", 1, true)
	latest, steady := map[string]*ticket{}, 0
	for range 90 {
		for _, tenant := range []string{"a", "b"} {
			if latest[tenant] == nil || latest[tenant].held && m.running[0] != latest[tenant] {
				latest[tenant] = m.arrive(1, tenant, 1, false)
			}
		}
		steady += m.next(1)["steady"]
	}
	if steady < 25 {
		t.Errorf("it had %d grants of 90", steady)
	}
}

func TestAPoolIsNeverOverCapacityNorIdleWhileOneWaits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, waiting := newModel(rapid.Int32Range(1, 5).Draw(t, "capacity")), []*ticket(nil)
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				waiting = append(waiting, m.arrive(1, rapid.StringMatching("[abc]").Draw(t, "tenant"), rapid.Int32Range(0, 3).Draw(t, "weight"), rapid.Bool().Draw(t, "batch")))
			},
			"finish": func(t *rapid.T) {
				if len(m.running) > 0 {
					m.finish(rapid.IntRange(0, len(m.running)-1).Draw(t, "which"))
				}
			},
			"give up": func(t *rapid.T) {
				if len(waiting) > 0 {
					i := rapid.IntRange(0, len(waiting)-1).Draw(t, "which")
					m.remove(waiting[i])
					waiting = slices.Delete(waiting, i, i+1)
				}
			},
			"": func(t *rapid.T) {
				waiting = slices.DeleteFunc(waiting, func(one *ticket) bool { return one.held })
				if int(m.held) != len(m.running) || m.held > m.capacity || len(waiting) > 0 && m.held < m.capacity || m.tickets != len(m.running)+len(waiting) {
					t.Fatalf("%d are held of %d, and %d wait", m.held, m.capacity, len(waiting))
				}
			},
		})
	})
}

func BenchmarkGrant(b *testing.B) {
	for _, queued := range []int{10, 10_000} {
		b.Run(fmt.Sprint(queued, " queued by each of 50 tenants"), func(b *testing.B) {
			m := newModel(64)
			for tenant := range 50 {
				m.arrive(queued, fmt.Sprint(tenant), 1, false)
			}
			for b.Loop() {
				m.order = m.order[:0]
				m.arrive(1, m.running[0].GetTenant(), 1, false)
				m.finish(0)
			}
		})
	}
}
