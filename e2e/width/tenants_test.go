package width_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// addTenant makes one whose threads expire, and an admin's key for it.
func (s *site) addTenant(name string) error {
	allowance := &spindlev1.Allowance{ThreadRetention: durationpb.New(30 * 24 * time.Hour)}
	if _, err := s.Client.Tenants.CreateTenant(s.b.Context(), &spindlev1.CreateTenantRequest{Name: name, Allowance: allowance}); err != nil {
		return err
	}
	_, err := s.Client.CreateKey(s.b.Context(), &spindlev1.CreateKeyRequest{Tenant: name, Name: "admin", Role: spindlev1.AccessRole_ACCESS_ROLE_ADMIN})
	return err
}

// BenchmarkTenants has 100 and 1,000 tenants, each with a key and a retention.
func BenchmarkTenants(b *testing.B) {
	p := newPair(b, 100, func(s *site) {
		var adding errgroup.Group
		adding.SetLimit(50)
		for i := range s.size {
			adding.Go(func() error { return s.addTenant(fmt.Sprint("tenant-", i)) })
		}
		must(s.b, adding.Wait())
		s.thread = s.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
	})
	p.time("grpc/turn", func(s *site) { s.say(s.thread.GetId(), "Hello") })
	p.time("grpc/create", func(s *site) { must(s.b, s.addTenant(fmt.Sprint("new-", time.Now().UnixNano()))) })
	p.time("rest/page", func(s *site) { s.get("/v1/tenants", "tenant-1") })
	p.time("rest/get", func(s *site) { s.get("/v1/tenants/tenant-42", "tenant-42") })
	p.time("rest/audit", func(s *site) { s.get("/v1/audit", "CreateKey") })
	p.time("cli/list-all", func(s *site) { s.cli("tenant-99", "tenant", "list") })
	p.time("console/charts", func(s *site) { s.get("/console/charts", "Charts") })
	p.measure("idle-second", idleSecond)
}

// idleSecond returns the processor time that the server and its Postgres take in a second without requests.
func idleSecond(s *site) time.Duration {
	const seconds = 5 // The period of the slowest frequent chore.
	before := s.processorTimes()
	time.Sleep(seconds * time.Second)
	var spent time.Duration
	for thread, after := range s.processorTimes() {
		spent += after - before[thread]
	}
	return spent / seconds
}

func (s *site) processorTimes() map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, pid := range append(s.Descendants(), s.PID()) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			var spent time.Duration
			stat, _ := os.ReadFile(thread)
			if _, err := fmt.Sscan(string(stat), &spent); err == nil { // Or else it has ended.
				times[thread] = spent
			}
		}
	}
	return times
}
