package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// PutAgent returns the agent's newest version, which is a new one unless it had this spec already.
func (s *Store) PutAgent(ctx context.Context, tenant uuid.UUID, name string, spec *spindlev1.AgentSpec) (agent *spindlev1.Agent, _ error) {
	spec = cmp.Or(spec, &spindlev1.AgentSpec{})
	encoded, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, spec) // Nil would be NULL.
	if err != nil {
		return nil, err
	}
	err = s.changeAgent(ctx, tenant, name, func(queries *db.Queries, _ []byte) (err error) {
		agent, err = decodeAgent(queries.GetAgent(ctx, db.GetAgentParams{TenantID: tenant, Name: name}))
		if errors.Is(err, ErrNotFound) || err == nil && !proto.Equal(agent.GetSpec(), spec) {
			agent, err = decodeAgent(queries.InsertAgentVersion(ctx, db.InsertAgentVersionParams{
				TenantID: tenant, Name: name, Description: []byte(spec.GetDescription()), Spec: encoded,
			}))
		}
		return err
	})
	return agent, err
}

// DeleteAgent removes all of an agent's versions, unless this very request has done so before.
func (s *Store) DeleteAgent(ctx context.Context, tenant uuid.UUID, name string, requestID []byte) error {
	return s.changeAgent(ctx, tenant, name, func(queries *db.Queries, deletedBy []byte) error {
		if len(requestID) > 0 && bytes.Equal(deletedBy, requestID) {
			return nil
		}
		deleted, err := queries.DeleteAgent(ctx, db.DeleteAgentParams{TenantID: tenant, Name: name, RequestID: requestID})
		if err == nil && deleted == 0 {
			return ErrNotFound
		}
		return err
	})
}

func (s *Store) changeAgent(ctx context.Context, tenant uuid.UUID, name string, change func(queries *db.Queries, deletedBy []byte) error) error {
	return s.change(ctx, func(queries *db.Queries) error {
		deletedBy, err := queries.LockAgent(ctx, db.LockAgentParams{TenantID: tenant, Name: name})
		if err != nil {
			return err
		}
		return change(queries, deletedBy)
	})
}

// Agent returns one version of an agent or, for zero, its newest.
func (s *Store) Agent(ctx context.Context, tenant uuid.UUID, name string, version int64) (*spindlev1.Agent, error) {
	return decodeAgent(s.queries.GetAgent(ctx, db.GetAgentParams{TenantID: tenant, Name: name, Version: version}))
}

func decodeAgent(row db.MetadataAgentVersion, err error) (*spindlev1.Agent, error) {
	if err != nil {
		return nil, err
	}
	agent := &spindlev1.Agent{Name: row.Name, Version: row.Version, Spec: &spindlev1.AgentSpec{}, CreateTime: timestamppb.New(row.CreateTime)}
	return agent, proto.Unmarshal(row.Spec, agent.GetSpec())
}

// Agents lists the newest versions of those whose names come after one.
func (s *Store) Agents(ctx context.Context, tenant uuid.UUID, after string, limit int32) (agents []*spindlev1.Agent, _ error) {
	rows, err := s.queries.ListAgents(ctx, db.ListAgentsParams{TenantID: tenant, After: after, MaxRows: limit})
	for _, row := range rows {
		agents = append(agents, listedAgent(row))
	}
	return agents, err
}

// AgentVersions lists those before one, newest first.
func (s *Store) AgentVersions(ctx context.Context, tenant uuid.UUID, name string, before int64, limit int32) (agents []*spindlev1.Agent, _ error) {
	rows, err := s.queries.ListAgentVersions(ctx, db.ListAgentVersionsParams{TenantID: tenant, Name: name, Before: before, MaxRows: limit})
	if err == nil && len(rows) == 0 {
		return nil, ErrNotFound
	}
	for _, row := range rows {
		agents = append(agents, listedAgent(db.ListAgentsRow(row)))
	}
	return agents, err
}

func listedAgent(row db.ListAgentsRow) *spindlev1.Agent {
	return &spindlev1.Agent{
		Name: row.Name, Version: row.Version, CreateTime: timestamppb.New(row.CreateTime),
		Spec: &spindlev1.AgentSpec{Description: string(row.Description)},
	}
}
