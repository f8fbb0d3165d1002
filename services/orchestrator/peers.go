package orchestrator

import (
	"context"
	"errors"
	"net/url"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/features/websearch"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
)

// peers holds the orchestrator's connections. Only Postgres has to be up at the start.
type peers struct {
	store     *store.Store
	siblings  *siblings.Set
	shares    *share.Client
	roster    *roster.Roster
	facts     jetstream.JetStream
	sampler   *model.Client
	executor  *sandbox.Client
	records   metadatav1.DirectoryServiceClient
	directory *auth.Directory
	vault     metadatav1.VaultServiceClient
	tenants   *tenants.Cache
	searx     *websearch.SearXNG // Nil if the operator has none.
	conn      *grpc.ClientConn   // To the metadata service.
}

// connect returns peers that must be closed, after an error too.
func connect(ctx context.Context, config Config) (p *peers, err error) {
	p = &peers{}
	if config.SearXNG != "" {
		p.searx = &websearch.SearXNG{Transport: config.Outbound.Transport(), Logger: config.Logger}
		if p.searx.URL, err = url.Parse(config.SearXNG); err != nil {
			return p, errors.New("the address of SearXNG is not a URL")
		}
	}
	if p.conn, err = config.Mesh.Dial(config.Metadata); err != nil {
		return p, err
	}
	p.conn.Connect()
	p.records = metadatav1.NewDirectoryServiceClient(rpc.Hedged(p.conn))
	p.directory = auth.NewDirectory(auth.Config{Source: p.records, Transport: config.Outbound.Transport(), IssuerInterval: config.IssuerInterval, Logger: config.Logger})
	p.tenants = tenants.NewCache(metadatav1.NewMetadataServiceClient(rpc.Hedged(p.conn)))
	if p.facts, err = facts.Connect(config.NATSURL, config.NATSCA, "spindle-orchestrator"); err != nil {
		return p, err
	}
	if p.store, err = store.Open(ctx, config.PostgresURL, config.Advertise, config.Lease, config.Logger); err != nil {
		return p, err
	}
	p.siblings = siblings.New(p.store, config.Mesh)
	p.shares = share.New(share.Config{LiveNodes: p.store.LiveNodes, Dial: p.siblings.Conn})
	p.roster, err = roster.Load(ctx, roster.Config{Table: p.store, Mesh: config.Mesh, Patience: config.Patience, Logger: config.Logger})
	// A request's patience has room for an executor to be found lost, and replaced.
	p.executor = &sandbox.Client{Pool: placement.NewPool(p.store, p.roster, p.shares), Allowance: p.tenants.Allowance, Patience: 2 * config.Patience, QueueTimeout: config.QueueTimeout}
	p.executor.UserCommandTimeout, p.executor.TreeTimeout = config.UserCommandTimeout, config.TreeTimeout
	p.vault = metadatav1.NewVaultServiceClient(p.conn)
	p.executor.Network = sandbox.Network{Tenant: p.tenants.Known, Operator: config.Policy.GetRequirements(), Vault: p.vault}
	p.executor.Library = library.New(metadatav1.NewSkillStoreServiceClient(rpc.Hedged(p.conn)), config.SkillsDirs)
	p.sampler = model.NewClient(p.roster, config.Patience, func(tenant uuid.UUID) int64 { return p.tenants.Known(tenant).GetSecretsRevision() })
	return p, err
}

func (p *peers) close() (err error) {
	if p.searx != nil {
		p.searx.Transport.CloseIdleConnections()
	}
	if p.roster != nil {
		p.roster.Close()
	}
	if p.store != nil {
		p.siblings.Close()
		p.store.Close()
	}
	if p.facts != nil {
		p.facts.Conn().Close()
	}
	if p.conn != nil {
		err = p.conn.Close()
	}
	return err
}
