package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	// freeRequestBytes is the size up to which a request is not counted, and so never refused for another's sake.
	freeRequestBytes = 64 << 10
	// pieceBytes is how much of a large request is counted at once, before it is read.
	pieceBytes = 64 << 10
	// arrivalTimeout is the time in which all of a large request must come.
	arrivalTimeout = 15 * time.Minute
	// maxInflation is the most that a byte of gzip can stand for.
	maxInflation    = 1032
	grpcPrefixBytes = 5
	// laterMessagesBytes is for reflection, which alone takes a second message.
	laterMessagesBytes = 16 << 10
)

var (
	errRequestTooLarge = fault.New(fault.KindLimit, "a request may have at most %d bytes", maxRequestBytes)
	errRequestTooSlow  = fault.New(fault.KindLimit, "the request did not arrive within %s", arrivalTimeout)
)

// A body is what a request says of its own.
type body struct {
	// size is -1 if it is not known. For gRPC it is that of the first message, with its prefix, and later is what may follow.
	size, later int64
	compressed  bool
}

// bodyOf holds a request to the size that it returns. Whoever reads the body next meets any error again.
func bodyOf(r *http.Request) body {
	peek := func(count int64) []byte {
		start, _ := io.ReadAll(io.LimitReader(r.Body, count))
		r.Body = readCloser{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
		return start
	}
	isSet := func(header string) bool { return cmp.Or(r.Header.Get(header), "identity") != "identity" }
	b := body{size: r.ContentLength, compressed: isSet("Content-Encoding")}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		b = body{later: laterMessagesBytes, compressed: b.compressed || isSet("Grpc-Encoding")}
		if prefix := peek(grpcPrefixBytes); len(prefix) == grpcPrefixBytes {
			b.size = grpcPrefixBytes + int64(binary.BigEndian.Uint32(prefix[1:]))
		}
		r.Body = readCloser{io.LimitReader(r.Body, b.size+b.later), r.Body}
	} else if b.size < 0 {
		if size := int64(len(peek(freeRequestBytes + 1))); size <= freeRequestBytes {
			b.size = size
		}
	}
	return b
}

// cost returns the most that the body can come to, if it ends after some bytes.
func (b body) cost(bytes int64) int64 {
	if b.compressed {
		bytes = (bytes + b.later) * maxInflation
	}
	return min(bytes, maxRequestBytes)
}

// receive reads a large request as room is found for it, so one that is declared and not sent holds next to none.
// The request that it returns ends if its room goes to another tenant. In any case, done must be called.
func (in *intake) receive(tenant uuid.UUID, w http.ResponseWriter, r *http.Request) (_ *http.Request, done func(), _ error) {
	b := bodyOf(r)
	if b.size > maxRequestBytes {
		return r, func() {}, errRequestTooLarge
	} else if b.size >= 0 && b.cost(b.size) <= freeRequestBytes {
		return r, func() {}, nil
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	connection, arrived := http.NewResponseController(w), new(atomic.Bool)
	_ = connection.SetReadDeadline(time.Now().Add(arrivalTimeout)) // It fails only once the connection is closed.
	c := &claim{tenant: tenant, end: func() {
		if cancel(errNoRoom); !arrived.Load() {
			_ = connection.SetReadDeadline(time.Now())
		}
	}}
	done = func() {
		in.leave(c)
		cancel(nil)
	}
	pieces, size, err := b.read(r.Body, func(bytes int64) error { return in.grow(ctx, c, bytes) })
	arrived.Store(true)
	if cause := context.Cause(ctx); errors.Is(cause, errNoRoom) {
		err = cause
	}
	if err != nil {
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // Otherwise the server would wait for more of the body before it answers.
		}
		return r, done, err
	}
	_ = connection.SetReadDeadline(time.Time{})
	r = r.WithContext(ctx)
	if r.Body = (readCloser{io.MultiReader(&pieces, r.Body), r.Body}); b.size < 0 {
		r.ContentLength = size
	}
	return r, done, nil
}

// read asks for room before each piece. A body that ends early is for its next reader to refuse.
func (b body) read(from io.Reader, makeRoom func(bytes int64) error) (pieces net.Buffers, size int64, err error) {
	for counted := int64(0); err == nil && size != b.size; {
		wanted := int64(pieceBytes)
		if b.size >= 0 {
			wanted = min(wanted, b.size-size)
		}
		if cost := b.cost(size + wanted); cost > counted {
			if err, counted = makeRoom(cost-counted), cost; err != nil {
				return nil, size, err
			}
		}
		var n int
		piece := make([]byte, wanted)
		n, err = io.ReadFull(from, piece)
		if pieces, size = append(pieces, piece[:n]), size+int64(n); size > maxRequestBytes {
			return nil, size, errRequestTooLarge
		}
	}
	if failure, is := errors.AsType[net.Error](err); is && failure.Timeout() {
		return nil, size, errRequestTooSlow
	}
	return pieces, size, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
