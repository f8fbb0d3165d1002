package outbound

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"github.com/spindle/spindle/internal/text"
)

// ReadCAs returns the certificates in a PEM file. Anything else in it, such as a key, is left out.
func ReadCAs(path string) ([]*x509.Certificate, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	content, _ := text.FromFile(data) // What is not ASCII is not part of a certificate.
	var found []*x509.Certificate
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d of %s: %w", len(found)+1, path, err)
		}
		found = append(found, certificate)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no certificate in PEM, which starts with -----BEGIN CERTIFICATE-----", path)
	}
	return found, nil
}

func rootsWith(extra []*x509.Certificate) (*x509.CertPool, error) {
	if len(extra) == 0 {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("read the system's certificate authorities: %w", err)
	}
	for _, certificate := range extra {
		roots.AddCert(certificate)
	}
	return roots, nil
}
