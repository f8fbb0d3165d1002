// Package certtest is a private certificate authority for tests.
package certtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"
)

// An Authority signs certificates that are good for an hour.
type Authority struct {
	// PEM is its own certificate.
	PEM string

	tb   testing.TB
	root *x509.Certificate
	key  ed25519.PrivateKey
}

// New returns an authority that nothing trusts yet.
func New(tb testing.TB) *Authority {
	a := &Authority{tb: tb, root: &x509.Certificate{
		Subject: pkix.Name{CommonName: "Private CA"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}}
	a.key = a.newKey()
	der, err := x509.CreateCertificate(rand.Reader, a.root, a.root, a.key.Public(), a.key)
	a.PEM = a.encode("CERTIFICATE", der, err)
	return a
}

// Issue returns a certificate with a template's names, and its key, both in PEM.
func (a *Authority) Issue(leaf x509.Certificate) (certificate, key string) {
	private := a.newKey()
	leaf.NotAfter = a.root.NotAfter
	der, err := x509.CreateCertificate(rand.Reader, &leaf, a.root, private.Public(), a.key)
	certificate = a.encode("CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(private)
	return certificate, a.encode("PRIVATE KEY", der, err)
}

func (a *Authority) newKey() ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		a.tb.Fatal(err)
	}
	return key
}

func (a *Authority) encode(kind string, der []byte, err error) string {
	if err != nil {
		a.tb.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
