package audit

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// flakyTable keeps what Postgres would. It can fail before a write, or after it.
type flakyTable struct {
	Table
	rows         map[string]Record
	lose, report bool
}

func (f *flakyTable) PutAudit(_ context.Context, records ...Record) error {
	for _, record := range records {
		if id := record.Entry.GetId(); !f.lose && !f.rows[id].Final {
			f.rows[id] = record
		}
	}
	if f.lose || f.report {
		return errors.New("an outage")
	}
	return nil
}

func (f *flakyTable) total() (calls int) {
	for _, row := range f.rows {
		calls += int(row.Entry.GetCount())
	}
	return calls
}

func method(name string) Method {
	return MethodOf(spindlev1.File_spindle_v1_api_proto.Services().ByName("ThreadService").Methods().ByName(protoreflect.Name(name)))
}

func call(log *Log, tenant uuid.UUID, name, threadID string, outcome codes.Code) {
	c := log.Begin(NewID(), method(name), Caller{Tenant: tenant})
	c.About(&spindlev1.GetThreadRequest{ThreadId: threadID})
	c.End(outcome, nil)
}

func TestEveryCallIsCountedOnceThroughAnyOutage(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		table := &flakyTable{rows: map[string]Record{}}
		log, calls := New(Config{Table: table}), 0
		rt.Repeat(map[string]func(*rapid.T){
			"call": func(rt *rapid.T) {
				calls++
				call(log, uuid.Max, rapid.SampledFrom([]string{"GetThread", "SubmitInput"}).Draw(rt, "method"), rapid.StringMatching("[ab]").Draw(rt, "thread"),
					rapid.SampledFrom([]codes.Code{codes.OK, codes.NotFound, codes.PermissionDenied}).Draw(rt, "outcome"))
			},
			"flush": func(rt *rapid.T) {
				table.lose, table.report = rapid.Bool().Draw(rt, "lose"), rapid.Bool().Draw(rt, "report")
				_ = log.Flush(t.Context())
			},
		})
		table.lose, table.report = false, false
		if err := log.Flush(t.Context()); err != nil || table.total() != calls {
			rt.Fatalf("%d calls are counted as %d: %v", calls, table.total(), err)
		}
	})
}

func TestAFloodLosesOnlyItsOwnDetail(t *testing.T) {
	captest.Cap(t)
	table := &flakyTable{rows: map[string]Record{}}
	log, flood := New(Config{Table: table}), 3*maxWaiting
	for i := range flood {
		call(log, uuid.Max, []string{"GetThread", "SubmitInput"}[i%2], strconv.Itoa(i), codes.NotFound)
	}
	call(log, uuid.Nil, "GetThread", strings.Repeat("é", maxValueBytes), codes.OK)
	if err := log.Flush(t.Context()); err != nil || len(table.rows) != maxWaiting+3 || table.total() != flood+1 {
		t.Fatalf("%d calls are %d entries that count %d: %v", flood+1, len(table.rows), table.total(), err)
	}
	for _, row := range table.rows {
		if got := row.Entry.GetSubject()["thread_id"]; row.Shelf.Tenant == uuid.Nil && got != strings.Repeat("é", maxValueBytes/2) {
			t.Errorf("the neighbour's subject is %q", got)
		}
	}
}
