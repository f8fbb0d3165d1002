// Package sampler is the service that talks to model providers. It holds their
// keys, their wire formats and the model catalog, and knows nothing of turns.
package sampler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/vault"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/server"
	"github.com/spindle/spindle/services/sampler/internal/tenancy"
)

// Config is what the sampler needs.
type Config struct {
	// Listener is closed by Run.
	Listener net.Listener
	Mesh     rpc.Mesh
	// Orchestrator is the target to which the sampler announces itself. If empty, it does not.
	Orchestrator string
	// Advertise is where orchestrators reach Listener. The default is its address.
	Advertise string
	// DrainGrace is how long streams may go on once Run's context has ended.
	DrainGrace time.Duration
	Providers  map[string]config.Provider
	// Metadata is the target from which tenants' keys come. If empty, a tenant that has any secret cannot sample.
	Metadata string
	// Outbound is the operator's way out of the cluster. The default is outbound.Direct.
	Outbound *outbound.Route
	// AllowPrivate are the hosts, addresses and CIDR ranges at which any tenant may have a provider though they are private.
	AllowPrivate []string
	// Getenv is asked for a provider's key on each request. The default is os.Getenv.
	Getenv func(string) string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Run serves until ctx ends. It fails at once if a provider, or its script, cannot be used.
func Run(ctx context.Context, c Config) (err error) {
	defer c.Listener.Close()
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	c.Outbound = cmp.Or(c.Outbound, outbound.Direct())
	guarded, err := c.Outbound.Guarded(c.AllowPrivate)
	if err != nil {
		return err
	}
	keys, closeVault, err := vault.Open(c.Mesh, c.Metadata, guarded)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeVault()) }()
	providers, err := tenancy.Open(tenancy.Config{Providers: c.Providers, Getenv: c.Getenv, Route: c.Outbound, Vault: keys, Logger: c.Logger})
	if err != nil {
		return err
	}
	defer providers.Close()
	cache := prompt.NewCache(prompt.CacheBytes)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.serve(ctx, server.New(providers, cache, c.Logger)) })
	cache.ExpireUntil(ctx)
	return group.Wait()
}
