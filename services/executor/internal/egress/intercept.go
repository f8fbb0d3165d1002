package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// intercept answers CONNECT for a secret's host: it stands in for the server, and forwards each request itself.
func (h *handler) intercept(w *clientWriter, t outbound.Target) {
	route, _ := h.routeTo(t)
	if err := route.Check(h.running, t); err != nil {
		h.fail(w, t, err)
		return
	}
	client, buffered, err := w.Hijack()
	if err != nil {
		h.fail(w, t, err)
		return
	}
	defer client.Close()
	defer context.AfterFunc(h.running, func() { client.Close() })()
	if conn, scheme, err := h.greet(client, buffered.Reader, t); err == nil {
		h.serveOne(conn, func(w *clientWriter, r *http.Request) { h.forwardWithin(w, r, scheme, t) })
	}
}

// greet returns the connection on which the client's requests come. Some clients also send plain HTTP through a tunnel.
func (h *handler) greet(client net.Conn, incoming *bufio.Reader, t outbound.Target) (_ net.Conn, scheme string, _ error) {
	_ = client.SetDeadline(time.Now().Add(headerTimeout)) // It fails only once the connection is closed.
	defer client.SetDeadline(time.Time{})                 //nolint:errcheck // Likewise.
	if _, err := io.WriteString(client, established); err != nil {
		return nil, "", err
	}
	first, err := incoming.Peek(1)
	if err != nil {
		return nil, "", err
	}
	conn := bufferedConn{client, incoming}
	if first[0] != tlsHandshake {
		return conn, "http", nil
	}
	secured := tls.Server(&batchedConn{Conn: conn}, &tls.Config{
		// The name that the client asks for here counts for nothing.
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return h.exit.authority.vouch(t.Host) },
		NextProtos:     []string{"http/1.1"}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	})
	return secured, "https", secured.HandshakeContext(h.running)
}

// forwardWithin refuses a request for any host but the tunnel's, which a shared front server would pass to another site.
func (h *handler) forwardWithin(w *clientWriter, r *http.Request, scheme string, t outbound.Target) {
	named, err := outbound.ParseTarget(r.Host, t.Port)
	if err != nil || named != t || r.Method == http.MethodConnect {
		http.Error(w, "The sandbox's proxy takes only requests for "+t.String()+" in this tunnel.", http.StatusMisdirectedRequest)
		return
	}
	r.URL.Scheme, r.URL.Opaque = scheme, ""
	h.forward(w, r, t)
}

// serveOne returns once the connection is done with, and no request of it is under way.
func (h *handler) serveOne(conn net.Conn, serve func(*clientWriter, *http.Request)) {
	done := make(chan struct{})
	server := newServer(h.running, serve, func() { close(done) })
	_ = server.Serve(&onceListener{conn: conn}) // It ends at once, and leaves the connection running.
	<-done
}

type onceListener struct {
	conn  net.Conn
	taken sync.Once
}

func (l *onceListener) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.taken.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *onceListener) Close() error { return nil }

func (l *onceListener) Addr() net.Addr { return l.conn.LocalAddr() }

type bufferedConn struct {
	net.Conn
	incoming *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.incoming.Read(p) }
