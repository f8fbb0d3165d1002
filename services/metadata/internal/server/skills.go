package server

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

type skillStore struct {
	metadatav1.UnimplementedSkillStoreServiceServer
	server *Server
}

// Skills returns the service that keeps tenants' skills and plugins.
func (s *Server) Skills() metadatav1.SkillStoreServiceServer { return &skillStore{server: s} }

// onShelf runs a query for the tenant of a request.
func onShelf[T any](ctx context.Context, s *skillStore, tenantID, what string, query func(context.Context, *store.Store, uuid.UUID) (*T, error)) (*T, error) {
	tenant, err := store.ParseID("tenant_id", tenantID)
	if err != nil {
		return nil, invalid(err)
	}
	return read(ctx, s.server, what+" not found", func(ctx context.Context) (*T, error) { return query(ctx, s.server.store, tenant) })
}

func (s *skillStore) PutSkill(ctx context.Context, request *metadatav1.PutSkillRequest) (*spindlev1.Skill, error) {
	skill := request.GetSkill()
	if skill.GetName() == "" || len(skill.GetFiles()) == 0 {
		return nil, invalid(errors.New("a skill needs a name and files"))
	}
	return onShelf(ctx, s, request.GetTenantId(), "skill "+skill.GetName(), func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*spindlev1.Skill, error) {
		return skill, in.PutSkill(ctx, tenant, skill)
	})
}

func (s *skillStore) GetSkill(ctx context.Context, request *metadatav1.GetSkillRequest) (*spindlev1.Skill, error) {
	return onShelf(ctx, s, request.GetTenantId(), "skill "+request.GetName(), func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*spindlev1.Skill, error) {
		return in.Skill(ctx, tenant, request.GetName())
	})
}

func (s *skillStore) ListSkills(ctx context.Context, request *metadatav1.ListSkillsRequest) (*metadatav1.ListSkillsResponse, error) {
	return onShelf(ctx, s, request.GetTenantId(), "tenant", func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*metadatav1.ListSkillsResponse, error) {
		return in.Skills(ctx, tenant, request.GetKnownVersion())
	})
}

func (s *skillStore) DeleteSkill(ctx context.Context, request *metadatav1.DeleteSkillRequest) (*emptypb.Empty, error) {
	return onShelf(ctx, s, request.GetTenantId(), "skill "+request.GetName(), func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, in.DeleteSkill(ctx, tenant, request.GetName())
	})
}
