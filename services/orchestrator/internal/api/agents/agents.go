// Package agents serves what a tenant's threads are made from: its agents and its configuration, the models on offer, and what agents remember.
package agents

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/url"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// maxSharedBytes bounds an agent, and a tenant's policy, which every one of its turns records.
const maxSharedBytes = 1 << 20

// Service is what the handlers stand on.
type Service struct {
	Store    *store.Store
	Metadata metadatav1.MetadataServiceClient
	Settings *settings.Resolver
	Sampler  *model.Client
	Tenants  *tenants.Cache
	Receipts *once.Receipts
}

type server struct {
	Service
	spindlev1.UnimplementedAgentServiceServer
	spindlev1.UnimplementedConfigurationServiceServer
	spindlev1.UnimplementedModelServiceServer
	spindlev1.UnimplementedMemoryServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	handlers := &server{Service: s}
	spindlev1.RegisterAgentServiceServer(on, handlers)
	spindlev1.RegisterConfigurationServiceServer(on, handlers)
	spindlev1.RegisterModelServiceServer(on, handlers)
	spindlev1.RegisterMemoryServiceServer(on, handlers)
}

func (s *server) PutAgent(ctx context.Context, request *spindlev1.PutAgentRequest) (*spindlev1.Agent, error) {
	return once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (*spindlev1.Agent, error) {
		tenant, err := s.GetConfiguration(ctx, nil)
		if err != nil {
			return nil, err
		}
		spec := request.GetSpec()
		if err := cmp.Or(s.checkShared(ctx, spec, tenant.GetPolicy()), fault.Within("environment", checkAgentEnvironment(ctx, spec.GetEnvironment()))); err != nil {
			return nil, fault.Within("spec", err)
		}
		return s.Metadata.PutAgent(ctx, &metadatav1.PutAgentRequest{TenantId: caller.TenantID(ctx), Name: request.GetName(), Spec: spec})
	})
}

// shared is settings that many threads will have.
type shared interface {
	proto.Message
	GetSettings() *spindlev1.Settings
	GetProfiles() map[string]*spindlev1.Settings
}

// checkShared takes the tenant's policy if that comes before what it checks.
func (s *server) checkShared(ctx context.Context, given shared, tenant *spindlev1.Policy) error {
	if proto.Size(given) > maxSharedBytes {
		return fault.Invalid("", "it may have at most %d MiB, with all its profiles", maxSharedBytes>>20)
	}
	return settings.ValidateWithProfiles(given.GetSettings(), given.GetProfiles(), []*spindlev1.Policy{s.Settings.Operator, tenant}, func(layer *spindlev1.Settings) error {
		if err := caller.CheckLayer(ctx, layer); err != nil || layer.GetModelProvider() == "" {
			return err
		}
		_, err := s.Sampler.Catalog(caller.Tenant(ctx)).Lookup(ctx, layer.GetModelProvider(), cmp.Or(layer.GetModel(), s.Settings.Usual.GetModel()))
		return settings.BlameProvider(err)
	})
}

func checkAgentEnvironment(ctx context.Context, spec *spindlev1.EnvironmentSpec) error {
	if spec.GetUpload() != nil {
		return fault.Invalid("upload", "an agent cannot hold an upload: give it a git URL, or upload when you create the thread")
	}
	if remote, err := url.Parse(spec.GetGit().GetUrl()); err != nil || remote.User != nil {
		return fault.Invalid("git.url", "it must be a URL with no user or password, since every key of the tenant can read an agent")
	}
	return caller.CheckEnvironment(ctx, spec)
}

func (s *server) GetAgent(ctx context.Context, request *spindlev1.GetAgentRequest) (*spindlev1.Agent, error) {
	return s.Metadata.GetAgent(ctx, &metadatav1.GetAgentRequest{TenantId: caller.TenantID(ctx), Name: request.GetName(), Version: request.GetVersion()})
}

func (s *server) ListAgents(ctx context.Context, request *spindlev1.ListAgentsRequest) (*spindlev1.ListAgentsResponse, error) {
	return s.ListAgentVersions(ctx, &spindlev1.ListAgentVersionsRequest{PageSize: request.GetPageSize(), PageToken: request.GetPageToken()})
}

func (s *server) ListAgentVersions(ctx context.Context, request *spindlev1.ListAgentVersionsRequest) (*spindlev1.ListAgentsResponse, error) {
	return s.Metadata.ListAgents(ctx, &metadatav1.ListAgentsRequest{
		TenantId: caller.TenantID(ctx), Name: request.GetName(), PageSize: request.GetPageSize(), PageToken: request.GetPageToken(),
	})
}

func (s *server) DeleteAgent(ctx context.Context, request *spindlev1.DeleteAgentRequest) (*emptypb.Empty, error) {
	return once.Elsewhere(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*emptypb.Empty, error) {
		id := cmp.Or(receipt, &thread.Receipt{Key: rand.Text()}).Key
		return s.Metadata.DeleteAgent(ctx, &metadatav1.DeleteAgentRequest{TenantId: caller.TenantID(ctx), Name: request.GetName(), RequestId: []byte(id)})
	})
}

func (s *server) GetConfiguration(ctx context.Context, _ *spindlev1.GetConfigurationRequest) (*spindlev1.TenantConfiguration, error) {
	found, err := s.Metadata.CheckConfigurations(ctx, &metadatav1.CheckConfigurationsRequest{Versions: map[string]int64{caller.TenantID(ctx): tenants.NoVersion}})
	return found.GetChanged()[caller.TenantID(ctx)], err
}

func (s *server) PutConfiguration(ctx context.Context, request *spindlev1.PutConfigurationRequest) (*spindlev1.TenantConfiguration, error) {
	return once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (*spindlev1.TenantConfiguration, error) {
		if err := s.checkShared(ctx, request.GetPolicy(), nil); err != nil {
			return nil, fault.Within("policy", err)
		}
		stored, err := s.Metadata.PutConfiguration(ctx, &metadatav1.PutConfigurationRequest{
			TenantId: caller.TenantID(ctx), Policy: request.GetPolicy(), ExpectedVersion: request.ExpectedVersion,
		})
		if err == nil {
			s.Tenants.Offer(caller.Tenant(ctx), stored)
		}
		return stored, err
	})
}
