// Package cluster runs Spindle's services: all four in one process, with the
// Postgres and the NATS that they need, or one of them alone.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/console"
	"github.com/spindle/spindle/internal/bootstrap"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/localpg"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/orchestrator"
)

const readyTimeout = 2 * time.Minute

// Config describes a cluster in one process.
type Config struct {
	// Listener takes the public API's connections. Run closes it.
	Listener net.Listener
	// TLS, if set, comes from rpc.LoadCertificate, and serves the API.
	TLS *tls.Config
	// Folder keeps all the cluster's state. No sandbox sees it.
	Folder      *Folder
	OperatorKey string
	// EncryptionKey is by default one that the folder keeps.
	EncryptionKey string
	Audit         orchestrator.AuditLimits
	Models        config.File
	Access        Access
	Pool          Pool
	Sandboxes     executor.Sandboxes
	// Proved, if set, is told what this machine can enforce, once a sandbox has run.
	Proved     func(executor.Proof)
	SkillsDirs []string
	Logger     *slog.Logger
	// Outbound and SignIn are as in Settings.
	Outbound *outbound.Route
	SignIn   console.Provider
}

// Run starts a cluster, calls use once the API answers, and stops the cluster
// when use returns. The end of ctx cuts the start short, and is passed on to use.
// If a part of the cluster dies, use's context ends too, and Run returns the reason.
func Run(ctx context.Context, config Config, use func(context.Context, *client.Client) error) (err error) {
	defer config.Listener.Close()
	ctx, parts := newStack(ctx)
	defer func() { err = parts.unwind(err) }()

	shared := Settings{
		ServiceToken: rand.Text(), OperatorKey: config.OperatorKey, Models: config.Models, Access: config.Access, Pool: config.Pool, Sandboxes: config.Sandboxes,
		ExecutorDir: config.Folder.join("executor"), hidden: []string{config.Folder.Path}, TLS: config.TLS, SkillsDirs: config.SkillsDirs, Logger: config.Logger,
		Outbound: config.Outbound, EncryptionKey: config.EncryptionKey, Audit: config.Audit, SignIn: config.SignIn, alone: true,
	}
	if shared.EncryptionKey == "" {
		if shared.EncryptionKey, err = config.Folder.keep(string(bootstrap.EncryptionKey), bootstrap.EncryptionKey); err != nil {
			return err
		}
	}
	if err := startStores(ctx, parts, config, &shared); err != nil {
		// The signal that ended ctx may also have hit a program that was being tried.
		return cmp.Or(ctx.Err(), err)
	}
	startServices(parts, config, shared)
	api, err := connect(ctx, config)
	if err != nil {
		return err
	}
	defer api.Close()
	return use(ctx, api)
}

// startStores starts Postgres and NATS. Since Postgres is slow, the proof of a sandbox costs no time beside it.
func startStores(ctx context.Context, parts *stack, config Config, shared *Settings) error {
	folder := config.Folder
	var postgres *localpg.Server
	var bus *broker
	group, starting := errgroup.WithContext(ctx)
	group.Go(func() error {
		proof, err := executor.Prove(starting, config.Sandboxes)
		if err == nil && config.Proved != nil {
			config.Proved(proof)
		}
		return err
	})
	group.Go(func() (err error) {
		start := localpg.Start
		if folder.temporary {
			start = localpg.StartDisposable
		}
		postgres, err = start(starting, folder.join("postgres"))
		return err
	})
	group.Go(func() (err error) {
		bus, err = startBroker(folder.join("nats"))
		return err
	})
	err := group.Wait()
	if postgres != nil {
		shared.PostgresURL = postgres.URL("postgres")
		parts.push("Postgres", func(ctx context.Context) error {
			select {
			case <-ctx.Done():
				return postgres.Stop()
			case <-postgres.Exited():
				return errors.Join(fmt.Errorf("it exited: see the log in %s", folder.join("postgres")), postgres.Stop())
			}
		})
	}
	if bus != nil {
		shared.NATSURL = bus.url()
		parts.push("NATS", bus.run)
	}
	return err
}

// startServices starts the orchestrator last, so that it stops first. The others' first announcements wait at its pipe.
func startServices(parts *stack, config Config, shared Settings) {
	shared.pipes = rpc.NewPipes(Metadata.Name, Sampler.Name, Executor.Name, Orchestrator.Name)
	shared.Orchestrator, shared.Metadata = rpc.PipeAddress(Orchestrator.Name), rpc.PipeAddress(Metadata.Name)
	for _, service := range []Service{Metadata, Sampler, Executor} {
		shared.Advertise = rpc.PipeAddress(service.Name)
		parts.pushService(service, shared.pipes[service.Name], shared)
	}
	shared.Advertise, shared.ClusterListener = shared.Orchestrator, shared.pipes[Orchestrator.Name]
	parts.pushService(Orchestrator, config.Listener, shared)
}

// connect returns a client once the API has answered a call that needs the key, Postgres and the metadata service.
func connect(ctx context.Context, config Config) (*client.Client, error) {
	dialing := []grpc.DialOption{grpc.WithNoProxy()}
	if config.TLS != nil {
		dialing = append(dialing, grpc.WithTransportCredentials(rpc.Pinned(config.TLS)))
	}
	api, err := client.New("http://"+Address(config.Listener), config.OperatorKey, client.WithDialOptions(dialing...))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if _, err := api.Threads.ListThreads(ctx, &spindlev1.ListThreadsRequest{PageSize: 1}); err != nil {
		api.Close()
		if status.Code(err) == codes.Unauthenticated {
			return nil, fmt.Errorf("%s: set another in SPINDLE_TOKEN, or remove %s to have one made", status.Convert(err).Message(), config.Folder.KeyPath())
		}
		return nil, fmt.Errorf("wait for the API: %w", cmp.Or(ctx.Err(), err))
	}
	return api, nil
}

// Address returns where a client on this machine reaches a TCP listener.
func Address(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}
