package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// replyTimeout is longer than any limit that the init sets itself.
const replyTimeout = 3 * time.Minute

var errDied = fault.Lost.Errorf("the sandbox ended while the call was running")

// An exchange is a request and the replies that it is owed.
type exchange struct {
	id      uint32
	owed    int
	replies chan wire.Frame
}

// send takes a file to go with the request, or nil.
func (s *Sandbox) send(method uint8, replies int, request any, file *os.File) (*exchange, error) {
	s.mu.Lock()
	s.lastID++
	e := &exchange{id: s.lastID, owed: replies, replies: make(chan wire.Frame, replies)}
	s.pending[e.id] = e
	s.mu.Unlock()

	err := s.conn.SendFile(e.id, method, request, file)
	if err == nil {
		return e, nil
	}
	s.mu.Lock()
	delete(s.pending, e.id)
	s.mu.Unlock()
	if errors.Is(err, wire.ErrTooLarge) {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	s.stop()
	return nil, errDied
}

// receive hands out replies. An init that sends anything unasked is stopped.
func (s *Sandbox) receive() {
	defer s.stop()
	for {
		frame, err := s.conn.Receive()
		if err != nil {
			return
		}
		if !s.deliver(frame) {
			frame.File.Close()
			return
		}
	}
}

func (s *Sandbox) deliver(frame wire.Frame) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, asked := s.pending[frame.ID]
	if !asked {
		return false
	}
	if e.owed--; e.owed == 0 || frame.Code != wire.OK {
		delete(s.pending, frame.ID)
	}
	e.replies <- frame
	return true
}

// await decodes an exchange's next reply, and returns the file that came with it, if any.
func (s *Sandbox) await(ctx context.Context, e *exchange, reply any) (*os.File, error) {
	var frame wire.Frame
	select {
	case frame = <-e.replies:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-s.alive.Done():
		select {
		case frame = <-e.replies:
		default:
			return nil, errDied
		}
	}
	var reason string
	if frame.Code != wire.OK {
		reply = &reason
	}
	if err := json.Unmarshal(frame.Body, reply); err != nil {
		frame.File.Close()
		s.stop()
		return nil, errDied
	}
	if frame.Code != wire.OK {
		frame.File.Close()
		return nil, fault.Invalid.Errorf("%s", reason)
	}
	return frame.File, nil
}

// ask makes a request that has one reply, once the sandbox is not paused. A refusal is of the kind fault.Invalid.
func ask[Request, Reply any](ctx context.Context, s *Sandbox, method wire.Method[Request, Reply], request Request) (Reply, error) {
	s.asking.RLock()
	defer s.asking.RUnlock()
	return exchangeOnce(ctx, s, method, request)
}

func exchangeOnce[Request, Reply any](ctx context.Context, s *Sandbox, method wire.Method[Request, Reply], request Request) (Reply, error) {
	var reply Reply
	// An init that hangs would hang every later call too.
	watchdog := time.AfterFunc(replyTimeout, s.stop)
	defer watchdog.Stop()
	e, err := s.send(uint8(method), 1, request, nil)
	if err != nil {
		return reply, err
	}
	file, err := s.await(ctx, e, &reply)
	file.Close()
	if err != nil && ctx.Err() != nil {
		_ = s.conn.Send(0, uint8(wire.Abandon), e.id) // A broken socket also ends receive.
	}
	return reply, err
}
