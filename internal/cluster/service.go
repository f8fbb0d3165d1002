package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/spindle/spindle/frontends/console"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/telemetry"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/metadata"
	"github.com/spindle/spindle/services/orchestrator"
	"github.com/spindle/spindle/services/sampler"
)

// Settings are what an operator decides. Each service takes those that concern it.
type Settings struct {
	ServiceToken string
	// ServiceTLS is rpc.Mesh's.
	ServiceTLS *tls.Config
	// alone means that this process is the whole cluster.
	alone bool
	// HealthListener, if set, takes probes.
	HealthListener               net.Listener
	PostgresURL, NATSURL, NATSCA string
	// Orchestrator and Metadata are targets for rpc.Mesh.Dial.
	Orchestrator, Metadata     string
	OperatorKey, EncryptionKey string
	Audit                      orchestrator.AuditLimits
	Models                     config.File
	SkillsDirs                 []string
	ExecutorDir                string
	Access                     Access
	Logger                     *slog.Logger
	// Outbound is the operator's way out of the cluster. The default is outbound.Direct.
	Outbound *outbound.Route
	// Advertise is where orchestrators reach the service. The default is where it listens.
	Advertise string
	// DrainGrace is how long a sampler's or an executor's work may go on once it is told to stop.
	DrainGrace time.Duration
	Pool       Pool
	Sandboxes  executor.Sandboxes
	// ClusterListener and TLS are orchestrator.Config's.
	ClusterListener net.Listener
	TLS             *tls.Config
	// SignIn, if it has an issuer, signs people in to the console.
	SignIn console.Provider

	hidden []string
	pipes  rpc.Pipes
}

// Access is what sandboxes may have of their host. The fields are executor.Config's.
type Access struct {
	AllowDirs, AllowPrivate, Mirrors, Mounts []string
	Env                                      map[string]string
}

// Pool is an executor's place among the others. The fields are executor.Config's.
type Pool struct {
	Labels      map[string]string
	Capacity    int
	ObjectStore string
}

// A Service is one of the four.
type Service struct {
	Name string
	run  func(context.Context, net.Listener, rpc.Mesh, Settings) error
}

// The services.
var (
	Orchestrator = Service{"orchestrator", runOrchestrator}
	Sampler      = Service{"sampler", runSampler}
	Executor     = Service{"executor", runExecutor}
	Metadata     = Service{"metadata", runMetadata}
)

// Run serves until ctx ends, with traces and logs under the service's name. It closes the listener.
func (s Service) Run(ctx context.Context, listener net.Listener, settings Settings) error {
	defer listener.Close()
	settings.Outbound = cmp.Or(settings.Outbound, outbound.Direct())
	tracing, flush, err := telemetry.Tracing(ctx, s.Name, settings.Outbound)
	if err != nil {
		return err
	}
	defer flush()
	settings.Logger = settings.Logger.With("service", s.Name)
	mesh := rpc.Mesh{Token: settings.ServiceToken, TLS: settings.ServiceTLS, Tracing: tracing, Pipes: settings.pipes}
	if settings.HealthListener != nil {
		stop, err := serveProbes(ctx, settings.HealthListener, mesh, cmp.Or(settings.ClusterListener, listener))
		if err != nil {
			return err
		}
		defer stop()
	}
	return s.run(ctx, listener, mesh, settings)
}

func runOrchestrator(ctx context.Context, listener net.Listener, mesh rpc.Mesh, s Settings) error {
	return orchestrator.Run(ctx, orchestrator.Config{
		Listener: listener, Mesh: mesh, PostgresURL: s.PostgresURL, NATSURL: s.NATSURL, NATSCA: s.NATSCA,
		Advertise: s.Advertise, TLS: s.TLS, ClusterListener: s.ClusterListener, Metadata: s.Metadata, SkillsDirs: s.SkillsDirs,
		Model: s.Models.Model, ModelProvider: s.Models.ModelProvider, Policy: s.Models.Policy, SearXNG: s.Models.SearXNG, Outbound: s.Outbound, Audit: s.Audit,
		AllowPrivate: s.Access.AllowPrivate, Frontend: s.frontends, Logger: s.Logger,
	})
}

func runSampler(ctx context.Context, listener net.Listener, mesh rpc.Mesh, s Settings) error {
	return sampler.Run(ctx, sampler.Config{
		Listener: listener, Mesh: mesh, Providers: s.Models.Providers, Logger: s.Logger,
		Orchestrator: s.Orchestrator, Advertise: s.Advertise, DrainGrace: s.DrainGrace,
		Metadata: s.Metadata, Outbound: s.Outbound, AllowPrivate: s.Access.AllowPrivate,
	})
}

func runExecutor(ctx context.Context, listener net.Listener, mesh rpc.Mesh, s Settings) error {
	return executor.Run(ctx, executor.Config{
		Listener: listener, Mesh: mesh, DataDir: s.ExecutorDir, HideDirs: s.hidden,
		Orchestrator: s.Orchestrator, Advertise: cmp.Or(s.Advertise, listener.Addr().String()), DrainGrace: s.DrainGrace,
		Labels: s.Pool.Labels, Capacity: s.Pool.Capacity, ObjectStore: s.Pool.ObjectStore, Sandboxes: s.Sandboxes,
		AllowDirs: s.Access.AllowDirs, AllowPrivate: s.Access.AllowPrivate, Mounts: s.Access.Mounts, Env: s.Access.Env,
		Mirrors: s.Access.Mirrors, Outbound: s.Outbound, Metadata: s.Metadata, Logger: s.Logger,
	})
}

func runMetadata(ctx context.Context, listener net.Listener, mesh rpc.Mesh, s Settings) error {
	return metadata.Run(ctx, metadata.Config{
		Listener: listener, Mesh: mesh, PostgresURL: s.PostgresURL, NATSURL: s.NATSURL, NATSCA: s.NATSCA, OperatorKey: s.OperatorKey, EncryptionKey: s.EncryptionKey, Logger: s.Logger,
		Alone: s.alone,
	})
}
