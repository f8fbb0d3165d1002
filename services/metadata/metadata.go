// Package metadata is the service that keeps tenants, their keys and the facts of their turns.
package metadata

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/metadata/internal/ingest"
	"github.com/spindle/spindle/services/metadata/internal/retry"
	"github.com/spindle/spindle/services/metadata/internal/sealing"
	"github.com/spindle/spindle/services/metadata/internal/server"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

// Config is what the metadata service needs.
type Config struct {
	// Listener is closed by Run.
	Listener    net.Listener
	Mesh        rpc.Mesh
	PostgresURL string
	NATSURL     string
	// NATSCA, if set, is a PEM file with the authority of NATS's certificate.
	NATSCA string
	// OperatorKey, if set, becomes the operator's key of the tenant "default",
	// in place of the one that an earlier start configured.
	OperatorKey string
	// Alone says that no other process has a key to configure, so one that was replaced is not stale if it comes again.
	Alone bool
	// EncryptionKey has the keys of tenants' secrets, with commas between them. The first encrypts. With none, no secret can be stored or read.
	EncryptionKey string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Run serves until ctx ends. It waits for a Postgres or a NATS that is down,
// and fails only on what waiting cannot cure, such as a wrong password for Postgres.
func Run(ctx context.Context, c Config) error {
	defer c.Listener.Close()
	if c.PostgresURL == "" || c.NATSURL == "" {
		return errors.New("the metadata service needs the URLs of both Postgres and NATS")
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	keys, err := sealing.Parse(c.EncryptionKey)
	if err != nil {
		return err
	}
	js, err := facts.Connect(c.NATSURL, c.NATSCA, "spindle-metadata")
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	api, grpcServer := server.New(c.Logger), c.Mesh.NewServer()
	metadatav1.RegisterMetadataServiceServer(grpcServer, api)
	metadatav1.RegisterVaultServiceServer(grpcServer, api.Vault(keys))
	metadatav1.RegisterWebhookStoreServiceServer(grpcServer, api.Webhooks(keys))
	metadatav1.RegisterSkillStoreServiceServer(grpcServer, api.Skills())
	metadatav1.RegisterDirectoryServiceServer(grpcServer, api.Directory())

	var opened *store.Store
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return rpc.Serve(ctx, grpcServer, c.Listener) })
	group.Go(func() (err error) {
		if opened, err = c.openStore(ctx); opened != nil {
			api.Use(opened)
			if has, err := opened.HasOperator(ctx); err == nil && !has {
				c.Logger.Warn("no operator's key works: make one with `spindle bootstrap`")
			}
			group.Go(func() error {
				ingest.SumUp(ctx, opened, c.Logger)
				return nil
			})
			ingest.Run(ctx, js, opened, c.Logger)
		}
		return err
	})
	err = group.Wait()
	if opened != nil {
		opened.Close()
	}
	return err
}

// openStore returns neither a store nor an error if ctx ends first.
func (c Config) openStore(ctx context.Context) (*store.Store, error) {
	var refusal error
	opened, _ := retry.Until(ctx, c.Logger, "Postgres", func() (*store.Store, error) {
		opened, err := c.openWithKey(ctx)
		if err != nil && ctx.Err() == nil && !store.IsOutage(err) {
			refusal, err = err, nil
		}
		return opened, err
	})
	return opened, refusal
}

func (c Config) openWithKey(ctx context.Context) (*store.Store, error) {
	opened, err := store.Open(ctx, c.PostgresURL)
	if err != nil || c.OperatorKey == "" {
		return opened, err
	}
	works, err := opened.SetOperatorKey(ctx, c.OperatorKey, c.Alone)
	if err != nil {
		opened.Close()
		return nil, err
	}
	if !works {
		c.Logger.Warn("the key in SPINDLE_TOKEN has been replaced, revoked or has expired, and does not work: set a new one, or none")
	}
	return opened, nil
}
