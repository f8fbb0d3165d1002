package provider

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	connectTimeout = 15 * time.Second
	// maxIdleConnections is above the number of steps that one sampler runs at once.
	maxIdleConnections = 1024
	idleConnectionTime = 90 * time.Second
	// readBufferBytes lets one read take in all of a usual response.
	readBufferBytes = 32 << 10
	// pingAfter finds an HTTP/2 connection that died in silence, before other steps join it.
	pingAfter = 30 * time.Second
)

func newTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return gatheringConn{conn}, nil
		},
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter},
		MaxIdleConnsPerHost: maxIdleConnections,
		IdleConnTimeout:     idleConnectionTime,
		ReadBufferSize:      readBufferBytes,
		// A compressor would hold deltas back.
		DisableCompression: true,
	}
}

// A gatheringConn writes a body's pages in one system call, where net/http
// would copy them through a small buffer. TLS has to copy, and does not use this.
type gatheringConn struct{ net.Conn }

func (c gatheringConn) ReadFrom(source io.Reader) (int64, error) {
	if limited, ok := source.(*io.LimitedReader); ok {
		if pages, ok := limited.R.(*net.Buffers); ok && length(*pages) == limited.N {
			written, err := pages.WriteTo(c.Conn)
			limited.N -= written
			return written, err
		}
	}
	return io.Copy(c.Conn, source)
}

func length(pages net.Buffers) (total int64) {
	for _, page := range pages {
		total += int64(len(page))
	}
	return total
}
