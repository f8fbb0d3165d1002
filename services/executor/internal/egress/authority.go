package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	rootLifetime = 10 * 365 * 24 * time.Hour
	leafLifetime = 7 * 24 * time.Hour
	// clockSlack is how far a certificate's dates are kept from the present.
	clockSlack = time.Hour
	maxLeaves  = 1024
)

// An authority vouches, to one executor's sandboxes alone, for the hosts whose TLS the proxy ends.
type authority struct {
	root         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
	leaves       *lru.Cache[string, *tls.Certificate]
}

func newAuthority() (_ *authority, err error) {
	a := new(authority)
	if a.leaves, err = lru.New[string, *tls.Certificate](maxLeaves); err != nil {
		return nil, err
	}
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	a.root = &x509.Certificate{
		Subject: pkix.Name{CommonName: "Spindle sandbox proxy"}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	a.root, err = a.sign(a.root, a.key, rootLifetime)
	return a, err
}

func (a *authority) sign(template *x509.Certificate, key *ecdsa.PrivateKey, lifetime time.Duration) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSlack), time.Now().Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// vouch returns a certificate for one name or address.
func (a *authority) vouch(host string) (*tls.Certificate, error) {
	if known, ok := a.leaves.Get(host); ok && time.Until(known.Leaf.NotAfter) > clockSlack {
		return known, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Spindle"}}, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	leaf, err := a.sign(template, a.leafKey, leafLifetime)
	if err != nil {
		return nil, err
	}
	certificate := &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: a.leafKey, Leaf: leaf}
	a.leaves.Add(host, certificate)
	return certificate, nil
}
