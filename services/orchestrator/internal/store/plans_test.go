package store_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/memory"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	idle     = spindlev1.ThreadState_THREAD_STATE_IDLE
	running  = spindlev1.ThreadState_THREAD_STATE_RUNNING
	archived = spindlev1.ThreadState_THREAD_STATE_ARCHIVED
)

var crowdedTenant = uuid.Max

func numbered(i int) uuid.UUID { return uuid.MustParse(fmt.Sprintf("%032x", i)) }

// crowd gives one tenant threads that are numbered from 1, and the first of them as many events, in turns of ten.
// A thread's summary has its number as its id. Its update time is out of step with that, and often the same as another's.
const crowd = `
CREATE TEMPORARY TABLE crowd AS
SELECT 'ffffffff-ffff-ffff-ffff-ffffffffffff'::uuid AS tenant, i, lpad(to_hex(i), 32, '0')::uuid AS id FROM generate_series(1, %[1]d) i;
INSERT INTO orchestrator.threads (tenant_id, id, internal, ephemeral, epoch, last_seq, state, busy, parked, updated_at, summary, search_text)
SELECT tenant, id, i %% 41 = 0, i %% 43 = 0, 1, %[1]d, CASE i %% %[2]d WHEN 2 THEN 2 WHEN 3 THEN 3 ELSE 1 END, i %% %[2]d = 2, i %% (2 * %[2]d) = 2,
       now() - make_interval(secs => i * 7 %% (%[1]d / 3)), '\x0a24'::bytea || id::text::bytea, ('task ' || i)::bytea
FROM crowd;
INSERT INTO orchestrator.thread_labels
SELECT tenant, id, ('every=' || n)::bytea FROM crowd, unnest('{1, 2, 50, 1000}'::int[]) n WHERE i %% n = 0;
INSERT INTO orchestrator.events
SELECT tenant, lpad('1', 32, '0')::uuid, i, CASE WHEN i %% 2 = 0 THEN lpad(to_hex((i + 9) / 10), 32, '0')::uuid END, '' FROM crowd;
INSERT INTO orchestrator.turns SELECT tenant, lpad('1', 32, '0')::uuid, id, i * 10 - 9, i * 10 FROM crowd WHERE i <= %[1]d / 10;
INSERT INTO orchestrator.audit SELECT id, CASE WHEN i %% 2 = 0 THEN tenant ELSE id END, 0, true, ARRAY['all', i::text], '' FROM crowd;
INSERT INTO orchestrator.environments SELECT tenant, i, CASE WHEN i %% 1000 > 0 THEN id END, id, id, 1, '', '' FROM crowd;
INSERT INTO orchestrator.memories SELECT tenant, id, i %% 1000, 1, '', '' FROM crowd;
ANALYZE`

// newCrowd returns a transaction on a crowd in which one thread in `rarity` is running and one archived, and a store that uses it.
func newCrowd(t *testing.T, threads, rarity int) (*store.Store, pgx.Tx) {
	url := pgtest.NewDatabase(t)
	s, err := store.Open(t.Context(), url, "here", time.Minute, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(s.Close)
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	_, err = conn.Exec(t.Context(), fmt.Sprintf(crowd, threads, rarity))
	check(t, err)
	tx, err := conn.Begin(t.Context())
	check(t, err)
	return s.Through(tx), tx
}

func failure[T any](_ T, err error) error             { return err }
func pageFailure[T, U any](_ T, _ U, err error) error { return err }

func TestPagesAndSweepsReadFewRowsOfACrowd(t *testing.T) {
	t.Parallel()
	const threads, mostRows = 10_000, 1000
	s, tx := newCrowd(t, threads, 1000)
	ctx, long := t.Context(), thread.Key{Tenant: crowdedTenant, ID: numbered(1)}
	reads := map[string]func() error{
		"inbox":         func() error { return pageFailure(s.Inbox(ctx, crowdedTenant, uuid.Nil, 10)) },
		"activity":      func() error { return failure(s.Activity(ctx, crowdedTenant)) },
		"orchestrators": func() error { return failure(s.Orchestrators(ctx)) },
		"unattended":    func() error { return failure(s.Unattended(ctx)) },
		"questions due": func() error { return failure(s.QuestionsDue(ctx)) },
		"addressees":    func() error { return failure(s.Addressees(ctx)) },
		"checkpoints":   func() error { return failure(s.DueCheckpoints(ctx, 10)) },
		"expired":       func() error { return failure(s.Expired(ctx, time.Hour)) },
		"retention":     func() error { return failure(s.IdleThreads(ctx, crowdedTenant, time.Hour, 10)) },
		"heads":         func() error { return failure(s.Heads(ctx, long)) },
		"environments":  func() error { return failure(s.Environments(ctx, crowdedTenant, "", 5)) },
		"memories": func() error {
			return failure(s.Memories(ctx, crowdedTenant, memory.Filter{Agent: new("7"), Kind: memory.Summary, Limit: 1}))
		},
		"owners": func() error { return failure(s.Owners(ctx, long)) },
	}
	for _, either := range []bool{false, true} {
		for name, filter := range map[string]store.ThreadFilter{
			"all":          {States: []spindlev1.ThreadState{idle, running}},
			"running":      {States: []spindlev1.ThreadState{running}},
			"archived":     {States: []spindlev1.ThreadState{archived}},
			"common label": {States: []spindlev1.ThreadState{idle}, Labels: []string{"every=1"}},
			"rare label":   {States: []spindlev1.ThreadState{idle}, Labels: []string{"every=1", "every=1000"}},
			"rare state":   {States: []spindlev1.ThreadState{running}, Labels: []string{"every=1"}},
			"common text":  {States: []spindlev1.ThreadState{idle}, Search: "task"},
			"rare both":    {States: []spindlev1.ThreadState{idle}, Search: "none", Labels: []string{"every=1000"}},
		} {
			filter.ByUpdate, filter.Limit = either, 6
			reads[fmt.Sprint("threads: ", name, ", by update: ", either)] = func() error { return failure(s.Threads(ctx, crowdedTenant, filter)) }
		}
		stuck := store.RunningFilter{ParkedToo: either, UnchangedSince: time.Now(), Limit: 10}
		reads[fmt.Sprint("stuck, parked too: ", either)] = func() error { return failure(s.RunningThreads(ctx, stuck)) }
		entries := store.AuditFilter{Tenant: uuid.NullUUID{UUID: crowdedTenant, Valid: either}, Before: uuid.Max, Terms: []string{"all"}, Limit: 10}
		reads[fmt.Sprint("audit, of one tenant: ", either)] = func() error { return failure(s.Audit(ctx, entries)) }
		page := store.Page{Size: 10, NewestFirst: either}
		reads[fmt.Sprint("items, newest first: ", either)] = func() error { return pageFailure(s.Items(ctx, long, uuid.NullUUID{}, page)) }
		reads[fmt.Sprint("turns, newest first: ", either)] = func() error { return pageFailure(s.Turns(ctx, long, page)) }
	}
	pgtest.ExpectFewRows(t, tx, mostRows, reads)
}

func TestEveryFilterPagesThroughJustItsThreadsInOrder(t *testing.T) {
	t.Parallel()
	const threads, rarity = 300, 5
	s, _ := newCrowd(t, threads, rarity)
	rapid.Check(t, func(t *rapid.T) {
		every := rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 50, 1000}), 0, 2).Draw(t, "labels")
		filter := store.ThreadFilter{
			States: rapid.SampledFrom([][]spindlev1.ThreadState{{idle, running}, {idle}, {running}, {archived}}).Draw(t, "states"),
			Search: rapid.SampledFrom([]string{"", "", "TASK 1", "7"}).Draw(t, "search"), ByUpdate: rapid.Bool().Draw(t, "by update"),
			Limit: rapid.SampledFrom([]int32{5, 40}).Draw(t, "limit"),
		}
		for _, n := range every {
			filter.Labels = append(filter.Labels, fmt.Sprint("every=", n))
		}
		var want, got []uuid.UUID
		for i := threads; i > 0; i-- {
			state := cmp.Or(map[int]spindlev1.ThreadState{2: running, 3: archived}[i%rarity], idle)
			if i%41 != 0 && i%43 != 0 && slices.Contains(filter.States, state) && !slices.ContainsFunc(every, func(n int) bool { return i%n != 0 }) &&
				strings.Contains(fmt.Sprint("TASK ", i), filter.Search) {
				want = append(want, numbered(i))
			}
		}
		if age := func(id uuid.UUID) int { return (int(id[14])<<8 + int(id[15])) * 7 % (threads / 3) }; filter.ByUpdate {
			slices.SortStableFunc(want, func(a, b uuid.UUID) int { return age(a) - age(b) })
		}
		for more := true; more; {
			page, err := s.Threads(t.Context(), crowdedTenant, filter)
			if err != nil {
				t.Fatal(err)
			}
			for _, listed := range page {
				filter.Before, filter.BeforeTime = uuid.MustParse(listed.GetId()), listed.GetUpdateTime().AsTime()
				got = append(got, filter.Before)
			}
			more = len(page) == int(filter.Limit)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
