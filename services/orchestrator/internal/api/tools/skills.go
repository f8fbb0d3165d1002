package tools

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spindle/spindle/internal/skill"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/skills"
)

func (s *server) PutSkill(ctx context.Context, request *spindlev1.PutSkillRequest) (*spindlev1.Skill, error) {
	bundled, err := skill.Bundle(request.GetFiles(), request.GetDefaultName())
	if err != nil {
		return nil, fault.Invalid("files", "%v", err)
	}
	bundled.Scope = spindlev1.SkillScope_SKILL_SCOPE_TENANT
	defer s.Library.Changed(caller.TenantID(ctx))
	return s.Shelf.PutSkill(ctx, &metadatav1.PutSkillRequest{TenantId: caller.TenantID(ctx), Skill: bundled})
}

func (s *server) GetSkill(ctx context.Context, request *spindlev1.GetSkillRequest) (*spindlev1.Skill, error) {
	return s.Shelf.GetSkill(ctx, &metadatav1.GetSkillRequest{TenantId: caller.TenantID(ctx), Name: request.GetName()})
}

func (s *server) ListSkills(ctx context.Context, _ *spindlev1.ListSkillsRequest) (*spindlev1.ListSkillsResponse, error) {
	listed, err := s.Shelf.ListSkills(ctx, &metadatav1.ListSkillsRequest{TenantId: caller.TenantID(ctx)})
	return &spindlev1.ListSkillsResponse{Skills: listed.GetSkills()}, err
}

func (s *server) DeleteSkill(ctx context.Context, request *spindlev1.DeleteSkillRequest) (*emptypb.Empty, error) {
	defer s.Library.Changed(caller.TenantID(ctx))
	return s.Shelf.DeleteSkill(ctx, &metadatav1.DeleteSkillRequest{TenantId: caller.TenantID(ctx), Name: request.GetName()})
}

func (s *server) ListThreadSkills(ctx context.Context, request *spindlev1.ListThreadSkillsRequest) (*spindlev1.ListThreadSkillsResponse, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	sandboxes, done, err := s.Inspector.ReadOnly(ctx, key, request.GetCwd())
	if err != nil {
		return nil, err
	}
	defer done()
	return skills.List(ctx, s.Library, key.Tenant.String(), sandboxes)
}
