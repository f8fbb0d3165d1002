package client

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
)

// WithTLS replaces the defaults of connections to https:// addresses, as for a private CA.
func WithTLS(config *tls.Config) Option {
	return func(c *Client) { c.tls = config }
}

// BytesSent counts what the client has written to its connections, which shows how far an upload has come.
// It is zero for a client from Over.
func (c *Client) BytesSent() int64 { return c.sent.Load() }

// counting credentials count the bytes below the encryption of those that they wrap.
type counting struct {
	credentials.TransportCredentials
	sent *atomic.Int64
}

func (c counting) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return c.TransportCredentials.ClientHandshake(ctx, authority, countedConn{conn, c.sent})
}

func (c counting) Clone() credentials.TransportCredentials {
	return counting{c.TransportCredentials.Clone(), c.sent}
}

type countedConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.sent.Add(int64(n))
	return n, err
}
