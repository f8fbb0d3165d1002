package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/memory"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// Every transaction here writes a job's row before any memory's, and so waits for the others of its scope.

const (
	memoryJobsPerSweep, memoryJobsPerTenant = 256, 4
	turnsPerMemoryJob                       = 256
)

var mergedKinds = []int16{int16(memory.Handbook), int16(memory.Summary)}

func decodeMemory(row db.OrchestratorMemory) (*spindlev1.Memory, error) {
	decoded := &spindlev1.Memory{
		Id: row.ID.String(), Agent: row.Agent, Kind: spindlev1.MemoryKind(row.Kind), Title: string(row.Title), Text: string(row.Body), CreateTime: timestamppb.New(row.CreatedAt),
	}
	if row.ThreadID.Valid {
		decoded.ThreadId = row.ThreadID.UUID.String()
	}
	return decoded, nil
}

// Memory returns one of a tenant's.
func (s *Store) Memory(ctx context.Context, tenant, id uuid.UUID) (*spindlev1.Memory, error) {
	row, err := s.queries.GetMemory(ctx, db.GetMemoryParams{TenantID: tenant, ID: id})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, fault.NotFound("memory", id)
	} else if err != nil {
		return nil, wrap("read memory", err)
	}
	return decodeMemory(row)
}

// Memories lists a tenant's, newest first. It goes on through an outage until ctx ends.
func (s *Store) Memories(ctx context.Context, tenant uuid.UUID, filter memory.Filter) ([]*spindlev1.Memory, error) {
	var rows []db.OrchestratorMemory
	err := s.persist(ctx, "list memories", func(ctx context.Context) (err error) {
		before, kind := cmp.Or(filter.Before, uuid.Max), int16(filter.Kind)
		if filter.Agent == nil {
			rows, err = s.queries.ListMemories(ctx, db.ListMemoriesParams{TenantID: tenant, BeforeID: before, Kind: kind, MaxRows: filter.Limit})
		} else {
			rows, err = s.queries.ListAgentMemories(ctx, db.ListAgentMemoriesParams{TenantID: tenant, Agent: *filter.Agent, BeforeID: before, Kind: kind, MaxRows: filter.Limit})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return decodeAll(rows, decodeMemory)
}

// TouchMemory notes that a model has read one.
func (s *Store) TouchMemory(ctx context.Context, tenant, id uuid.UUID) error {
	return wrap("touch memory", s.queries.TouchMemory(ctx, db.TouchMemoryParams{TenantID: tenant, ID: id}))
}

// DeleteMemory removes one. What was merged from a note goes with it, as does any merge that is under way.
func (s *Store) DeleteMemory(ctx context.Context, tenant, id uuid.UUID) error {
	found, err := s.Memory(ctx, tenant, id)
	if err != nil {
		return err
	}
	return wrap("delete memory", s.inTransaction(ctx, func(queries *db.Queries) error {
		if found.GetKind() == memory.Note {
			if err := queries.RestartMerge(ctx, db.RestartMergeParams{TenantID: tenant, Agent: found.GetAgent()}); err != nil {
				return err
			}
			if _, err := queries.DeleteMemoriesOfKinds(ctx, db.DeleteMemoriesOfKindsParams{TenantID: tenant, Agent: found.GetAgent(), Kinds: mergedKinds}); err != nil {
				return err
			}
		}
		return queries.DeleteMemory(ctx, db.DeleteMemoryParams{TenantID: tenant, ID: id})
	}))
}

// ResetMemories removes a scope's memories and jobs, and counts the former.
func (s *Store) ResetMemories(ctx context.Context, scope memory.Scope) (deleted int64, _ error) {
	err := s.inTransaction(ctx, func(queries *db.Queries) (err error) {
		if err := queries.DeleteMemoryJobs(ctx, db.DeleteMemoryJobsParams{TenantID: scope.Tenant, Agent: scope.Agent}); err != nil {
			return err
		}
		deleted, err = queries.DeleteMemoriesOfKinds(ctx, db.DeleteMemoriesOfKindsParams{
			TenantID: scope.Tenant, Agent: scope.Agent, Kinds: append([]int16{int16(memory.Note)}, mergedKinds...),
		})
		return err
	})
	return deleted, wrap("reset memories", err)
}

// AddNote stores one, unless its id is taken, and has it merged.
func (s *Store) AddNote(ctx context.Context, scope memory.Scope, plan *storedv1.MemoryPlan, note *spindlev1.Memory) error {
	return s.persist(ctx, "add note", func(ctx context.Context) error {
		return s.inTransaction(ctx, func(queries *db.Queries) error { return addNote(ctx, queries, scope, plan, note) })
	})
}

func addNote(ctx context.Context, queries *db.Queries, scope memory.Scope, plan *storedv1.MemoryPlan, note *spindlev1.Memory) error {
	encoded, err := proto.Marshal(plan)
	if err != nil {
		return err
	}
	err = queries.RequestMerge(ctx, db.RequestMergeParams{TenantID: scope.Tenant, Agent: scope.Agent, Plan: encoded, DelaySeconds: memory.MergeDelay(plan).Seconds()})
	if err != nil {
		return err
	}
	if err := insertMemory(ctx, queries, scope, note); err != nil {
		return err
	}
	return queries.PruneNotes(ctx, db.PruneNotesParams{
		TenantID: scope.Tenant, Agent: scope.Agent, UnusedDays: plan.GetSettings().GetMaxUnusedDays(), Most: plan.GetSettings().GetMaxRawMemoriesForConsolidation(),
	})
}

func insertMemory(ctx context.Context, queries *db.Queries, scope memory.Scope, m *spindlev1.Memory) error {
	from, _ := uuid.Parse(m.GetThreadId()) // Only a note has one.
	_, err := queries.InsertMemory(ctx, db.InsertMemoryParams{
		TenantID: scope.Tenant, ID: uuid.MustParse(m.GetId()), Agent: scope.Agent, Kind: int16(m.GetKind()),
		Title: []byte(m.GetTitle()), Body: []byte(m.GetText()), ThreadID: nullIfZero(from),
	})
	return err
}

// EnrolTurn adds a turn to its thread's job, and puts that off until the thread has rested. It may be repeated.
func (s *Store) EnrolTurn(ctx context.Context, scope memory.Scope, threadID, turnID uuid.UUID, plan *storedv1.MemoryPlan) error {
	encoded, err := proto.Marshal(plan)
	if err != nil {
		return err
	}
	return s.persist(ctx, "enrol turn", func(ctx context.Context) error {
		return s.queries.EnrolTurn(ctx, db.EnrolTurnParams{
			TenantID: scope.Tenant, Agent: scope.Agent, ThreadID: threadID, TurnID: turnID, Plan: encoded,
			DelaySeconds: memory.IdleTime(plan).Seconds(), MostTurns: turnsPerMemoryJob,
		})
	})
}

// TakeMemoryJobs returns some that are due. Each that is not ended or postponed is due again after a pause.
func (s *Store) TakeMemoryJobs(ctx context.Context, pause time.Duration) ([]memory.Job, error) {
	rows, err := s.queries.TakeMemoryJobs(ctx, db.TakeMemoryJobsParams{PauseSeconds: pause.Seconds(), MaxRows: memoryJobsPerSweep, MostPerTenant: memoryJobsPerTenant})
	if err != nil {
		return nil, wrap("take memory jobs", err)
	}
	return decodeAll(rows, func(row db.TakeMemoryJobsRow) (memory.Job, error) {
		job := memory.Job{
			Scope: memory.Scope{Tenant: row.TenantID, Agent: row.Agent}, Thread: row.ThreadID, Turns: row.TurnIds, Plan: &storedv1.MemoryPlan{}, Run: row.RunID, Failures: row.Failures,
		}
		return job, wrap("decode memory job", proto.Unmarshal(row.Plan, job.Plan))
	})
}

// PostponeMemoryJob gives a job another run, later.
func (s *Store) PostponeMemoryJob(ctx context.Context, job memory.Job, delay time.Duration) error {
	return wrap("postpone memory job", s.queries.PostponeMemoryJob(ctx, db.PostponeMemoryJobParams{
		TenantID: job.Tenant, Agent: job.Agent, ThreadID: job.Thread, RunID: job.Run, Failures: job.Failures, DelaySeconds: delay.Seconds(),
	}))
}

// EndMemoryJob stores what a job has made, unless its run is over: a note, or what takes the place of the last merge's. With nothing, that stays.
func (s *Store) EndMemoryJob(ctx context.Context, job memory.Job, made ...*spindlev1.Memory) error {
	end := endMerge
	if job.Thread != uuid.Nil {
		end = endExtraction
	}
	return wrap("end memory job", s.inTransaction(ctx, func(queries *db.Queries) error { return end(ctx, queries, job, made) }))
}

func endExtraction(ctx context.Context, queries *db.Queries, job memory.Job, made []*spindlev1.Memory) error {
	ended, err := queries.EndExtraction(ctx, db.EndExtractionParams{TenantID: job.Tenant, Agent: job.Agent, ThreadID: job.Thread, RunID: job.Run})
	if err != nil || ended == 0 || len(made) == 0 {
		return err
	}
	return addNote(ctx, queries, job.Scope, job.Plan, made[0])
}

func endMerge(ctx context.Context, queries *db.Queries, job memory.Job, made []*spindlev1.Memory) error {
	ended, err := queries.EndMerge(ctx, db.EndMergeParams{TenantID: job.Tenant, Agent: job.Agent, RunID: job.Run, DelaySeconds: memory.MergeDelay(job.Plan).Seconds()})
	if err != nil || ended == 0 || len(made) == 0 {
		return err
	}
	_, err = queries.DeleteMemoriesOfKinds(ctx, db.DeleteMemoriesOfKindsParams{TenantID: job.Tenant, Agent: job.Agent, Kinds: mergedKinds})
	for _, m := range made {
		if err == nil {
			err = insertMemory(ctx, queries, job.Scope, m)
		}
	}
	return err
}
