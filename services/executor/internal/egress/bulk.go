package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

// Copied the ordinary way, a download costs the proxy as much as it costs its two ends together.
const (
	// spliceBytes is the least body that is worth a connection, and how much of one must move before it counts as stalled.
	spliceBytes = 1 << 20
	// batchBytes is how much of a TLS stream one system call moves, in place of a single record.
	batchBytes = 256 << 10
	// A write of bulkBytes starts a batch, which waits at most batchDelay for more.
	bulkBytes  = 8 << 10
	batchDelay = time.Millisecond
)

var errDetached = errors.New("the connection has been taken from its transport")

// An upstreamConn is a connection to a server. It fails once it has stalled.
type upstreamConn struct {
	net.Conn
	// ahead is made by the first read that suggests a download.
	ahead    *bufio.Reader
	detached atomic.Bool
}

func (c *upstreamConn) Read(p []byte) (int, error) {
	if c.ahead != nil && c.ahead.Buffered() > 0 {
		return c.ahead.Read(p)
	}
	if c.detached.Load() {
		return 0, errDetached
	}
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	if c.ahead != nil {
		return c.ahead.Read(p)
	}
	n, err := c.Conn.Read(p)
	if n == len(p) && n >= bulkBytes {
		c.ahead = bufio.NewReaderSize(c.Conn, batchBytes)
	}
	return n, err
}

func (c *upstreamConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

func (c *upstreamConn) Close() error {
	if c.detached.Load() {
		return nil
	}
	return c.Conn.Close()
}

// A splicer has the kernel move a large body of plain HTTP, once the transport has given up what it had read ahead.
type splicer struct {
	// conn is nil under TLS.
	conn *upstreamConn
	// body is set if the connection is detached, and left counts the bytes that it has not given.
	body io.ReadCloser
	left int64
}

// watch returns the context of the request.
func (s *splicer) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { s.conn, _ = got.Conn.(*upstreamConn) }})
}

// consider takes a response's connection from the transport, if that pays. The response's body then ends early.
func (s *splicer) consider(response *http.Response) error {
	if s.conn != nil && response.ContentLength >= spliceBytes && response.Request.Method == http.MethodGet && response.StatusCode == http.StatusOK {
		s.conn.detached.Store(true)
		s.body, s.left, response.Body = response.Body, response.ContentLength, s
	}
	return nil
}

func (s *splicer) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	if s.left -= int64(n); errors.Is(err, errDetached) {
		err = io.EOF
	}
	return n, err
}

func (s *splicer) Close() error { return s.body.Close() }

// finish sends the rest. After a failure, the client's server finds the body short and closes that connection.
func (s *splicer) finish(ctx context.Context, w *clientWriter) {
	if s.body == nil {
		return
	}
	defer context.AfterFunc(ctx, s.release)()
	for err := error(nil); s.left > 0 && err == nil; s.left -= spliceBytes {
		w.extendDeadline()
		_ = s.conn.SetDeadline(time.Now().Add(stallTimeout))
		_, err = io.CopyN(w.ResponseWriter, s.conn.Conn, min(s.left, spliceBytes))
	}
}

// release closes a connection that was detached.
func (s *splicer) release() {
	if s.body != nil {
		s.conn.Conn.Close()
	}
}

// A batchedConn joins the large writes of a TLS stream. A failure shows at a later write.
type batchedConn struct {
	net.Conn
	mu      sync.Mutex
	pending []byte
	timer   *time.Timer
	err     error
}

func (c *batchedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) == 0 {
		if len(p) < bulkBytes && c.err == nil {
			return c.Conn.Write(p)
		}
		c.timer = time.AfterFunc(batchDelay, c.flush)
	}
	if c.pending = append(c.pending, p...); len(c.pending) >= batchBytes {
		c.send()
	}
	return len(p), c.err
}

func (c *batchedConn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send()
}

// send needs mu.
func (c *batchedConn) send() {
	if len(c.pending) > 0 {
		if c.timer.Stop(); c.err == nil {
			_, c.err = c.Conn.Write(c.pending)
		}
		c.pending = c.pending[:0]
	}
}

func (c *batchedConn) Close() error {
	_ = c.SetWriteDeadline(time.Now().Add(stallTimeout)) // TLS has just made it pass.
	c.flush()
	return c.Conn.Close()
}
