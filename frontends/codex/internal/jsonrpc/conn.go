// Package jsonrpc speaks Codex's dialect of JSON-RPC over a WebSocket: one
// message to a frame, and no "jsonrpc" field.
package jsonrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const (
	// MaxFrameBytes bounds one message from the client. It has room for several photographs.
	MaxFrameBytes = 64 << 20

	// pingInterval keeps proxies from closing a quiet connection.
	pingInterval = 30 * time.Second
)

// A Conn is the server's end of a connection. One goroutine reads, and any may send.
type Conn struct {
	socket *websocket.Conn
	cork   *cork

	sending sync.Mutex
	muted   map[string]bool
}

// Accept upgrades a request. If it fails, it has answered.
func Accept(w http.ResponseWriter, r *http.Request) (*Conn, error) {
	corked := &corkedResponse{ResponseWriter: w}
	socket, err := websocket.Accept(corked, r, nil)
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(-1) // Read has a limit that the connection survives.
	return &Conn{socket: socket, cork: &corked.cork}, nil
}

// Read returns the next well-formed message. It answers any other with an error.
func (c *Conn) Read(ctx context.Context) (*Message, error) {
	for {
		_, reader, err := c.socket.Reader(ctx)
		if err != nil {
			return nil, err
		}
		frame, err := io.ReadAll(io.LimitReader(reader, MaxFrameBytes+1))
		if err != nil {
			return nil, err
		}
		if len(frame) > MaxFrameBytes {
			if _, err := io.Copy(io.Discard, reader); err != nil {
				return nil, err
			}
			c.Refuse(leadingID(frame), Errorf(CodeInvalidRequest, "the message is over %d MiB", MaxFrameBytes>>20))
			continue
		}
		message, failure := parse(frame)
		if failure == nil {
			return message, nil
		}
		c.Refuse(message.ID, failure)
	}
}

// leadingID finds the id in the start of a message, if it comes before the bulk.
func leadingID(start []byte) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(start[:min(len(start), 4<<10)]))
	_, err := decoder.Token()
	for err == nil {
		var value json.RawMessage
		key, _ := decoder.Token() // Decode fails if this did.
		if err = decoder.Decode(&value); err == nil && key == "id" && isID(value) {
			return value
		}
	}
	return unknownID
}

// Refuse answers a request with an error.
func (c *Conn) Refuse(id json.RawMessage, failure *Error) {
	var batch Batch
	batch.Respond(id, nil, failure)
	c.Send(&batch)
}

// Mute drops all later notifications of these methods.
func (c *Conn) Mute(methods []string) {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.muted = make(map[string]bool, len(methods))
	for _, method := range methods {
		c.muted[method] = true
	}
}

// Send writes a batch with as few system calls as it can. It blocks while the
// client is slow. If it fails, it closes the connection, which Read reports.
func (c *Conn) Send(batch *Batch) {
	if len(batch.messages) == 0 {
		return
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.cork.gather(func() error { return c.write(batch) }); err != nil {
		_ = c.socket.CloseNow()
	}
}

func (c *Conn) write(batch *Batch) error {
	encoder := json.NewEncoder(frameWriter{c.socket})
	encoder.SetEscapeHTML(false)
	for i := range batch.messages {
		message := &batch.messages[i]
		if message.ID == nil && c.muted[message.Method] {
			continue
		}
		if err := encoder.Encode(message); err != nil {
			return fmt.Errorf("send %q: %w", message.Method, err)
		}
	}
	return nil
}

// A frameWriter makes a frame of each write, as which an Encoder hands over a value and a line break.
type frameWriter struct{ socket *websocket.Conn }

func (w frameWriter) Write(line []byte) (int, error) {
	// The cork has the deadline, which saves a timer for each frame.
	return len(line), w.socket.Write(context.Background(), websocket.MessageText, bytes.TrimSuffix(line, []byte("\n")))
}

// KeepAlive pings the client until ctx ends. It needs no answer, since TCP finds out a dead peer.
func (c *Conn) KeepAlive(ctx context.Context) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			waiting, cancel := context.WithTimeout(ctx, pingInterval)
			_ = c.socket.Ping(waiting)
			cancel()
		case <-ctx.Done():
			return
		}
	}
}

// Close ends the connection at once, and with it any Read or Send.
func (c *Conn) Close() { _ = c.socket.CloseNow() }
