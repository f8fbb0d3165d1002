package cli

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// tlsFlags name the API's certificate.
type tlsFlags struct {
	cert, key string
	given     func(flag string) bool
}

func (f *tlsFlags) register(command *cobra.Command) {
	f.given = command.Flags().Changed
	command.Flags().StringVar(&f.cert, "tls-cert", "", "serve the API only over TLS, with the PEM certificate chain in `FILE`")
	command.Flags().StringVar(&f.key, "tls-key", "", "take the certificate's private key from the PEM `FILE`")
}

// load returns nil if neither flag is given.
func (f *tlsFlags) load() (config *tls.Config, err error) {
	// An unset shell variable must not turn TLS off.
	if f.cert == "" && f.key == "" && !f.given("tls-cert") && !f.given("tls-key") {
		return config, nil
	}
	if f.cert == "" || f.key == "" {
		return nil, exitUsage.errorf("TLS needs a file for both --tls-cert and --tls-key")
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == f.cert {
		return nil, pathMistake("--tls-cert", err)
	} else if ok {
		return nil, pathMistake("--tls-key", err)
	} else if err != nil {
		return nil, exitUsage.errorf("--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: %s", strings.TrimPrefix(err.Error(), "tls: "))
	}
	if expiry := pair.Leaf.NotAfter; time.Now().After(expiry) {
		warn("the certificate in " + f.cert + " expired on " + expiry.Format(time.DateOnly) + ": clients will refuse it")
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// certifiedAddress returns a listener's address under a name for which clients will take its certificate.
func certifiedAddress(address string, config *tls.Config) string {
	leaf := config.Certificates[0].Leaf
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
