package server

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

func noAgent(name string, version int64) string {
	if version != 0 {
		return fmt.Sprintf("version %d of agent %s not found", version, name)
	}
	return fmt.Sprintf("agent %s not found", name)
}

// PutAgent implements MetadataService.
func (s *Server) PutAgent(ctx context.Context, request *metadatav1.PutAgentRequest) (*spindlev1.Agent, error) {
	return forTenant(ctx, s, request, "", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Agent, error) {
		return s.store.PutAgent(ctx, tenant, request.GetName(), request.GetSpec())
	})
}

// GetAgent implements MetadataService.
func (s *Server) GetAgent(ctx context.Context, request *metadatav1.GetAgentRequest) (*spindlev1.Agent, error) {
	return forTenant(ctx, s, request, noAgent(request.GetName(), request.GetVersion()), func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Agent, error) {
		return s.store.Agent(ctx, tenant, request.GetName(), request.GetVersion())
	})
}

// DeleteAgent implements MetadataService.
func (s *Server) DeleteAgent(ctx context.Context, request *metadatav1.DeleteAgentRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, s, request, noAgent(request.GetName(), 0), func(ctx context.Context, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, s.store.DeleteAgent(ctx, tenant, request.GetName(), request.GetRequestId())
	})
}

// ListAgents implements MetadataService. A page's token is its last name or, among versions, its last number.
func (s *Server) ListAgents(ctx context.Context, request *metadatav1.ListAgentsRequest) (*spindlev1.ListAgentsResponse, error) {
	name, token, size := request.GetName(), request.GetPageToken(), pageSize(request.GetPageSize())
	before, notNumber := strconv.ParseInt(cmp.Or(token, strconv.Itoa(math.MaxInt32)), 10, 64)
	if name != "" && notNumber != nil || strings.ContainsRune(token, 0) {
		return nil, invalid(store.ErrPageToken)
	}
	return forTenant(ctx, s, request, noAgent(name, 0), func(ctx context.Context, tenant uuid.UUID) (page *spindlev1.ListAgentsResponse, err error) {
		page, tokenAfter := &spindlev1.ListAgentsResponse{}, (*spindlev1.Agent).GetName
		if name == "" {
			page.Agents, err = s.store.Agents(ctx, tenant, token, size+1)
		} else {
			page.Agents, err = s.store.AgentVersions(ctx, tenant, name, before, size+1)
			tokenAfter = func(last *spindlev1.Agent) string { return strconv.FormatInt(last.GetVersion(), 10) }
		}
		page.Agents, page.NextPageToken = pageOf(page.GetAgents(), size, tokenAfter)
		return page, err
	})
}

// PutConfiguration implements MetadataService.
func (s *Server) PutConfiguration(ctx context.Context, request *metadatav1.PutConfigurationRequest) (*spindlev1.TenantConfiguration, error) {
	return forTenant(ctx, s, request, "", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.TenantConfiguration, error) {
		return s.store.PutConfiguration(ctx, tenant, request.GetPolicy(), request.ExpectedVersion)
	})
}

// CheckConfigurations implements MetadataService.
func (s *Server) CheckConfigurations(ctx context.Context, request *metadatav1.CheckConfigurationsRequest) (*metadatav1.CheckConfigurationsResponse, error) {
	known := map[uuid.UUID]int64{}
	for id, version := range request.GetVersions() {
		tenant, err := store.ParseID("versions", id)
		if err != nil {
			return nil, invalid(err)
		}
		known[tenant] = version
	}
	return withStore(ctx, s, "", func(ctx context.Context) (*metadatav1.CheckConfigurationsResponse, error) {
		changed, err := s.store.ChangedConfigurations(ctx, known, request.GetSecretsRevisions())
		return &metadatav1.CheckConfigurationsResponse{Changed: changed}, err
	})
}
