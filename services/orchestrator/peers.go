package orchestrator

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/facts"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

// peers holds the orchestrator's connections. Only Postgres has to be up at the start.
type peers struct {
	store    *store.Store
	facts    jetstream.JetStream
	sampler  *model.Client
	executor *sandbox.Client
	metadata metadatav1.MetadataServiceClient
	conns    []*grpc.ClientConn
}

// connect returns peers that must be closed, after an error too.
func connect(ctx context.Context, config Config) (p *peers, err error) {
	p = &peers{}
	for _, target := range []string{config.Sampler, config.Executor, config.Metadata} {
		conn, err := config.Mesh.Dial(target)
		if err != nil {
			return p, err
		}
		conn.Connect()
		p.conns = append(p.conns, conn)
	}
	p.sampler = model.NewClient(p.conns[0], config.Patience)
	p.executor = sandbox.NewClient(p.conns[1], config.Patience)
	p.metadata = metadatav1.NewMetadataServiceClient(p.conns[2])
	if p.facts, err = facts.Connect(config.NATSURL, "spindle-orchestrator"); err != nil {
		return p, err
	}
	p.store, err = store.Open(ctx, config.PostgresURL, config.Advertise, config.Lease, config.Logger)
	return p, err
}

func (p *peers) close() (err error) {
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
