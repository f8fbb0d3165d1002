package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/contexts"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/keyfile"
	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// DefaultAddress is where a server listens, and a client looks, by default.
const DefaultAddress = "127.0.0.1:7480"

// greetingPatience is short, since a server that is away at the start is most often a wrong address.
const greetingPatience = time.Second

// Dial returns a client of an address, of a named context or, given neither, of the current context.
func Dial(ctx context.Context, server string) (*client.Client, error) {
	if server != "" && !contexts.IsName(server) {
		return Connect(ctx, "", contexts.Context{Address: server})
	}
	file, err := contexts.Load()
	if err != nil {
		return nil, err
	}
	name := cmp.Or(server, file.Current)
	if name == "" {
		return Connect(ctx, "", contexts.Context{Address: DefaultAddress})
	}
	chosen, has := file.Contexts[name]
	if !has {
		return nil, exit.Usage.Errorf("no context is named %s: give a server as HOST:PORT or a URL, or see `spindle context list`", name)
	}
	return Connect(ctx, name, chosen)
}

// Connect returns a client of a context, which may have no name, once its server has taken the key.
func Connect(ctx context.Context, name string, server contexts.Context) (*client.Client, error) {
	key, origin, err := keyOf(name, server)
	if err != nil {
		return nil, err
	}
	trust, err := trustOf(server)
	if err != nil {
		return nil, err
	}
	greeter, err := client.New(server.Address, key, client.WithTLS(trust), client.WithPatience(greetingPatience))
	if err != nil {
		return nil, exit.Usage.Wrap(err)
	}
	defer greeter.Close()
	if err := greet(ctx, greeter, server.Address, origin); err != nil {
		return nil, err
	}
	return client.New(server.Address, key, client.WithTLS(trust))
}

// keyOf prefers a context's own key, since the variable may hold another server's.
func keyOf(name string, server contexts.Context) (key, origin string, err error) {
	switch {
	case server.Key != "":
		return server.Key, "of the context " + name, nil
	case server.KeyFile != "":
		if key, err = keyfile.Read(server.KeyFile); err != nil {
			return "", "", exit.BadPath("the key of the context "+name, err)
		}
		return key, "in " + server.KeyFile, nil
	}
	if key, err = cmdline.KeyIn(cmdline.KeyVariable); err == nil && key == "" {
		err = fmt.Errorf("%s is not set: set it to a key of the server, as `spindle dev` shows when it starts, or see `spindle context`", cmdline.KeyVariable)
	}
	return key, "in " + cmdline.KeyVariable, err
}

// trustOf returns nil for the system's authorities.
func trustOf(server contexts.Context) (*tls.Config, error) {
	if server.CAFile == "" {
		return nil, nil
	}
	authorities, err := outbound.ReadCAs(server.CAFile)
	if err != nil {
		return nil, exit.BadPath("the CA", err)
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	for _, authority := range authorities {
		trust.RootCAs.AddCert(authority)
	}
	return trust, nil
}

// greet finds out whether the address and the key are right.
func greet(ctx context.Context, api *client.Client, address, keyOrigin string) error {
	ctx, cancel := context.WithTimeout(ctx, client.DefaultPatience)
	defer cancel()
	_, err := api.Identity.GetIdentity(ctx, &spindlev1.GetIdentityRequest{})
	switch answer := status.Convert(err); {
	case err == nil:
		return nil
	case strings.Contains(answer.Message(), "x509: "): // gRPC keeps only the text of a handshake's error.
		return fmt.Errorf("the certificate of %s is not trusted: use a name that it has and, for a private CA, SSL_CERT_FILE or a context with --ca (%s)", address, answer.Message())
	case answer.Code() == codes.Unauthenticated || answer.Code() == codes.PermissionDenied:
		return fmt.Errorf("%s refuses the key %s: %s", address, keyOrigin, answer.Message())
	default:
		return fmt.Errorf("no Spindle answers at %s: check the address, or start one with `spindle dev` (%s)", address, answer.Message())
	}
}

// CompleteContexts offers their names to a shell.
func CompleteContexts(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	file, _ := contexts.Load() // A completion has nowhere to complain.
	return slices.Sorted(maps.Keys(file.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
