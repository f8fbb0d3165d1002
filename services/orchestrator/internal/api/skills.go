package api

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spindle/spindle/internal/skill"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/skills"
)

const skillsTimeout = 30 * time.Second

// skillService checks the skills of the caller's tenant, and has the metadata service keep them.
type skillService struct {
	spindlev1.UnimplementedSkillServiceServer
	*Config
}

// forTenant bounds a call to the metadata service.
func forTenant[Response any](ctx context.Context, call func(ctx context.Context, tenant string) (Response, error)) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, skillsTimeout)
	defer cancel()
	return call(ctx, auth.From(ctx).Tenant.String())
}

func (s *skillService) PutSkill(ctx context.Context, request *spindlev1.PutSkillRequest) (*spindlev1.Skill, error) {
	bundled, err := skill.Bundle(request.GetFiles(), request.GetDefaultName())
	if err != nil {
		return nil, fault.Invalid("files", "%v", err)
	}
	bundled.Scope = spindlev1.SkillScope_SKILL_SCOPE_TENANT
	return forTenant(ctx, func(ctx context.Context, tenant string) (*spindlev1.Skill, error) {
		defer s.Executor.Library.Changed(tenant)
		return s.Skills.PutSkill(ctx, &metadatav1.PutSkillRequest{TenantId: tenant, Skill: bundled})
	})
}

func (s *skillService) GetSkill(ctx context.Context, request *spindlev1.GetSkillRequest) (*spindlev1.Skill, error) {
	return forTenant(ctx, func(ctx context.Context, tenant string) (*spindlev1.Skill, error) {
		return s.Skills.GetSkill(ctx, &metadatav1.GetSkillRequest{TenantId: tenant, Name: request.GetName()})
	})
}

func (s *skillService) ListSkills(ctx context.Context, _ *spindlev1.ListSkillsRequest) (*spindlev1.ListSkillsResponse, error) {
	return forTenant(ctx, func(ctx context.Context, tenant string) (*spindlev1.ListSkillsResponse, error) {
		listed, err := s.Skills.ListSkills(ctx, &metadatav1.ListSkillsRequest{TenantId: tenant})
		return &spindlev1.ListSkillsResponse{Skills: listed.GetSkills()}, err
	})
}

func (s *skillService) DeleteSkill(ctx context.Context, request *spindlev1.DeleteSkillRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, func(ctx context.Context, tenant string) (*emptypb.Empty, error) {
		defer s.Executor.Library.Changed(tenant)
		return s.Skills.DeleteSkill(ctx, &metadatav1.DeleteSkillRequest{TenantId: tenant, Name: request.GetName()})
	})
}

func (s *skillService) ListThreadSkills(ctx context.Context, request *spindlev1.ListThreadSkillsRequest) (*spindlev1.ListThreadSkillsResponse, error) {
	key := threadKey(ctx, request.GetThreadId())
	sandboxes, err := s.onlookers(ctx, key, request.GetCwd())
	if err != nil {
		return nil, err
	}
	done, err := s.Admission.AdmitInspection(ctx, key, len(sandboxes), quotasOf(ctx))
	if err != nil {
		return nil, err
	}
	defer done()
	return skills.List(ctx, s.Executor.Library, key.Tenant.String(), sandboxes)
}
