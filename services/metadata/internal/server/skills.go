package server

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type skillStore struct {
	metadatav1.UnimplementedSkillStoreServiceServer
	*Server
}

// Skills returns the service that keeps tenants' skills and plugins.
func (s *Server) Skills() metadatav1.SkillStoreServiceServer { return skillStore{Server: s} }

func (s skillStore) PutSkill(ctx context.Context, request *metadatav1.PutSkillRequest) (*spindlev1.Skill, error) {
	skill := request.GetSkill()
	if skill.GetName() == "" || len(skill.GetFiles()) == 0 {
		return nil, invalid(errors.New("a skill needs a name and files"))
	}
	return forTenant(ctx, s.Server, request, "skill "+skill.GetName()+" not found", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Skill, error) {
		return skill, s.store.PutSkill(ctx, tenant, skill)
	})
}

func (s skillStore) GetSkill(ctx context.Context, request *metadatav1.GetSkillRequest) (*spindlev1.Skill, error) {
	return forTenant(ctx, s.Server, request, "skill "+request.GetName()+" not found", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Skill, error) {
		return s.store.Skill(ctx, tenant, request.GetName())
	})
}

func (s skillStore) ListSkills(ctx context.Context, request *metadatav1.ListSkillsRequest) (*metadatav1.ListSkillsResponse, error) {
	return forTenant(ctx, s.Server, request, "tenant not found", func(ctx context.Context, tenant uuid.UUID) (*metadatav1.ListSkillsResponse, error) {
		return s.store.Skills(ctx, tenant, request.GetKnownVersion())
	})
}

func (s skillStore) DeleteSkill(ctx context.Context, request *metadatav1.DeleteSkillRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, s.Server, request, "skill "+request.GetName()+" not found", func(ctx context.Context, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, s.store.DeleteSkill(ctx, tenant, request.GetName())
	})
}
