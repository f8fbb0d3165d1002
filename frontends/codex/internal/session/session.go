// Package session serves one client's connection: it answers the client's
// requests from the public API, and passes on the events of its threads.
package session

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/codex/internal/jsonrpc"
	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
)

const (
	// The requests of one connection that wait for their answers are bounded in number and in size.
	maxRequests     = 1024
	maxRequestBytes = 2 * jsonrpc.MaxFrameBytes

	// requestTimeout has room for the longest command/exec.
	requestTimeout = maxExecTimeout + time.Minute
)

type session struct {
	conn    *jsonrpc.Conn
	api     *client.Client
	catalog *translate.Catalog
	logger  *slog.Logger

	// These are set before any request has a goroutine. Codex's terminal client needs some care.
	initialized, terminal bool

	room    *semaphore.Weighted
	workers sync.WaitGroup
	lanes   lanes
	threads subscriptions
	// skillsListed means that the client has asked for skills since it last opened a thread.
	skillsListed atomic.Bool
}

// Serve returns when the connection or ctx has ended, and all its work with it. Turns go on.
func Serve(ctx context.Context, conn *jsonrpc.Conn, api *client.Client, catalog *translate.Catalog, logger *slog.Logger) error {
	s := &session{conn: conn, api: api, catalog: catalog, logger: logger, room: semaphore.NewWeighted(maxRequestBytes)}
	s.lanes.workers = &s.workers
	defer s.workers.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, conn.Close) // Even the reader may be stuck in sending to a slow client.
	s.threads.lifetime = ctx
	s.workers.Go(func() { conn.KeepAlive(ctx) })
	for {
		message, err := conn.Read(ctx)
		if err != nil {
			return err
		}
		switch {
		case message.ID == nil: // The only notification is "initialized", which asks for nothing.
		case message.Method == "":
			s.takeReply(ctx, message)
		default:
			s.takeRequest(ctx, message)
		}
	}
}

// weight is a message's share of the room.
func weight(message *jsonrpc.Message) int64 {
	return int64(max(len(message.ID)+len(message.Params)+len(message.Result), maxRequestBytes/maxRequests))
}

func (s *session) takeRequest(ctx context.Context, request *jsonrpc.Message) {
	run, known := methods[request.Method]
	switch {
	case request.Method == "initialize":
		s.answer(ctx, request, handle((*exchange).initialize))
	case !known:
		s.conn.Refuse(request.ID, jsonrpc.Errorf(jsonrpc.CodeUnknownMethod, "Spindle does not support %.100s", request.Method))
	case !s.initialized:
		s.conn.Refuse(request.ID, jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "Not initialized: call initialize first"))
	case !s.room.TryAcquire(weight(request)):
		s.conn.Refuse(request.ID, jsonrpc.Errorf(jsonrpc.CodeOverloaded,
			"this connection has %d requests, or %d MiB of them, in flight: wait for their answers", maxRequests, maxRequestBytes>>20))
	default:
		var about wire.ThreadRef
		_ = json.Unmarshal(request.Params, &about) // The method reports what is wrong with them.
		s.lanes.run(strings.ToLower(about.ThreadID), func() {
			defer s.room.Release(weight(request))
			s.answer(ctx, request, run)
		})
	}
}

// answer sends a request's response, and only then what the request caused.
func (s *session) answer(ctx context.Context, request *jsonrpc.Message, run method) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	x := &exchange{session: s}
	defer x.release()
	result, err := run(x, ctx, request.Params)
	var batch jsonrpc.Batch
	batch.Respond(request.ID, result, toFailure(err))
	batch.Append(&x.after)
	s.conn.Send(&batch)
}
