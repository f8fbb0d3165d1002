package orchestrator

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/spindle/spindle/internal/outbound"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/courier"
	"github.com/spindle/spindle/services/orchestrator/internal/dispatch"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/memories"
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

// A node is one orchestrator's parts, on top of its connections.
type node struct {
	*peers
	config Config

	gauges     *prometheus.Registry
	ledger     *ledger.Ledger
	gate       *admission.Gate
	settings   *settings.Resolver
	workspaces workspaces.Keeper
	feeds      *feed.Hub
	courier    *courier.Courier
	dispatcher *dispatch.Dispatcher
	audit      *audit.Log
	extensions *extension.Registry
	sessions   *session.Registry
}

// newNode takes the route by which all tenants' webhooks are reached.
func newNode(config Config, p *peers, guarded *outbound.Route) *node {
	n := &node{
		peers: p, config: config, gauges: prometheus.NewRegistry(), ledger: ledger.New(p.store), feeds: feed.NewHub(p.store),
		workspaces: workspaces.Keeper{Store: p.store, Executor: p.executor, Logger: config.Logger},
		dispatcher: &dispatch.Dispatcher{Store: p.store, Webhooks: metadatav1.NewWebhookStoreServiceClient(p.conn), Route: guarded, Logger: config.Logger},
		audit:      audit.New(audit.Config{Limits: config.Audit, Table: p.store, Logger: config.Logger}),
		settings: &settings.Resolver{
			Usual: &spindlev1.Settings{Model: config.Model, ModelProvider: config.ModelProvider}, Operator: config.Policy, Tenants: p.tenants,
			Catalog: func(tenant uuid.UUID) settings.Catalog { return p.sampler.Catalog(tenant) },
		},
	}
	n.gate = admission.New(admission.Config{
		Tenants: p.tenants, Allowance: p.tenants.Allowance, Shares: p.shares, Ledger: n.ledger,
		StoredBytes: p.store.StoredBytes, Limits: p.store.Limits, Occupy: p.executor.Pool.Occupy, CommitDelay: p.store.CommitDelay,
	})
	n.courier = &courier.Courier{Store: p.store, Siblings: p.siblings, Settings: n.settings, Workspaces: n.workspaces, Logger: config.Logger}
	n.extensions = n.features()
	n.sessions = session.NewRegistry(session.Config{
		Store: p.store, Feeds: n.feeds, Sampler: p.sampler, Executor: p.executor, Extensions: n.extensions, Settings: n.settings,
		Lease: config.Lease, IdleTimeout: config.IdleTimeout, ParkAfter: config.ParkAfter, Logger: config.Logger,
		Tracer: cmp.Or[trace.TracerProvider](config.Mesh.Tracing, noop.NewTracerProvider()).Tracer("spindle/orchestrator"),
	})
	n.courier.Sessions = n.sessions // They need it too, for their features.
	n.registerGauges()
	return n
}

func (n *node) registerGauges() {
	n.gauges.MustRegister(n.roster, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		vitals.Collector{Store: n.store, Facts: n.facts, Directory: n.directory},
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "spindle_threads_loaded", Help: "Threads in this node's memory."},
			func() float64 { return float64(n.sessions.Loaded()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "spindle_turns_waiting_for_executor", Help: "This node's turns that no executor can take yet."},
			func() float64 { return float64(n.executor.Pool.Waiting()) }))
}

// chores lists all that a node does beside requests and turns. Each returns once its context has ended.
func (n *node) chores() []func(context.Context) {
	logger := n.config.Logger
	return []func(context.Context){
		n.roster.Run, n.directory.Run, n.tenants.Run, n.shares.Run, n.ledger.Run, n.audit.Run, n.courier.Run, n.dispatcher.Run,
		n.workspaces.Sweep, n.sessions.ExpireQuestions, n.logCreations,
		memories.Worker{Queue: n.store, Errands: n.courier, Settings: n.settings, Logger: logger}.Run,
		retention.Config{Records: n.records, Directory: n.directory, Store: n.store, Sessions: n.sessions, Workspaces: n.workspaces, Facts: n.facts, Logger: logger}.Run,
		func(ctx context.Context) { outbox.Relay(ctx, n.store, n.facts, logger) },
		func(ctx context.Context) { n.feeds.Poll(ctx, n.siblings) },
		func(ctx context.Context) { n.siblings.Run(ctx, n.feeds.LoadedAt) },
		func(ctx context.Context) { n.workspaces.Confirm(ctx, n.sessions.Checkpoints(), n.sessions.Amend) },
		func(ctx context.Context) { n.sessions.Adopt(ctx, n.siblings.Left()) },
		func(ctx context.Context) { n.sessions.Expire(ctx, n.config.EphemeralLifetime) },
	}
}

// run stops in this order: the turns; the API, whose end tells the other nodes to take them; and the chores, which relay their last facts.
func (n *node) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var chores sync.WaitGroup
	defer chores.Wait()
	background, stopChores := context.WithCancel(context.WithoutCancel(ctx))
	defer stopChores()
	for _, work := range n.chores() {
		chores.Go(func() { work(background) })
	}
	defer n.gate.Close()

	serving, stopServing := context.WithCancel(background)
	leave := sync.OnceFunc(func() {
		n.suspend(background)
		stopServing()
	})
	defer leave()
	defer context.AfterFunc(ctx, leave)()
	return api.Serve(serving, n.config.Listener, n.config.ClusterListener, api.Config{
		Store: n.store, Sessions: n.sessions, Feeds: n.feeds, Courier: n.courier, Dispatcher: n.dispatcher, Workspaces: n.workspaces,
		Extensions: n.extensions, Settings: n.settings, Admission: n.gate, Audit: n.audit,
		Sampler: n.sampler, Executor: n.executor, Roster: n.roster, Siblings: n.siblings, Shares: n.shares, Metadata: n.conn, Directory: n.directory, Tenants: n.tenants,
		Mesh: n.config.Mesh, Lease: n.config.Lease, Stop: stop, Metrics: n.gauges, Frontend: n.config.Frontend, TLS: n.config.TLS, Logger: n.config.Logger,
	})
}

func (n *node) suspend(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, suspendTimeout)
	defer cancel()
	report := n.sessions.Shutdown(ctx)
	level := slog.LevelInfo
	if len(report.TimedOut) > 0 {
		level = slog.LevelWarn
	}
	n.config.Logger.Log(ctx, level, "unloaded threads", "completed", len(report.Completed), "unasked", report.Unasked, "timed_out", report.TimedOut)
}

func (n *node) logCreations(ctx context.Context) {
	for {
		select {
		case key := <-n.sessions.Created():
			n.config.Logger.Debug("created a thread", "tenant", key.Tenant, "thread", key.ID)
		case <-ctx.Done():
			return
		}
	}
}
