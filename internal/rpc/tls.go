package rpc

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// ServiceName is the DNS name that every service's certificate must have. Members
// are dialled by addresses that come and go, so those are not checked.
const ServiceName = "spindle"

// renewing loads something now, and returns a function that loads it again at each call.
// That gives the last good value while the files are missing or half replaced.
func renewing[T any](load func() (*T, error)) (func() *T, error) {
	var good atomic.Pointer[T]
	first, err := load()
	good.Store(first)
	return func() *T {
		if renewed, err := load(); err == nil {
			good.Store(renewed)
		}
		return good.Load()
	}, err
}

// LoadCertificate returns a server's TLS settings. New connections get a renewed certificate without a restart.
func LoadCertificate(certFile, keyFile string) (*tls.Config, error) {
	current, err := renewing(func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		return &pair, err
	})
	return &tls.Config{
		MinVersion:           tls.VersionTLS12,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current(), nil },
	}, err
}

// Leaf returns the current certificate of settings from LoadCertificate.
func Leaf(config *tls.Config) *x509.Certificate {
	pair, _ := config.GetCertificate(nil) // It has no way to fail.
	return pair.Leaf
}

// Mutual turns settings from LoadCertificate into a Mesh's: each side must show a certificate
// for ServiceName from an authority in a PEM file, which may be renewed too. It refuses an own
// certificate that the others would.
func Mutual(own *tls.Config, authorityFile string) (*tls.Config, error) {
	authorities, err := renewing(func() (*x509.CertPool, error) { return readAuthorities(authorityFile) })
	if err != nil {
		return nil, err
	}
	pair, _ := own.GetCertificate(nil) // It has no way to fail.
	var chain []*x509.Certificate
	for _, der := range pair.Certificate {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		chain = append(chain, certificate)
	}
	config := own.Clone()
	config.MinVersion, config.ClientAuth, config.SessionTicketsDisabled = tls.VersionTLS13, tls.RequireAnyClientCert, true
	config.InsecureSkipVerify = true // The usual check cannot take renewed authorities, so VerifyConnection makes it.
	config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state.PeerCertificates, authorities()) }
	return config, verify(chain, authorities())
}

func readAuthorities(file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(data) {
		err = fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, err
}

func verify(chain []*x509.Certificate, authorities *x509.CertPool) error {
	options := x509.VerifyOptions{DNSName: ServiceName, Roots: authorities, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}

func (m Mesh) transport() credentials.TransportCredentials {
	if m.TLS == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(m.TLS)
}

// Pinned lets a process call its own server, whoever signed that one's certificate and whatever it names.
func Pinned(own *tls.Config) credentials.TransportCredentials {
	return credentials.NewTLS(&tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection is stricter.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(Leaf(own)) {
				return errors.New("the server has another certificate")
			}
			return nil
		},
	})
}
