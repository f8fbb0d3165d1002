package jsonrpc

import (
	"bufio"
	"bytes"
	"cmp"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// writeTimeout drops a client that reads nothing at all. It can come back and resume.
	writeTimeout = time.Minute
	// maxGatheredBytes is where a batch is written without waiting for its end.
	maxGatheredBytes = 64 << 10
)

// A cork sits under the WebSocket, which flushes after every frame, and gathers a batch's frames into one write.
type cork struct {
	conn net.Conn

	mu        sync.Mutex // The reader writes too, when it answers a ping.
	gathering bool
	gathered  bytes.Buffer
}

func (c *cork) gather(write func() error) error {
	c.mu.Lock()
	c.gathering = true
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathering = false
	return cmp.Or(err, c.flush())
}

func (c *cork) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathering && c.gathered.Len()+len(data) <= maxGatheredBytes {
		return c.gathered.Write(data)
	}
	if err := c.flush(); err != nil {
		return 0, err
	}
	return len(data), c.send(data)
}

func (c *cork) flush() error {
	defer c.gathered.Reset()
	return c.send(c.gathered.Bytes())
}

func (c *cork) send(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	_, err := c.conn.Write(data)
	return err
}

// A corkedResponse puts a cork into the connection that is hijacked from it.
type corkedResponse struct {
	http.ResponseWriter
	cork cork
}

func (r *corkedResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	r.cork.conn = conn
	buffered.Writer.Reset(&r.cork)
	return conn, buffered, nil
}
