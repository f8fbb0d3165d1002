package chaos_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/natstest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	replicas = 2
	port     = ":17480"
)

// A cluster is two of each service but the metadata service, with Postgres and NATS. Every
// connection between two of them goes through a link. Clients and the model are reached directly.
type cluster struct {
	orchestrators, samplers, executors []*node
	metadata                           *node
	postgres                           *loopback.Postgres
	nats                               *natstest.Server
	// apis has a client of each orchestrator. None repeats a call.
	apis []*client.Client
	// logs is a folder that outlasts a failed test.
	logs string

	tb      testing.TB
	binary  string
	user    *rig.User
	network *loopback.Network

	mu         sync.Mutex
	complaints []error
}

// startCluster returns once all members serve. Commands may reach the witness.
func startCluster(tb testing.TB, binary string, model http.Handler, w *witness) *cluster {
	tb.Helper()
	c := &cluster{tb: tb, binary: binary, logs: keptOnFailure(tb), user: rig.NewUser(tb), network: loopback.NewNetwork()}
	c.user.UseModel(model)
	c.user.Write("home/.config/spindle/config.toml", `model = "gpt-5.5"`) // The model calls tools directly.
	c.user.Key()
	c.user.Env["SPINDLE_SERVICE_TOKEN"] = rand.Text()
	c.postgres = loopback.StartPostgres(tb, c.user.Path("postgres"), c.network.Host()+port)
	c.nats = natstest.NewServer(tb)
	c.metadata = c.newNode("metadata", "metadata", c.storeFlags)
	for i := range replicas {
		c.orchestrators = append(c.orchestrators, c.newNode("orchestrator", fmt.Sprint("orchestrator-", i), c.orchestratorFlags))
		api, err := client.New(c.orchestrators[i].address, c.user.Key(), client.WithPatience(0))
		must(tb, err)
		tb.Cleanup(func() { api.Close() })
		c.apis = append(c.apis, api)
	}
	for i := range replicas {
		c.samplers = append(c.samplers, c.newNode("sampler", fmt.Sprint("sampler-", i), c.memberFlags))
		c.executors = append(c.executors, c.newNode("executor", fmt.Sprint("executor-", i), func(n *node) []string {
			n.dataDir = c.user.Path(n.name)
			return append(c.memberFlags(n), "--data-dir", n.dataDir, "--object-store", c.user.Mkdir("objects"),
				"--capacity", "32", "--accept-unenforced", rig.AllLimits, "--allow-private", w.host)
		}))
	}
	var starts errgroup.Group
	for _, n := range c.nodes() {
		starts.Go(func() error { return n.start(tb.Context()) })
	}
	must(tb, starts.Wait())
	must(tb, eventually(tb.Context(), c.whole))
	return c
}

func keptOnFailure(tb testing.TB) string {
	dir, err := os.MkdirTemp("", "spindle-chaos-") //nolint:usetesting // It may have to stay.
	must(tb, err)
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Logf("the logs are in %s", dir)
		} else {
			os.RemoveAll(dir)
		}
	})
	return dir
}

func (c *cluster) nodes() []*node {
	return slices.Concat([]*node{c.metadata}, c.orchestrators, c.samplers, c.executors)
}

func (c *cluster) newNode(service, name string, flags func(*node) []string) *node {
	log, err := os.Create(filepath.Join(c.logs, name+".log"))
	must(c.tb, err)
	n := &node{name: name, address: c.network.Host() + port, log: log, complain: c.complain}
	args := append([]string{"serve", service, "--listen", n.address}, flags(n)...)
	n.command = func() *exec.Cmd { return c.user.Command(c.binary, args...) }
	c.tb.Cleanup(func() {
		n.kill()
		log.Close()
	})
	return n
}

// link gives a node a link, and returns its address.
func (c *cluster) link(n *node, name, upstream string) string {
	address := c.network.Host() + port
	n.links = append(n.links, newLink(c.tb, name, address, upstream))
	return address
}

func (c *cluster) storeFlags(n *node) []string {
	return []string{
		"--postgres-url", loopback.PostgresURL(c.link(n, n.name+" to Postgres", c.postgres.Address)),
		"--nats-url", "nats://" + c.link(n, n.name+" to NATS", strings.TrimPrefix(c.nats.URL, "nats://")),
	}
}

func (c *cluster) orchestratorFlags(n *node) []string {
	inner := c.network.Host() + port
	n.advertised = c.link(n, "all to "+n.name, inner)
	return append(c.storeFlags(n), "--cluster-listen", inner, "--advertise", n.advertised,
		"--metadata", c.link(n, n.name+" to metadata", c.metadata.address))
}

func (c *cluster) memberFlags(n *node) []string {
	n.advertised = c.link(n, "all to "+n.name, n.address)
	var orchestrators []string
	for _, o := range c.orchestrators {
		orchestrators = append(orchestrators, c.link(n, n.name+" to "+o.name, o.advertised))
	}
	return []string{"--advertise", n.advertised, "--orchestrator", strings.Join(orchestrators, ","), "--metadata", c.link(n, n.name+" to metadata", c.metadata.address)}
}

// whole fails unless each orchestrator can use every sampler and executor.
func (c *cluster) whole(ctx context.Context) error {
	for i, api := range c.apis {
		list, err := api.Members.ListMembers(ctx, &spindlev1.ListMembersRequest{})
		if err != nil {
			return fmt.Errorf("list the members at %s: %w", c.orchestrators[i].name, err)
		}
		for _, n := range slices.Concat(c.samplers, c.executors) {
			if !slices.ContainsFunc(list.GetMembers(), func(m *spindlev1.Member) bool {
				return m.GetAddress() == n.advertised && m.GetState() == spindlev1.MemberState_MEMBER_STATE_SERVING &&
					!slices.Contains(list.GetUnreachable(), m.GetId())
			}) {
				return fmt.Errorf("%s cannot use %s: %v", c.orchestrators[i].name, n.name, list)
			}
		}
	}
	return nil
}

// complain records a failure that no log shows, such as a crash or a call that failed for good.
func (c *cluster) complain(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complaints = append(c.complaints, err)
}

func (c *cluster) complained() []error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.complaints)
}
