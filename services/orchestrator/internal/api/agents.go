package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/url"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// maxSharedBytes bounds an agent, and a tenant's policy, which every one of its turns records.
const maxSharedBytes = 1 << 20

// agentService checks agents and a tenant's configuration, which the metadata service keeps.
type agentService struct {
	spindlev1.UnimplementedAgentServiceServer
	spindlev1.UnimplementedConfigurationServiceServer
	*Config
	receipts *receipts
}

func (s *agentService) PutAgent(ctx context.Context, request *spindlev1.PutAgentRequest) (*spindlev1.Agent, error) {
	return onceElsewhere(ctx, s.receipts, request, func(*thread.Receipt) (*spindlev1.Agent, error) {
		tenant, err := s.GetConfiguration(ctx, nil)
		if err != nil {
			return nil, err
		}
		spec := request.GetSpec()
		if err := cmp.Or(s.checkShared(ctx, spec, tenant.GetPolicy()), fault.Within("environment", checkAgentEnvironment(ctx, spec.GetEnvironment()))); err != nil {
			return nil, fault.Within("spec", err)
		}
		return askMetadata(ctx, s.Metadata.PutAgent, &metadatav1.PutAgentRequest{TenantId: tenantID(ctx), Name: request.GetName(), Spec: spec})
	})
}

// shared is settings that many threads will have.
type shared interface {
	proto.Message
	GetSettings() *spindlev1.Settings
	GetProfiles() map[string]*spindlev1.Settings
}

// checkShared takes the tenant's policy if that comes before what it checks.
func (s *agentService) checkShared(ctx context.Context, given shared, tenant *spindlev1.Policy) error {
	if proto.Size(given) > maxSharedBytes {
		return fault.Invalid("", "it may have at most %d MiB, with all its profiles", maxSharedBytes>>20)
	}
	return settings.ValidateWithProfiles(given.GetSettings(), given.GetProfiles(), []*spindlev1.Policy{s.Settings.Operator, tenant}, func(layer *spindlev1.Settings) error {
		if err := checkLayer(ctx, layer); err != nil || layer.GetModelProvider() == "" {
			return err
		}
		_, err := s.Sampler.Catalog(auth.From(ctx).Tenant).Lookup(ctx, layer.GetModelProvider(), cmp.Or(layer.GetModel(), s.Settings.Usual.GetModel()))
		return blameProvider("model_provider", err)
	})
}

func checkAgentEnvironment(ctx context.Context, spec *spindlev1.EnvironmentSpec) error {
	if spec.GetUpload() != nil {
		return fault.Invalid("upload", "an agent cannot hold an upload: give it a git URL, or upload when you create the thread")
	}
	if remote, err := url.Parse(spec.GetGit().GetUrl()); err != nil || remote.User != nil {
		return fault.Invalid("git.url", "it must be a URL with no user or password, since every key of the tenant can read an agent")
	}
	return checkSpec(ctx, spec)
}

func (s *agentService) GetAgent(ctx context.Context, request *spindlev1.GetAgentRequest) (*spindlev1.Agent, error) {
	return askMetadata(ctx, s.Metadata.GetAgent, &metadatav1.GetAgentRequest{TenantId: tenantID(ctx), Name: request.GetName(), Version: request.GetVersion()})
}

func (s *agentService) ListAgents(ctx context.Context, request *spindlev1.ListAgentsRequest) (*spindlev1.ListAgentsResponse, error) {
	return s.ListAgentVersions(ctx, &spindlev1.ListAgentVersionsRequest{PageSize: request.GetPageSize(), PageToken: request.GetPageToken()})
}

func (s *agentService) ListAgentVersions(ctx context.Context, request *spindlev1.ListAgentVersionsRequest) (*spindlev1.ListAgentsResponse, error) {
	return askMetadata(ctx, s.Metadata.ListAgents, &metadatav1.ListAgentsRequest{
		TenantId: tenantID(ctx), Name: request.GetName(), PageSize: request.GetPageSize(), PageToken: request.GetPageToken(),
	})
}

func (s *agentService) DeleteAgent(ctx context.Context, request *spindlev1.DeleteAgentRequest) (*emptypb.Empty, error) {
	return onceElsewhere(ctx, s.receipts, request, func(receipt *thread.Receipt) (*emptypb.Empty, error) {
		id := cmp.Or(receipt, &thread.Receipt{Key: rand.Text()}).Key
		return askMetadata(ctx, s.Metadata.DeleteAgent, &metadatav1.DeleteAgentRequest{TenantId: tenantID(ctx), Name: request.GetName(), RequestId: []byte(id)})
	})
}

func (s *agentService) GetConfiguration(ctx context.Context, _ *spindlev1.GetConfigurationRequest) (*spindlev1.TenantConfiguration, error) {
	found, err := askMetadata(ctx, s.Metadata.CheckConfigurations, &metadatav1.CheckConfigurationsRequest{Versions: map[string]int64{tenantID(ctx): tenants.NoVersion}})
	return found.GetChanged()[tenantID(ctx)], err
}

func (s *agentService) PutConfiguration(ctx context.Context, request *spindlev1.PutConfigurationRequest) (*spindlev1.TenantConfiguration, error) {
	return onceElsewhere(ctx, s.receipts, request, func(*thread.Receipt) (*spindlev1.TenantConfiguration, error) {
		if err := s.checkShared(ctx, request.GetPolicy(), nil); err != nil {
			return nil, fault.Within("policy", err)
		}
		stored, err := askMetadata(ctx, s.Metadata.PutConfiguration, &metadatav1.PutConfigurationRequest{
			TenantId: tenantID(ctx), Policy: request.GetPolicy(), ExpectedVersion: request.ExpectedVersion,
		})
		if err == nil {
			s.Tenants.Offer(auth.From(ctx).Tenant, stored)
		}
		return stored, err
	})
}

// chooseAgent returns nil for no choice.
func (s *threadService) chooseAgent(ctx context.Context, choice *spindlev1.AgentChoice) (*spindlev1.Agent, error) {
	if choice == nil {
		return nil, nil
	}
	agent, err := askMetadata(ctx, s.Metadata.GetAgent, &metadatav1.GetAgentRequest{TenantId: tenantID(ctx), Name: choice.GetName(), Version: choice.GetVersion()})
	if status.Code(err) == codes.NotFound {
		return nil, fault.Invalid("agent", "%s", status.Convert(err).Message())
	}
	return agent, err
}

// copyAgent stores with a thread all that its turns need of an agent.
func copyAgent(ctx context.Context, blobs extension.Blobs, agent *spindlev1.Agent) (*spindlev1.AgentCopy, error) {
	spec := proto.CloneOf(agent.GetSpec())
	spec.Environment = nil
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	if err != nil {
		return nil, err
	}
	sha256, err := blobs.Put(ctx, encoded)
	return &spindlev1.AgentCopy{Name: agent.GetName(), Version: agent.GetVersion(), Sha256: sha256}, err
}
