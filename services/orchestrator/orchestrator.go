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
	"time"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/telemetry"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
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
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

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
func (n *node) features() *extension.Registry {
	installed := plugins.Source{Library: n.executor.Library}
	return extension.NewRegistry(
		runaway.Register,
		n.gate.Register,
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
		secretnames.Extension(n.vault, n.tenants.Known),
		project.Register,
		skills.Extension(n.executor.Library),
		instructions.Register,
		surroundings.RegisterPlace,
		systems.Register,
		subagents.Extension(n.store, n.courier),
		goal.Register,
		installed.Register,
		memories.Extension(n.store),
		websearch.Extension(n.courier, n.searx),
		imagegen.Extension(n.courier, n.store),
		mcp.Extension(installed),
		toolsearch.Register,
		clienttools.Register,
		review.Register,
		turnmeta.Register,
		outputschema.Register,
		codemode.Extension(n.store),
		lifetimes.Register,
		hooks.Extension(installed),
		guardian.Extension(n.courier, n.store),
		checks.Register,
		diffs.Register,
		fetching.Register,
		checkpoints.Extension(n.store, n.config.CheckpointInterval),
		webhooks.Extension(n.tenants.Known),
		metrics.Extension(n.gauges),
		tracecontent.Extension(telemetry.CapturesContent()),
		extension.ForErrands(errand.Register, runaway.Register, n.gate.RegisterRequests, websearch.RegisterHosted, turnmeta.Register, outputschema.Register),
	)
}

// Run serves until ctx ends, or an operator drains the node. It then suspends its turns, which go on wherever an orchestrator runs next.
func Run(ctx context.Context, config Config) error {
	defer config.Listener.Close()
	defer config.ClusterListener.Close()
	config = config.withDefaults()
	if err := settings.ValidateWithProfiles(config.Policy.GetSettings(), config.Policy.GetProfiles(), nil, settings.Validate); err != nil {
		return fmt.Errorf("the operator's configuration: %w", err)
	}
	guarded, err := config.Outbound.Guarded(config.AllowPrivate)
	if err != nil {
		return err
	}
	peers, err := connect(ctx, config)
	if err == nil {
		err = newNode(config, peers, guarded).run(ctx)
	}
	return errors.Join(err, peers.close())
}
