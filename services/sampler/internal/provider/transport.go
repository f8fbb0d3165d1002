package provider

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

const (
	connectTimeout = 15 * time.Second
	// maxIdleConnections is above the number of steps that one sampler runs at once.
	maxIdleConnections = 1024
	// readBufferBytes lets one read take in all of a usual response.
	readBufferBytes  = 32 << 10
	writeBufferBytes = 256 << 10
	// pingAfter finds an HTTP/2 connection that died in silence, before other steps join it.
	pingAfter = 30 * time.Second
)

func newTransport(route *outbound.Route) *http.Transport {
	t := route.Transport()
	dial := t.DialContext
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return bulkConn{conn}, nil
	}
	t.TLSHandshakeTimeout, t.HTTP2 = connectTimeout, &http.HTTP2Config{SendPingTimeout: pingAfter}
	t.MaxIdleConnsPerHost, t.ReadBufferSize = maxIdleConnections, readBufferBytes
	t.DisableCompression = true // A compressor would hold deltas back.
	return t
}

// A bulkConn sends a body in few, large writes. Left to itself, net/http makes
// a small buffer for each request. TLS has its own, and does not use this.
type bulkConn struct{ net.Conn }

var writeBuffers = sync.Pool{New: func() any { return new([writeBufferBytes]byte) }}

func (c bulkConn) ReadFrom(source io.Reader) (int64, error) {
	buffer := writeBuffers.Get().(*[writeBufferBytes]byte)
	defer writeBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, source, buffer[:])
}
