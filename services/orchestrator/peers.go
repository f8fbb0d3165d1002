package orchestrator

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

// peers holds the orchestrator's connections. Only Postgres has to be up at the start.
type peers struct {
	store    *store.Store
	roster   *roster.Roster
	facts    jetstream.JetStream
	sampler  *model.Client
	executor *sandbox.Client
	metadata metadatav1.MetadataServiceClient
	conns    []*grpc.ClientConn
}

// connect returns peers that must be closed, after an error too.
func connect(ctx context.Context, config Config) (p *peers, err error) {
	p = &peers{}
	for _, target := range []string{config.Executor, config.Metadata} {
		conn, err := config.Mesh.Dial(target)
		if err != nil {
			return p, err
		}
		conn.Connect()
		p.conns = append(p.conns, conn)
	}
	p.executor = sandbox.NewClient(p.conns[0], config.Patience)
	p.metadata = metadatav1.NewMetadataServiceClient(rpc.Hedged(p.conns[1]))
	if p.facts, err = facts.Connect(config.NATSURL, config.NATSCA, "spindle-orchestrator"); err != nil {
		return p, err
	}
	if p.store, err = store.Open(ctx, config.PostgresURL, config.Advertise, config.Lease, config.Logger); err != nil {
		return p, err
	}
	p.roster, err = roster.Load(ctx, roster.Config{Table: p.store, Mesh: config.Mesh, Patience: config.Patience, Logger: config.Logger})
	p.sampler = model.NewClient(p.roster, config.Patience)
	return p, err
}

func (p *peers) close() (err error) {
	if p.roster != nil {
		p.roster.Close()
	}
	if p.store != nil {
		p.store.Close()
	}
	if p.facts != nil {
		p.facts.Conn().Close()
	}
	for _, conn := range p.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}
