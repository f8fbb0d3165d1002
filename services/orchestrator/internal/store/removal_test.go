package store

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
)

func openForRemoval(t *testing.T) (s *Store, count func(query string, args ...any) int) {
	s, err := Open(t.Context(), pgtest.NewDatabase(t), "", time.Minute, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, func(query string, args ...any) (n int) {
		t.Helper()
		if err := s.pool.QueryRow(t.Context(), query, args...).Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
}

func TestAShelfOfTheAuditLogKeepsItsNewestEntriesAndPushesOutNoOthers(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	s, _ := openForRemoval(t)
	log, tenant := audit.New(audit.Config{Table: s, Limits: audit.Limits{MaxEntries: 2}}), uuid.New()
	change := func(name string, role spindlev1.AccessRole) {
		log.Begin(audit.NewID(), audit.Method{Name: name, Role: role, Kind: spindlev1.AuditKind_AUDIT_KIND_CHANGE}, audit.Caller{Tenant: tenant}).End(codes.OK, nil)
	}
	change("an admin's", spindlev1.AccessRole_ACCESS_ROLE_ADMIN)
	for _, name := range []string{"first", "second", "third", "fourth"} {
		change(name, spindlev1.AccessRole_ACCESS_ROLE_MEMBER)
	}
	err := errors.Join(log.Flush(t.Context()), log.Trim(t.Context()))
	entries, readErr := s.Audit(t.Context(), AuditFilter{Before: uuid.Max, Terms: []string{}, Limit: 10})
	var kept []string
	for _, entry := range entries {
		kept = append(kept, entry.GetMethod())
	}
	if err != nil || readErr != nil || !slices.Equal(kept, []string{"fourth", "third", "an admin's"}) {
		t.Errorf("it keeps %q: %v, %v", kept, err, readErr)
	}
}

func TestAPurgeCopesWithNewTablesAndManyRows(t *testing.T) {
	t.Parallel()
	s, count := openForRemoval(t)
	if _, err := s.pool.Exec(t.Context(), `CREATE TABLE orchestrator.z_parents (id int PRIMARY KEY, tenant_id uuid);
		CREATE TABLE orchestrator.a_children (parent int REFERENCES orchestrator.z_parents, tenant_id uuid);
		CREATE INDEX ON orchestrator.a_children (parent)`); err != nil {
		t.Fatal(err)
	}
	doomed := uuid.New()
	count(`WITH parents AS (INSERT INTO orchestrator.z_parents SELECT i, CASE i WHEN 0 THEN gen_random_uuid() ELSE $1 END FROM generate_series(0, $2) i RETURNING *),
		children AS (INSERT INTO orchestrator.a_children SELECT * FROM parents RETURNING 1) SELECT count(*) FROM children`, doomed, rowsPerDelete+1)
	for i, want := range []bool{true, true, false} {
		if found, err := s.PurgeTenant(t.Context(), doomed); found != want || err != nil {
			t.Fatalf("call %d gives %v, %v", i, found, err)
		}
	}
	if left := count(`SELECT (SELECT count(*) FROM orchestrator.z_parents) + (SELECT count(*) FROM orchestrator.a_children)`); left != 2 {
		t.Errorf("%d rows are left, and the neighbour had 2", left)
	}
}
