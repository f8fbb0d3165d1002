// Package api_test drives the public API of the four real services, on real
// Postgres, NATS and bubblewrap. Only the model is scripted, and it refuses
// whatever a real provider would.
package api_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/natstest"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/metadata"
	"github.com/spindle/spindle/services/orchestrator"
	"github.com/spindle/spindle/services/sampler"
)

const (
	operatorKey        = "operator-key"
	firstEncryptionKey = "the first key - of thirty-two characters or more"
	// reachableHost is the one private address that the proxy may dial.
	reachableHost = "127.0.0.2"
	// patience bounds every wait for something that should happen.
	patience = time.Minute
)

type testRun func() int

func (run testRun) Run() int { return run() }

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(testRun(func() int { return pgtest.Run(m) }))
}

// A cluster is one test's own. Each service can be stopped and started again at its address.
type cluster struct {
	caller
	t           testing.TB
	postgresURL string
	nats        *natstest.Server
	requests    *scripted.Recorder
	allowDir    string
	executorDir string
	// objectStore is the folder that all executors share.
	objectStore string
	// clusterPorts has the addresses to which members announce: one for each orchestrator there may be.
	clusterPorts  []string
	orchestrators int
	options       options
	provider      config.Provider
	// encryptionKey is read whenever a metadata service starts.
	encryptionKey string
	logger        *slog.Logger

	// These are the first of their kind.
	sampler, executor, metadata, orchestrator *service
}

type options struct {
	// everyFormat adds a provider under the name of each scripted.Format, and may change it.
	everyFormat func(scripted.Format, *config.Provider)
	// contextWindow is the most tokens that the model takes, whatever its catalog says.
	contextWindow int
	orchestrator  func(*orchestrator.Config)
	executor      func(*executor.Config)
	sampler       func(*sampler.Config)
	provider      func(*config.Provider)
	// log, if set, gets all that the services log, at every level.
	log     io.Writer
	tracing func(service string) trace.TracerProvider
	// postgres may put something between the orchestrator and its database.
	postgres func(url string) string
	// database may replace the database of every service.
	database func(url string) string
	// nodes is how many orchestrators start at once. The default is one.
	nodes int
}

const maxOrchestrators = 3

func newCluster(t testing.TB, respond func(*scripted.Request) scripted.Reply, with ...options) *cluster {
	t.Helper()
	c := &cluster{
		t: t, postgresURL: pgtest.NewDatabase(t), nats: natstest.NewServer(t), requests: &scripted.Recorder{},
		allowDir: t.TempDir(), executorDir: t.TempDir(), objectStore: t.TempDir(), options: append(with, options{})[0],
		logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	c.encryptionKey = firstEncryptionKey
	if c.options.log != nil {
		c.logger = slog.New(slog.NewTextHandler(c.options.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	model := httptest.NewServer(&scripted.Server{Respond: respond, Recorder: c.requests, ContextWindow: c.options.contextWindow})
	t.Cleanup(model.Close)
	c.provider = config.Provider{BaseURL: model.URL + "/v1"}
	if c.options.provider != nil {
		c.options.provider(&c.provider)
	}
	if c.options.database != nil {
		c.postgresURL = c.options.database(c.postgresURL)
	}
	for range maxOrchestrators {
		reserved := must(net.Listen("tcp", ownLoopback()))(t)
		c.clusterPorts = append(c.clusterPorts, reserved.Addr().String())
		check(t, reserved.Close())
	}
	c.metadata = c.addMetadata()
	c.sampler = c.addSampler()
	c.executor = c.addExecutor(func(config *executor.Config) { config.DataDir = c.executorDir })
	c.orchestrator = c.addOrchestrator()
	for c.orchestrators < c.options.nodes {
		c.addOrchestrator()
	}
	c.caller = newCaller(t, c.orchestrator.address, operatorKey)
	c.awaitReady()
	return c
}

func (c *cluster) mesh(service string) rpc.Mesh {
	mesh := rpc.Mesh{Token: "mesh"}
	if c.options.tracing != nil {
		mesh.Tracing = c.options.tracing(service)
	}
	return mesh
}

// changed applies those of the changes that are set.
func changed[T any](value T, changes ...func(*T)) T {
	for _, change := range changes {
		if change != nil {
			change(&value)
		}
	}
	return value
}

func (c *cluster) addSampler(with ...func(*sampler.Config)) *service {
	providers := map[string]config.Provider{"test": c.provider}
	for _, format := range scripted.Formats {
		if provider := format.Provider(strings.TrimSuffix(c.provider.BaseURL, "/v1")); c.options.everyFormat != nil {
			c.options.everyFormat(format, &provider)
			providers[string(format)] = provider
		}
	}
	return newService(c.t, func(ctx context.Context, l net.Listener) error {
		return sampler.Run(ctx, changed(sampler.Config{
			Listener: l, Mesh: c.mesh("sampler"), Orchestrator: strings.Join(c.clusterPorts, ","),
			Providers: providers, Metadata: c.metadata.address, Logger: c.logger,
		}, append(with, c.options.sampler)...))
	})
}

// addExecutor gives it a data folder of its own, which it keeps through restarts.
func (c *cluster) addExecutor(with ...func(*executor.Config)) *service {
	dir := c.t.TempDir()
	return newService(c.t, func(ctx context.Context, l net.Listener) error {
		return executor.Run(ctx, changed(changed(executor.Config{
			Listener: l, Mesh: c.mesh("executor"), Orchestrator: strings.Join(c.clusterPorts, ","), Advertise: l.Addr().String(),
			DataDir: dir, ObjectStore: c.objectStore, AllowDirs: []string{c.allowDir}, AllowPrivate: []string{reachableHost}, Logger: c.logger,
			Metadata: c.metadata.address,
		}, c.options.executor), with...))
	})
}

func (c *cluster) addMetadata() *service {
	return newService(c.t, func(ctx context.Context, l net.Listener) error {
		return metadata.Run(ctx, metadata.Config{
			Listener: l, Mesh: c.mesh("metadata"), PostgresURL: c.postgresURL, NATSURL: c.nats.URL, OperatorKey: operatorKey, Logger: c.logger,
			EncryptionKey: c.encryptionKey,
		})
	})
}

func (c *cluster) addOrchestrator(with ...func(*orchestrator.Config)) *service {
	port := c.clusterPorts[c.orchestrators]
	c.orchestrators++
	return newService(c.t, func(ctx context.Context, l net.Listener) error {
		clusterListener, err := rpc.Listen(context.WithoutCancel(ctx), port)
		if err != nil {
			return err
		}
		config := orchestrator.Config{
			Listener: l, ClusterListener: clusterListener, Mesh: c.mesh("orchestrator"), PostgresURL: c.postgresURL, NATSURL: c.nats.URL,
			Metadata: c.metadata.address, Model: "gpt-5.5", ModelProvider: "test", Logger: c.logger,
		}
		if c.options.postgres != nil {
			config.PostgresURL = c.options.postgres(c.postgresURL)
		}
		return orchestrator.Run(ctx, changed(changed(config, c.options.orchestrator), with...))
	})
}

func (c *cluster) awaitReady() {
	c.t.Helper()
	eventually(c.t, "the API to answer", func() bool {
		_, err := c.threads.ListThreads(c.t.Context(), &spindlev1.ListThreadsRequest{})
		return err == nil
	})
}

func (c *cluster) restart(services ...*service) {
	c.t.Helper()
	for _, s := range services {
		s.stop()
	}
	for _, s := range services {
		s.start()
	}
	c.awaitReady()
}

// sql runs a statement that gives one number.
func (c *cluster) sql(query string, args ...any) (number int64) {
	c.t.Helper()
	conn := must(pgx.Connect(c.t.Context(), c.postgresURL))(c.t)
	defer conn.Close(c.t.Context())
	if err := conn.QueryRow(c.t.Context(), query, args...).Scan(&number); err != nil {
		c.t.Fatal(err)
	}
	return number
}

// folder makes a folder that threads may bind, with files given as name and content.
func (c *cluster) folder(files ...string) string {
	c.t.Helper()
	dir := filepath.Join(c.allowDir, uuid.NewString())
	check(c.t, os.Mkdir(dir, 0o755))
	for file := range slices.Chunk(files, 2) {
		writeFile(c.t, dir, file[0], file[1])
	}
	return dir
}

func (c *cluster) request(index int) *scripted.Request {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	return must(c.requests.Wait(ctx, index))(c.t)
}

func (c *cluster) lastRequest() *scripted.Request {
	requests := c.requests.Requests()
	return requests[len(requests)-1]
}

// checkPrompts fails unless the model accepted every request, and each extends the one before byte for byte.
func (c *cluster) checkPrompts() {
	c.t.Helper()
	var previous *scripted.Request
	for i, request := range c.requests.Requests() {
		if request.Refusal != nil {
			c.t.Fatalf("request %d was refused: %s", i, request.Refusal.Message)
		}
		if previous != nil {
			prefix := strings.TrimSuffix(previous.Field("input").Raw, "]")
			if !strings.HasPrefix(request.Field("input").Raw, prefix) || request.Field("tools").Raw != previous.Field("tools").Raw {
				c.t.Fatalf("request %d does not extend the one before", i)
			}
		}
		previous = request
	}
}

type service struct {
	t       testing.TB
	address string
	run     func(context.Context, net.Listener) error
	stop    func()
	// listener is the current one.
	listener *severable
}

// loopbacks gives each service an address of its own, so that nothing takes its port while it is down.
var loopbacks struct {
	sync.Mutex
	used int
}

func ownLoopback() string {
	loopbacks.Lock()
	defer loopbacks.Unlock()
	loopbacks.used++
	return net.IPv4(127, 77, byte(loopbacks.used/250), byte(1+loopbacks.used%250)).String() + ":0"
}

func newService(t testing.TB, run func(context.Context, net.Listener) error) *service {
	s := &service{t: t, address: ownLoopback(), run: run}
	s.start()
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *service) start() {
	listener := &severable{Listener: must(rpc.Listen(s.t.Context(), s.address))(s.t)}
	s.listener = listener
	if address := listener.Addr().String(); address != s.address {
		s.address = address
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- s.run(ctx, listener) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			s.t.Errorf("the service at %s: %v", s.address, err)
		}
	})
}

// A caller uses the API with one key.
type caller struct {
	tb           testing.TB
	address, key string
	conn         *grpc.ClientConn
	threads      spindlev1.ThreadServiceClient
	environments spindlev1.EnvironmentServiceClient
	facts        spindlev1.FactServiceClient
	skills       spindlev1.SkillServiceClient
	http         *http.Client
}

type bearer string

func (key bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(key)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

func newCaller(t testing.TB, address, key string) caller {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithPerRPCCredentials(bearer(key)), grpc.WithNoProxy()))(t)
	web := &http.Client{Transport: &http.Transport{}, Timeout: patience}
	t.Cleanup(func() {
		conn.Close()
		web.CloseIdleConnections()
	})
	return caller{
		tb: t, address: address, key: key, conn: conn, http: web, skills: spindlev1.NewSkillServiceClient(conn),
		threads: spindlev1.NewThreadServiceClient(conn), environments: spindlev1.NewEnvironmentServiceClient(conn), facts: spindlev1.NewFactServiceClient(conn),
	}
}

// rest makes a request, with headers given as name and value, and returns its status and body.
func (c caller) rest(method, path, body string, headers ...string) (int, string) {
	c.tb.Helper()
	request := must(http.NewRequestWithContext(c.tb.Context(), method, "http://"+c.address+path, strings.NewReader(body)))(c.tb)
	request.Header.Set("Authorization", "Bearer "+c.key)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := c.http.Do(request)
	check(c.tb, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(c.tb))
}
