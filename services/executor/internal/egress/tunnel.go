package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func (h *handler) connect(w *clientWriter, t outbound.Target) {
	ctx, release := h.whileOpen(h.running, t)
	defer release()
	route, _ := h.routeTo(t)
	server, err := route.Dial(ctx, t)
	if err != nil {
		h.fail(w, t, err)
		return
	}
	defer server.Close()
	client, buffered, err := w.Hijack()
	if err != nil {
		h.fail(w, t, err)
		return
	}
	defer client.Close()
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // What is buffered can always be peeked.
	tunnel(ctx, client, server, early, stallTimeout)
}

// tunnel copies both ways until both have ended, one fails, they stall or ctx ends.
// Early holds what the client sent without waiting for the tunnel.
func tunnel(ctx context.Context, client, server net.Conn, early []byte, stall time.Duration) {
	abort := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, abort)()
	watchdog := time.AfterFunc(stall, abort)
	defer watchdog.Stop()

	var directions sync.WaitGroup
	pass := func(to, from net.Conn, first []byte) {
		if err := relay(to, from, first, stall/3, func() { watchdog.Reset(stall) }); err != nil {
			abort()
		}
	}
	directions.Go(func() { pass(server, client, early) })
	pass(client, server, []byte(established))
	directions.Wait()
}

// relay copies one direction and passes its end on. The kernel moves the bytes, so it
// stops once in each period to see whether any have moved.
func relay(to, from net.Conn, first []byte, period time.Duration, moved func()) error {
	if len(first) > 0 {
		if _, err := to.Write(first); err != nil {
			return err
		}
	}
	for {
		if err := from.SetReadDeadline(time.Now().Add(period)); err != nil {
			return err
		}
		n, err := io.Copy(to, from)
		if n > 0 {
			moved()
		}
		if err == nil {
			return closeWrite(to)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
