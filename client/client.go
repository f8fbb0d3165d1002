// Package client is the Go client of Spindle's public API.
//
//	c, err := client.New("127.0.0.1:7480", os.Getenv("SPINDLE_TOKEN"))
//	...
//	turn, err := c.Run(ctx, &spindlev1.CreateThreadRequest{Input: &spindlev1.Input{Text: "Fix the test."}}, nil)
//
// Every change gets an idempotency key, unless it has one, so every call can be
// repeated. A call is repeated while the server is unavailable, within the
// client's patience. Errors from the server are gRPC statuses.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// DefaultPatience is how long a call or a stream goes on trying to reach the server.
	DefaultPatience = 30 * time.Second

	maxMessageBytes = 512 << 20
	connectTimeout  = 10 * time.Second
	// pingAfter finds out a connection that died in silence under a stream.
	pingAfter = 30 * time.Second
)

// A Client is safe for concurrent use.
type Client struct {
	Threads       spindlev1.ThreadServiceClient
	Environments  spindlev1.EnvironmentServiceClient
	Agents        spindlev1.AgentServiceClient
	Configuration spindlev1.ConfigurationServiceClient
	Usage         spindlev1.UsageServiceClient
	Memories      spindlev1.MemoryServiceClient
	Facts         spindlev1.FactServiceClient
	Stats         spindlev1.StatsServiceClient
	StuckTurns    spindlev1.StuckTurnServiceClient
	Models        spindlev1.ModelServiceClient
	Members       spindlev1.MemberServiceClient
	Secrets       spindlev1.SecretServiceClient
	Skills        spindlev1.SkillServiceClient
	Plugins       spindlev1.PluginServiceClient
	Hooks         spindlev1.HookServiceClient
	Mcp           spindlev1.McpServiceClient
	Tenants       spindlev1.TenantServiceClient
	Keys          spindlev1.KeyServiceClient
	Identity      spindlev1.IdentityServiceClient
	Issuers       spindlev1.IssuerServiceClient
	Audit         spindlev1.AuditServiceClient
	Webhooks      spindlev1.WebhookServiceClient

	conn        *grpc.ClientConn
	patience    time.Duration
	tls         *tls.Config
	dialOptions []grpc.DialOption
	sent        atomic.Int64
}

// An Option changes one of New's defaults.
type Option func(*Client)

// WithPatience replaces DefaultPatience. With zero, nothing is repeated.
func WithPatience(patience time.Duration) Option {
	return func(c *Client) { c.patience = patience }
}

// WithDialOptions adds gRPC options. They win over the client's own.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(c *Client) { c.dialOptions = append(c.dialOptions, options...) }
}

// New returns a client of the server at https://HOST[:PORT] or, with no encryption, at http://HOST[:PORT].
// Only a server on loopback can be named as a bare HOST:PORT. It connects on first use.
//
// Several addresses, with commas between them, are orchestrators of one cluster.
// The client uses the first that answers, and moves on when it loses that one.
func New(address, key string, options ...Option) (*Client, error) {
	c := &Client{patience: DefaultPatience}
	for _, option := range options {
		option(c)
	}
	target, route, err := c.parseAddresses(address)
	if err != nil {
		return nil, err
	}
	if err := CheckKey(key); err != nil {
		return nil, err
	}
	c.conn, err = grpc.NewClient(target, slices.Concat(route, []grpc.DialOption{
		grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + key}),
		grpc.WithChainUnaryInterceptor(c.repeat),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: connectTimeout,
		}),
	}, c.dialOptions)...)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	c.use(c.conn)
	return c, nil
}

func (c *Client) use(conn grpc.ClientConnInterface) {
	c.Secrets = spindlev1.NewSecretServiceClient(conn)
	c.Skills = spindlev1.NewSkillServiceClient(conn)
	c.Plugins = spindlev1.NewPluginServiceClient(conn)
	c.Hooks = spindlev1.NewHookServiceClient(conn)
	c.Mcp = spindlev1.NewMcpServiceClient(conn)
	c.Threads = spindlev1.NewThreadServiceClient(conn)
	c.Environments = spindlev1.NewEnvironmentServiceClient(conn)
	c.Agents = spindlev1.NewAgentServiceClient(conn)
	c.Memories = spindlev1.NewMemoryServiceClient(conn)
	c.Usage = spindlev1.NewUsageServiceClient(conn)
	c.Configuration = spindlev1.NewConfigurationServiceClient(conn)
	c.Facts = spindlev1.NewFactServiceClient(conn)
	c.Stats = spindlev1.NewStatsServiceClient(conn)
	c.StuckTurns = spindlev1.NewStuckTurnServiceClient(conn)
	c.Models = spindlev1.NewModelServiceClient(conn)
	c.Members = spindlev1.NewMemberServiceClient(conn)
	c.Tenants = spindlev1.NewTenantServiceClient(conn)
	c.Keys = spindlev1.NewKeyServiceClient(conn)
	c.Identity = spindlev1.NewIdentityServiceClient(conn)
	c.Issuers = spindlev1.NewIssuerServiceClient(conn)
	c.Webhooks = spindlev1.NewWebhookServiceClient(conn)
	c.Audit = spindlev1.NewAuditServiceClient(conn)
}

// Close ends the client's calls and streams. The server's turns go on.
// It does nothing for a client from Over.
func (c *Client) Close() error {
	if c.conn == nil {
		return nil
	}
	return c.conn.Close()
}

// Patch returns the exact bytes of one of a thread's diffs, in git's format.
func (c *Client) Patch(ctx context.Context, threadID string, diff *spindlev1.Diff) ([]byte, error) {
	if diff.GetSha256() == "" {
		return []byte(diff.GetPatch()), nil
	}
	blob, err := c.Threads.GetBlob(ctx, &spindlev1.GetBlobRequest{ThreadId: threadID, Sha256: diff.GetSha256()})
	return blob.GetData(), err
}

// CheckKey refuses a key that no Authorization header could carry.
func CheckKey(key string) error {
	if key == "" {
		return errors.New("the key is empty")
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the key may hold only ASCII letters, digits and punctuation")
	}
	return nil
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
