package rpc

import (
	"crypto/tls"
	"errors"

	"google.golang.org/grpc/credentials"
)

// Pinned trusts one certificate and no other, whoever signed it and whatever it names.
func Pinned(own tls.Certificate) credentials.TransportCredentials {
	return credentials.NewTLS(&tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection is stricter.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(own.Leaf) {
				return errors.New("the server has another certificate")
			}
			return nil
		},
	})
}
