//go:build linux

package service

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/rpc"
)

// tlsFlags name a certificate.
type tlsFlags struct {
	// prefix is what comes before -cert and -key.
	prefix    string
	cert, key string
	given     func(flag string) bool
}

func (f *tlsFlags) register(command *cobra.Command) {
	f.registerAs(command, "tls", "serve the API only over TLS, with the PEM certificate chain in `FILE`")
}

func (f *tlsFlags) registerAs(command *cobra.Command, prefix, usage string) {
	f.prefix, f.given = prefix, command.Flags().Changed
	command.Flags().StringVar(&f.cert, prefix+"-cert", "", usage)
	command.Flags().StringVar(&f.key, prefix+"-key", "", "take that certificate's private key from the PEM `FILE`")
}

// load returns nil if neither flag is given.
func (f *tlsFlags) load() (config *tls.Config, err error) {
	// An unset shell variable must not turn TLS off.
	if f.cert == "" && f.key == "" && !f.given(f.prefix+"-cert") && !f.given(f.prefix+"-key") {
		return config, nil
	}
	if f.cert == "" || f.key == "" {
		return nil, exit.Usage.Errorf("TLS needs a file for both --%s-cert and --%[1]s-key", f.prefix)
	}
	config, err = rpc.LoadCertificate(f.cert, f.key)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == f.cert {
		return nil, exit.BadPath("--"+f.prefix+"-cert", err)
	} else if ok {
		return nil, exit.BadPath("--"+f.prefix+"-key", err)
	} else if err != nil {
		return nil, exit.Usage.Errorf("--%s-cert and --%[1]s-key must be a PEM certificate and its unencrypted key: %s",
			f.prefix, strings.TrimPrefix(err.Error(), "tls: "))
	}
	if expiry := rpc.Leaf(config).NotAfter; time.Now().After(expiry) {
		output.Warn("the certificate in " + f.cert + " expired on " + expiry.Format(time.DateOnly) + ": clients will refuse it")
	}
	return config, nil
}

func withServiceTLS(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var certificate tlsFlags
	certificate.registerAs(command, "service",
		"require mutual TLS between services, with the PEM certificate chain in `FILE`, which must have the DNS name "+rpc.ServiceName)
	authority := command.Flags().String("service-ca", "", "trust the services whose certificates come from an authority in the PEM `FILE`")
	return func(context.Context) error {
		own, err := certificate.load()
		if err != nil || own == nil && *authority == "" && !command.Flags().Changed("service-ca") {
			return err
		}
		if own == nil || *authority == "" {
			return exit.Usage.Errorf("TLS between services needs a file for each of --service-cert, --service-key and --service-ca")
		}
		if s.ServiceTLS, err = rpc.Mutual(own, *authority); err != nil {
			return exit.Usage.Errorf("--service-cert must be for the DNS name %s, from an authority in --service-ca: %w", rpc.ServiceName, err)
		}
		return nil
	}
}

// certifiedAddress returns a listener's address under a name for which clients will take its certificate.
func certifiedAddress(address string, config *tls.Config) string {
	leaf := rpc.Leaf(config)
	host, port, _ := net.SplitHostPort(address)
	switch {
	case leaf.VerifyHostname(host) == nil:
	case len(leaf.DNSNames) > 0:
		host = strings.Replace(leaf.DNSNames[0], "*", "HOST", 1)
	case len(leaf.IPAddresses) > 0:
		host = leaf.IPAddresses[0].String()
	}
	return net.JoinHostPort(host, port)
}
