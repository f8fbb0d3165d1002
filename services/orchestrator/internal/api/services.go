package api

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/access"
	"github.com/spindle/spindle/services/orchestrator/internal/api/agents"
	"github.com/spindle/spindle/services/orchestrator/internal/api/environments"
	"github.com/spindle/spindle/services/orchestrator/internal/api/inspect"
	"github.com/spindle/spindle/services/orchestrator/internal/api/nodes"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/api/reports"
	"github.com/spindle/spindle/services/orchestrator/internal/api/secrets"
	"github.com/spindle/spindle/services/orchestrator/internal/api/threads"
	"github.com/spindle/spindle/services/orchestrator/internal/api/tools"
)

const metadataTimeout = 30 * time.Second

// bounded gives each call to the metadata service a deadline.
type bounded struct{ grpc.ClientConnInterface }

func (b bounded) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	return b.ClientConnInterface.Invoke(ctx, method, request, response, options...)
}

func (s *server) registerServices(serving context.Context) {
	// Hedging would repeat a long query, and a deletion that is repeated finds nothing.
	hedged, plain := bounded{rpc.Hedged(s.Metadata)}, bounded{s.Metadata}
	records, vault := metadatav1.NewMetadataServiceClient(hedged), metadatav1.NewVaultServiceClient(plain)
	receipts := &once.Receipts{Store: s.Store}
	inspector := inspect.Inspector{Store: s.Store, Sessions: s.Sessions, Settings: s.Settings, Admission: s.Admission}
	ofSecrets := secrets.Service{Vault: vault, Store: s.Store, Sessions: s.Sessions, Sampler: s.Sampler, Tenants: s.Tenants}
	s.environments = environments.Service{
		Store: s.Store, Workspaces: s.Workspaces, Executor: s.Executor, Settings: s.Settings, Tenants: s.Tenants, Admission: s.Admission, Receipts: receipts,
	}

	// These may need a thread's owner, to whose cluster port other nodes forward.
	for _, on := range []*grpc.Server{s.grpc, s.cluster} {
		s.environments.Register(on)
		ofSecrets.Register(on)
		threads.Service{
			Store: s.Store, Sessions: s.Sessions, Feeds: s.Feeds, Courier: s.Courier, Extensions: s.Extensions, Settings: s.Settings,
			Sampler: s.Sampler, Tenants: s.Tenants, Admission: s.Admission, Inspector: inspector, Receipts: receipts,
			Metadata: records, Workspaces: s.Workspaces, Environments: s.environments, Secrets: ofSecrets,
		}.Register(on)
		tools.Service{
			Store: s.Store, Sessions: s.Sessions, Settings: s.Settings, Tenants: s.Tenants, Inspector: inspector, Receipts: receipts,
			Vault: vault, Shelf: metadatav1.NewSkillStoreServiceClient(plain), Library: s.Executor.Library,
		}.Register(on)
	}
	agents.Service{Store: s.Store, Metadata: records, Settings: s.Settings, Sampler: s.Sampler, Tenants: s.Tenants, Receipts: receipts}.Register(s.grpc)
	access.Service{Records: metadatav1.NewDirectoryServiceClient(hedged), Directory: s.Directory, Tenants: s.Tenants, Receipts: receipts}.Register(s.grpc)
	reports.Service{
		Store: s.Store, Settings: s.Settings, Tenants: s.Tenants, Directory: s.Directory, Audit: s.Audit, Dispatcher: s.Dispatcher,
		Webhooks: metadatav1.NewWebhookStoreServiceClient(plain), Facts: records, Stats: metadatav1.NewMetadataServiceClient(plain),
	}.Register(s.grpc)
	nodes.Service{
		Store: s.Store, Roster: s.Roster, Siblings: s.Siblings, Shares: s.Shares, Feeds: s.Feeds, Courier: s.Courier,
		Directory: s.Directory, Receipts: receipts, Lease: s.Lease, Stop: s.Stop, Serving: serving,
	}.Register(s.grpc, s.cluster)
}
