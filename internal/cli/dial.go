package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/contexts"
	"github.com/spindle/spindle/internal/keyfile"
	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// apiAddress is where a server listens, and a client looks, by default.
const apiAddress = "127.0.0.1:7480"

// greetingPatience is short, since a server that is away at the start is most often a wrong address.
const greetingPatience = time.Second

// dialServer returns a client of an address, of a named context or, given neither, of the current context.
func dialServer(ctx context.Context, server string) (*client.Client, error) {
	if server != "" && !contexts.IsName(server) {
		return dial(ctx, "", contexts.Context{Address: server})
	}
	file, err := loadContexts()
	if err != nil {
		return nil, err
	}
	name := cmp.Or(server, file.Current)
	if name == "" {
		return dial(ctx, "", contexts.Context{Address: apiAddress})
	}
	chosen, has := file.Contexts[name]
	if !has {
		return nil, exitUsage.errorf("no context is named %s: give a server as HOST:PORT or a URL, or see `spindle context list`", name)
	}
	return dial(ctx, name, chosen)
}

// dial returns a client once the server has taken the key.
func dial(ctx context.Context, name string, server contexts.Context) (*client.Client, error) {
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
		return nil, exitUsage.wrap(err)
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
			return "", "", pathMistake("the key of the context "+name, err)
		}
		return key, "in " + server.KeyFile, nil
	}
	if key, err = secret(keyVariable); err == nil && key == "" {
		err = fmt.Errorf("%s is not set: set it to a key of the server, as `spindle dev` shows when it starts, or see `spindle context`", keyVariable)
	}
	return key, "in " + keyVariable, err
}

// trustOf returns nil for the system's authorities.
func trustOf(server contexts.Context) (*tls.Config, error) {
	if server.CAFile == "" {
		return nil, nil
	}
	authorities, err := outbound.ReadCAs(server.CAFile)
	if err != nil {
		return nil, pathMistake("the CA", err)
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
