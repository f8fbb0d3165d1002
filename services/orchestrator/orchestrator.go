// Package orchestrator runs threads: it serves the public API, keeps each
// thread's log in Postgres, and drives its turns through the sampler and the
// executor. It holds no provider key and runs no tenant's code.
package orchestrator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/telemetry"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/courier"
	"github.com/spindle/spindle/services/orchestrator/internal/dispatch"
	"github.com/spindle/spindle/services/orchestrator/internal/errand"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/asking"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/features/briefing"
	"github.com/spindle/spindle/services/orchestrator/internal/features/checkpoints"
	"github.com/spindle/spindle/services/orchestrator/internal/features/checks"
	"github.com/spindle/spindle/services/orchestrator/internal/features/clienttools"
	"github.com/spindle/spindle/services/orchestrator/internal/features/clock"
	"github.com/spindle/spindle/services/orchestrator/internal/features/codemode"
	"github.com/spindle/spindle/services/orchestrator/internal/features/diffs"
	"github.com/spindle/spindle/services/orchestrator/internal/features/fetching"
	"github.com/spindle/spindle/services/orchestrator/internal/features/goal"
	"github.com/spindle/spindle/services/orchestrator/internal/features/guardian"
	"github.com/spindle/spindle/services/orchestrator/internal/features/hooks"
	"github.com/spindle/spindle/services/orchestrator/internal/features/imagegen"
	"github.com/spindle/spindle/services/orchestrator/internal/features/instructions"
	"github.com/spindle/spindle/services/orchestrator/internal/features/lifetimes"
	"github.com/spindle/spindle/services/orchestrator/internal/features/mcp"
	"github.com/spindle/spindle/services/orchestrator/internal/features/memories"
	"github.com/spindle/spindle/services/orchestrator/internal/features/metrics"
	"github.com/spindle/spindle/services/orchestrator/internal/features/outputschema"
	"github.com/spindle/spindle/services/orchestrator/internal/features/patching"
	"github.com/spindle/spindle/services/orchestrator/internal/features/plan"
	"github.com/spindle/spindle/services/orchestrator/internal/features/plugins"
	"github.com/spindle/spindle/services/orchestrator/internal/features/project"
	"github.com/spindle/spindle/services/orchestrator/internal/features/review"
	"github.com/spindle/spindle/services/orchestrator/internal/features/runaway"
	"github.com/spindle/spindle/services/orchestrator/internal/features/secretnames"
	"github.com/spindle/spindle/services/orchestrator/internal/features/shell"
	"github.com/spindle/spindle/services/orchestrator/internal/features/skills"
	"github.com/spindle/spindle/services/orchestrator/internal/features/subagents"
	"github.com/spindle/spindle/services/orchestrator/internal/features/surroundings"
	"github.com/spindle/spindle/services/orchestrator/internal/features/systems"
	"github.com/spindle/spindle/services/orchestrator/internal/features/toolsearch"
	"github.com/spindle/spindle/services/orchestrator/internal/features/tracecontent"
	"github.com/spindle/spindle/services/orchestrator/internal/features/turnmeta"
	"github.com/spindle/spindle/services/orchestrator/internal/features/waiting"
	"github.com/spindle/spindle/services/orchestrator/internal/features/webhooks"
	"github.com/spindle/spindle/services/orchestrator/internal/features/websearch"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/outbox"
	"github.com/spindle/spindle/services/orchestrator/internal/retention"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/vitals"
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

// suspendTimeout bounds how long a shutdown waits for turns to be suspended.
const suspendTimeout = 5 * time.Second

// Config says where an orchestrator listens and what it calls.
type Config struct {
	// Listener takes the public API's connections. Run closes it.
	Listener net.Listener
	// ClusterListener takes the connections of the other services, and of other orchestrators. Run closes it.
	ClusterListener net.Listener
	// Advertise is where other orchestrators reach ClusterListener. The default is its address,
	// with the host's name if it takes connections at every address.
	Advertise string
	// TLS, if set, is required of every connection to the API.
	TLS *tls.Config
	// Frontend, if set, returns the handler of "GET /". It is given a connection
	// to the public API, on which it needs a key like any other client.
	Frontend    func(grpc.ClientConnInterface) http.Handler
	Mesh        rpc.Mesh
	PostgresURL string
	NATSURL     string
	// NATSCA, if set, is a PEM file with the authority of NATS's certificate.
	NATSCA string
	// Metadata is a target for Mesh.Dial, such as "host:port".
	Metadata string
	// Model and ModelProvider are for threads for which no layer names one.
	Model, ModelProvider string
	// Policy is the operator's, and may be nil.
	Policy *spindlev1.Policy
	// SkillsDirs are folders of skills that every tenant's threads are offered.
	SkillsDirs []string
	// SearXNG, if set, is the URL of the one that answers all searches of the web.
	SearXNG string
	// Outbound reaches that, the issuers of tokens, and webhooks. The default is outbound.Direct.
	Outbound *outbound.Route
	// AllowPrivate are the hosts, addresses and CIDR ranges at which any tenant may have a webhook though they are private.
	AllowPrivate []string
	Audit        AuditLimits

	// Lease is how long this node may go silent before others take its threads. The default is 3 s.
	Lease time.Duration
	// IdleTimeout is how long a thread with no turn stays in memory. The default is 5 min.
	IdleTimeout time.Duration
	// ParkAfter is how long a turn that only waits for people keeps its sandboxes. The default is 30 s.
	ParkAfter time.Duration
	// CheckpointInterval is how often a long turn's managed workspaces are checkpointed. The default is 30 s.
	CheckpointInterval time.Duration
	// QueueTimeout is how long a turn waits for an executor. The default is an hour.
	QueueTimeout time.Duration
	// UserCommandTimeout is how long a user's own command may run. The default is an hour.
	UserCommandTimeout time.Duration
	// TreeTimeout is how long an executor may take to make, restore or send a workspace. The default is 30 min.
	TreeTimeout time.Duration
	// EphemeralLifetime is how long an idle ephemeral thread is kept. The default is an hour.
	EphemeralLifetime time.Duration
	// IssuerInterval is how often the issuers of tokens are asked for their signing keys. The default is a minute.
	IssuerInterval time.Duration
	// Patience is how long a call waits for a sampler or an executor that is out of reach, and how long
	// one must be so to count as lost. The default is 10 s.
	Patience time.Duration
	Logger   *slog.Logger
}

// AuditLimits bound the audit log.
type AuditLimits = audit.Limits

func (c Config) withDefaults() Config {
	c.Outbound = cmp.Or(c.Outbound, outbound.Direct())
	c.Lease = cmp.Or(c.Lease, 3*time.Second)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 5*time.Minute)
	c.ParkAfter = cmp.Or(c.ParkAfter, 30*time.Second)
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, 30*time.Second)
	c.QueueTimeout = cmp.Or(c.QueueTimeout, time.Hour)
	c.UserCommandTimeout = cmp.Or(c.UserCommandTimeout, time.Hour)
	c.TreeTimeout = cmp.Or(c.TreeTimeout, 30*time.Minute)
	c.EphemeralLifetime = cmp.Or(c.EphemeralLifetime, time.Hour)
	c.Advertise = cmp.Or(c.Advertise, reachableAt(c.ClusterListener.Addr()))
	c.Patience = cmp.Or(c.Patience, 10*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func reachableAt(listening net.Addr) string {
	if tcp, ok := listening.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		if host, err := os.Hostname(); err == nil {
			return net.JoinHostPort(host, strconv.Itoa(tcp.Port))
		}
	}
	return listening.String()
}

// features lists everything that plugs into the turn loop, in the order in which the model sees it.
func features(config Config, peers *peers, gate *admission.Gate, post *courier.Courier, gauges prometheus.Registerer) *extension.Registry {
	return extension.NewRegistry(
		runaway.Register,
		gate.Register,
		shell.Register,
		patching.Register,
		plan.Register,
		attachments.Register,
		asking.Register,
		shell.RegisterWait,
		waiting.Register,
		clock.Register,
		briefing.Register,
		surroundings.RegisterRules,
		secretnames.Extension(peers.vault, peers.tenants.Known),
		project.Register,
		skills.Extension(peers.executor.Library),
		instructions.Register,
		surroundings.RegisterPlace,
		systems.Register,
		subagents.Extension(peers.store, post),
		goal.Register,
		plugins.Extension(peers.executor.Library),
		memories.Extension(peers.store),
		websearch.Extension(post, peers.searx),
		imagegen.Extension(post, peers.store),
		mcp.Register,
		toolsearch.Register,
		clienttools.Register,
		review.Register,
		turnmeta.Register,
		outputschema.Register,
		codemode.Extension(peers.store),
		lifetimes.Register,
		hooks.Register,
		guardian.Extension(post, peers.store),
		checks.Register,
		diffs.Register,
		fetching.Register,
		checkpoints.Extension(peers.store, config.CheckpointInterval),
		webhooks.Extension(peers.tenants.Known),
		metrics.Extension(gauges),
		tracecontent.Extension(telemetry.CapturesContent()),
		extension.ForErrands(errand.Register, runaway.Register, gate.RegisterRequests, websearch.RegisterHosted, turnmeta.Register, outputschema.Register),
	)
}

// Run serves until ctx ends, or an operator drains the node. It then suspends its turns, which go on wherever an orchestrator runs next.
func Run(ctx context.Context, config Config) error {
	defer config.Listener.Close()
	defer config.ClusterListener.Close()
	config = config.withDefaults()
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	if err := settings.ValidateWithProfiles(config.Policy.GetSettings(), config.Policy.GetProfiles(), nil, settings.Validate); err != nil {
		return fmt.Errorf("the operator's configuration: %w", err)
	}
	guarded, err := config.Outbound.Guarded(config.AllowPrivate)
	if err != nil {
		return err
	}
	peers, err := connect(ctx, config)
	if err != nil {
		return errors.Join(err, peers.close())
	}

	gauges, accounts := prometheus.NewRegistry(), ledger.New(peers.store)
	gate := admission.New(admission.Config{
		Tenants: peers.tenants, Allowance: peers.tenants.Allowance, Shares: peers.shares, Ledger: accounts,
		StoredBytes: peers.store.StoredBytes, Limits: peers.store.Limits, Occupy: peers.executor.Pool.Occupy, CommitDelay: peers.store.CommitDelay,
	})
	post := &courier.Courier{Store: peers.store, Siblings: peers.siblings, Logger: config.Logger}
	shared := session.Config{
		Store: peers.store, Feeds: feed.NewHub(peers.store), Sampler: peers.sampler, Executor: peers.executor,
		Extensions: features(config, peers, gate, post, gauges),
		Settings: &settings.Resolver{
			Usual: &spindlev1.Settings{Model: config.Model, ModelProvider: config.ModelProvider}, Operator: config.Policy, Tenants: peers.tenants,
			Catalog: func(tenant uuid.UUID) settings.Catalog { return peers.sampler.Catalog(tenant) },
		},
		Lease: config.Lease, IdleTimeout: config.IdleTimeout, ParkAfter: config.ParkAfter, Logger: config.Logger,
		Tracer: cmp.Or[trace.TracerProvider](config.Mesh.Tracing, noop.NewTracerProvider()).Tracer("spindle/orchestrator"),
	}
	sessions := session.NewRegistry(shared)
	keeper := workspaces.Keeper{Store: peers.store, Executor: peers.executor, Logger: config.Logger}
	post.Sessions, post.Settings, post.Workspaces = sessions, shared.Settings, keeper // Sessions need it too, for their features.
	dispatcher := &dispatch.Dispatcher{Store: peers.store, Webhooks: metadatav1.NewWebhookStoreServiceClient(peers.conn), Route: guarded, Logger: config.Logger}
	trail := audit.New(audit.Config{Limits: config.Audit, Table: peers.store, Logger: config.Logger})
	gauges.MustRegister(peers.roster, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		vitals.Collector{Store: peers.store, Facts: peers.facts, Directory: peers.directory},
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "spindle_threads_loaded", Help: "Threads in this node's memory."},
			func() float64 { return float64(sessions.Loaded()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "spindle_turns_waiting_for_executor", Help: "This node's turns that no executor can take yet."},
			func() float64 { return float64(peers.executor.Pool.Waiting()) }))

	// The chores outlive the sessions, whose last facts they relay.
	background, stopChores := context.WithCancel(context.WithoutCancel(ctx))
	var chores sync.WaitGroup
	chores.Go(func() { peers.roster.Run(background) })
	chores.Go(func() { peers.directory.Run(background) })
	chores.Go(func() { trail.Run(background) })
	chores.Go(func() { peers.tenants.Run(background) })
	chores.Go(func() { outbox.Relay(background, peers.store, peers.facts, config.Logger) })
	chores.Go(func() { shared.Feeds.Poll(background, peers.siblings) })
	chores.Go(func() { peers.siblings.Run(background, shared.Feeds.LoadedAt) })
	chores.Go(func() { keeper.Sweep(background) })
	chores.Go(func() { keeper.Confirm(background, sessions.Checkpoints(), sessions.Amend) })
	chores.Go(func() { sessions.Adopt(background, peers.siblings.Left()) })
	chores.Go(func() { sessions.Expire(background, config.EphemeralLifetime) })
	chores.Go(func() {
		retention.Run(background, retention.Config{
			Records: peers.records, Directory: peers.directory, Store: peers.store, Sessions: sessions, Workspaces: keeper, Facts: peers.facts, Logger: config.Logger,
		})
	})
	chores.Go(func() { sessions.ExpireQuestions(background) })
	chores.Go(func() { post.Run(background) })
	chores.Go(func() {
		memories.Worker{Queue: peers.store, Errands: post, Settings: shared.Settings, Logger: config.Logger}.Run(background)
	})
	chores.Go(func() { dispatcher.Run(background) })
	chores.Go(func() { peers.shares.Run(background) })
	chores.Go(func() { accounts.Run(background) })
	chores.Go(func() { logCreations(background, sessions, config.Logger) })

	// Turns are suspended before the API stops, whose end tells the other nodes to take them.
	serving, stopServing := context.WithCancel(background)
	leave := sync.OnceFunc(func() {
		suspend(background, sessions, config.Logger)
		stopServing()
	})
	defer context.AfterFunc(ctx, leave)()
	err = api.Serve(serving, config.Listener, config.ClusterListener, api.Config{
		Roster: peers.roster, Siblings: peers.siblings, Mesh: config.Mesh, Skills: peers.skills, Vault: peers.vault, Records: peers.records, Directory: peers.directory, Audit: trail,
		Leave: drain, Stats: metadatav1.NewMetadataServiceClient(peers.conn), Admission: gate, Shares: peers.shares, Courier: post, Dispatcher: dispatcher,
		Store: peers.store, Sessions: sessions, Feeds: shared.Feeds, Workspaces: keeper, Extensions: shared.Extensions,
		Sampler: peers.sampler, Executor: peers.executor, Metadata: peers.metadata, Settings: shared.Settings, Tenants: peers.tenants, Lease: config.Lease,
		Metrics: gauges, Frontend: config.Frontend, TLS: config.TLS, Logger: config.Logger,
	})
	leave()
	gate.Close()
	stopChores()
	chores.Wait()
	return errors.Join(err, peers.close())
}

func suspend(ctx context.Context, sessions *session.Registry, logger *slog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, suspendTimeout)
	defer cancel()
	report := sessions.Shutdown(ctx)
	level := slog.LevelInfo
	if len(report.TimedOut) > 0 {
		level = slog.LevelWarn
	}
	logger.Log(ctx, level, "unloaded threads", "completed", len(report.Completed), "unasked", report.Unasked, "timed_out", report.TimedOut)
}

func logCreations(ctx context.Context, sessions *session.Registry, logger *slog.Logger) {
	for {
		select {
		case key := <-sessions.Created():
			logger.Debug("created a thread", "tenant", key.Tenant, "thread", key.ID)
		case <-ctx.Done():
			return
		}
	}
}
