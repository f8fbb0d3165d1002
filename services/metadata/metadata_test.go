package metadata_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/localpg"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/natstest"
	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata"
)

func newConfig(t *testing.T) metadata.Config {
	t.Helper()
	return metadata.Config{PostgresURL: pgtest.NewDatabase(t), NATSURL: natstest.Start(t)}
}

func TestTheOperatorsKeyFollowsTheConfiguration(t *testing.T) {
	t.Parallel()
	config, tenants := newConfig(t), map[string]bool{}
	for _, step := range []struct {
		configured, good, bad string
		alone                 bool
	}{
		{"a", "a", "", false},
		{"a", "a", "b", false},
		{"b", "b", "a", false},
		{"a", "b", "a", false}, // A replica with stale settings undoes no rotation.
		{"", "b", "", false},
		{"c", "c", "b", true},
		{"b", "b", "c", true},
	} {
		config.OperatorKey, config.Alone = step.configured, step.alone
		s := start(t, config)
		principal := must(s.resolve(step.good))(t)
		if _, err := s.resolve(step.bad); status.Code(err) != codes.NotFound || !principal.GetOperator() {
			t.Errorf("%+v: got %v and %v", step, principal, err)
		}
		tenants[principal.GetTenantId()] = true
		s.stop()
	}
	if len(tenants) != 1 {
		t.Errorf("the default tenant changed: %v", tenants)
	}
}

func TestFactsAreStoredOnceAndBadOnesDropped(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	s, p := start(t, config), newPublisher(t, config.NATSURL)
	first := p.publish(anyFact())
	repeat, late := proto.CloneOf(first), anyFact()
	repeat.Model, late.EndTime = "changed", &timestamppb.Timestamp{Seconds: 1 << 60}
	s.awaitFact(first)
	p.publish(repeat)
	p.raw([]byte("\xff\xff"))
	p.raw(nil)
	p.publish(late)
	s.awaitFact(p.publish(p.publish(anyFact())))
	s.awaitFact(first)
	s.awaitLog("dropped a malformed fact", 3)
	eventually(t, func() error {
		if n := p.unacknowledged(); n > 0 {
			return fmt.Errorf("%d messages are not acknowledged", n)
		}
		return nil
	})
	_, err := s.GetFact(t.Context(), &metadatav1.GetFactRequest{TenantId: uuid.NewString(), TurnId: first.GetTurnId()})
	if status.Code(err) != codes.NotFound {
		t.Errorf("another tenant got %v", err)
	}
}

func TestPagesCoverEveryFactOnceNewestFirst(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	p, tenant, threads := newPublisher(t, config.NATSURL), uuid.NewString(), []string{uuid.NewString(), uuid.NewString()}
	p.publish(newFact(uuid.NewString(), threads[0], time.Now()))
	var all []*spindlev1.TurnFact
	for i := range 60 {
		// Threes share a microsecond, which is as fine as Postgres is.
		all = append(all, p.publish(newFact(tenant, threads[i%2], time.Unix(1e9, int64(i/3*1000+i%3*400)))))
	}
	s := start(t, config)
	s.awaitFact(all[len(all)-1])
	rapid.Check(t, func(rt *rapid.T) {
		query := &spindlev1.ListFactsRequest{
			PageSize: rapid.SampledFrom([]int32{0, 7, 10, 30, 1000}).Draw(rt, "size"),
			ThreadId: rapid.SampledFrom([]string{"", threads[0]}).Draw(rt, "thread"),
		}
		var got []*spindlev1.TurnFact
		for more := true; more; more = query.GetPageToken() != "" {
			page, err := s.ListFacts(t.Context(), &metadatav1.ListFactsRequest{TenantId: tenant, Query: query})
			if err != nil || len(page.GetFacts()) == 0 {
				rt.Fatal(page, err)
			}
			got, query.PageToken = append(got, page.GetFacts()...), page.GetNextPageToken()
		}
		want := slices.DeleteFunc(slices.Clone(all), func(f *spindlev1.TurnFact) bool { return !strings.HasPrefix(f.GetThreadId(), query.GetThreadId()) })
		order := func(f *spindlev1.TurnFact) string {
			return fmt.Sprint(f.GetStartTime().AsTime().UnixMicro(), f.GetTurnId())
		}
		slices.SortFunc(want, func(a, b *spindlev1.TurnFact) int { return strings.Compare(order(b), order(a)) })
		if !slices.EqualFunc(got, want, func(a, b *spindlev1.TurnFact) bool { return proto.Equal(a, b) }) {
			rt.Fatalf("got %d facts, want %d in order", len(got), len(want))
		}
	})
}

func TestMalformedRequestsNameTheirField(t *testing.T) {
	t.Parallel()
	s, id := start(t, newConfig(t)), uuid.NewString()
	check := func(field string, err error) {
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	for query, field := range map[*spindlev1.ListFactsRequest]string{
		{PageToken: "?"}: "page_token", {PageToken: "AAAA"}: "page_token", {PageToken: strings.Repeat("f", 32)}: "page_token",
		{PageSize: -1}: "page_size", {ThreadId: "x"}: "thread_id",
	} {
		_, err := s.ListFacts(t.Context(), &metadatav1.ListFactsRequest{TenantId: id, Query: query})
		check(field, err)
	}
	_, err := s.GetFact(t.Context(), &metadatav1.GetFactRequest{TurnId: id})
	check("tenant_id", err)
	_, err = s.ResolveKey(t.Context(), &metadatav1.ResolveKeyRequest{})
	check("key_sha256", err)
}

func TestOutagesOfNATS(t *testing.T) {
	t.Parallel()
	nats := natstest.NewServer(t)
	nats.Stop()
	s := start(t, metadata.Config{PostgresURL: pgtest.NewDatabase(t), NATSURL: nats.URL, OperatorKey: "k"})
	must(s.resolve("k"))(t)
	var p publisher
	for range 2 {
		nats.Restart()
		p = newPublisher(t, nats.URL)
		s.awaitFact(p.publish(anyFact()))
	}
	if err := p.js.DeleteStream(t.Context(), facts.Stream); err != nil {
		t.Fatal(err)
	}
	s.awaitFact(newPublisher(t, nats.URL).publish(anyFact()))
}

func TestOutagesOfPostgres(t *testing.T) {
	t.Parallel()
	dir := must(os.MkdirTemp("", "pg"))(t) //nolint:usetesting // A socket's path must be short.
	postgres := must(localpg.Start(t.Context(), dir))(t)
	stop := func() {
		if err := postgres.Stop(); err != nil {
			t.Error(err)
		}
	}
	t.Cleanup(func() {
		stop()
		os.RemoveAll(dir)
	})
	stop()
	// The server's own URL does not outlast a restart. The path of its socket does.
	config := metadata.Config{PostgresURL: "postgres:///postgres?user=spindle&port=5432&host=" + dir + "/data", NATSURL: natstest.Start(t)}
	s, p := start(t, config), newPublisher(t, config.NATSURL)
	before := p.publish(anyFact())
	s.awaitLog("waiting for Postgres", 1)
	postgres = must(localpg.Start(t.Context(), dir))(t)
	s.awaitFact(before)

	stop()
	during := p.publish(anyFact())
	s.awaitLog("waiting for Postgres", 2)
	if _, err := s.resolve("k"); status.Code(err) != codes.Unavailable || p.unacknowledged() == 0 {
		t.Errorf("got %v, with %d facts unacknowledged", err, p.unacknowledged())
	}
	postgres = must(localpg.Start(t.Context(), dir))(t)
	s.awaitFact(during)
}

func TestWhatWaitingCannotCureStopsTheService(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	for _, url := range []string{"", "postgres://%", strings.Replace(config.PostgresURL, "test_", "absent_", 1)} {
		config.PostgresURL, config.Listener = url, must(rpc.Listen(t.Context(), "127.0.0.1:0"))(t)
		if err := metadata.Run(t.Context(), config); !strings.Contains(fmt.Sprint(err), "Postgres") {
			t.Errorf("%q: got %v", url, err)
		}
	}
}
