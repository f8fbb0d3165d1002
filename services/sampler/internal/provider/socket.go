package provider

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"

	"github.com/coder/websocket"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	socketBeta = "responses_websockets=2026-02-06"
	// readAhead is how many frames a socket reads before anyone has asked for them.
	readAhead = 16
)

// errStale reports a kept socket that can no longer be used, before anything came of it.
var errStale = errors.New("the connection is no longer usable")

// A socket is one thread's WebSocket. It has one user at a time.
type socket struct {
	// close may be called by anyone at any time, and ends alive.
	alive context.Context
	close context.CancelCauseFunc

	conn   *websocket.Conn
	frames chan []byte
	// credentials is what let the socket in, and held is what its far end remembers.
	credentials http.Header
	held        wire.Held
}

func (p *Provider) newSocket() *socket {
	s := &socket{frames: make(chan []byte, readAhead)}
	s.alive, s.close = context.WithCancelCause(p.life)
	return s
}

// takesSocket reports whether the provider has WebSockets, and the request's API can be spoken over one.
func (p *Provider) takesSocket(request *prompt.Request) bool {
	return p.settings.WebSockets && request.Chain != nil
}

// Prewarm opens a thread's socket in the background, unless it has one.
func (p *Provider) Prewarm(request *prompt.Request) {
	if !p.takesSocket(request) || p.sockets.resting() {
		return
	}
	s := p.newSocket()
	ready := make(chan struct{})
	if !p.sockets.offer(request.Key(), s, ready) {
		s.close(nil)
		return
	}
	p.background.Go(func() {
		defer close(ready)
		ctx, cancel := context.WithTimeout(s.alive, connectTimeout)
		defer cancel()
		a := &attempt{Provider: p, request: request, out: &wire.Batch{}, flush: func() error { return nil }}
		end, _ := a.run(ctx, func() (end *wire.End, _ *samplerv1.Failure) {
			if a.dial(s) {
				end, _ = a.converse(s, false)
			}
			return end, nil
		})
		if end == nil {
			s.close(nil)
		}
	})
}

// overSocket returns neither an end nor a failure if HTTP is to be used.
func (a *attempt) overSocket() (*wire.End, *samplerv1.Failure) {
	key := a.request.Key()
	if s := a.sockets.take(a.ctx, key); s != nil {
		if maps.EqualFunc(s.credentials, a.header, slices.Equal) {
			if end, err := a.converse(s, true); !errors.Is(err, errStale) {
				return a.settle(s, end, err)
			}
		}
		s.close(nil)
	}
	s := a.newSocket()
	if a.sockets.resting() || !a.dial(s) {
		s.close(nil)
		return nil, nil
	}
	end, err := a.converse(s, true)
	if errors.Is(err, errStale) {
		// Even a new socket is of no use, perhaps for the size of the request.
		s.close(nil)
		a.sockets.rest()
		return nil, nil
	}
	return a.settle(s, end, err)
}

func (a *attempt) settle(s *socket, end *wire.End, err error) (*wire.End, *samplerv1.Failure) {
	if err == nil {
		a.sockets.put(a.request.Key(), s)
		return end, nil
	}
	s.close(nil)
	if _, isFault := errors.AsType[*wire.Fault](err); !isFault && !errors.Is(err, context.Canceled) {
		a.sockets.broke()
	}
	if errors.Is(err, errSilent) {
		return nil, a.silent()
	}
	failure := a.undecoded(err)
	// An error with a status stands for the response that HTTP would have refused with.
	if fault, ok := errors.AsType[*wire.Fault](err); ok && fault.Status != 0 {
		failure.MidStream = false
	}
	return nil, failure
}

// dial leaves it to HTTP to say what is wrong with an address or a key.
func (a *attempt) dial(s *socket) bool {
	ctx, cancel := context.WithTimeout(a.ctx, connectTimeout)
	defer cancel()
	header := withCallers(a.header, a.request.Header.GetHttpHeaders())
	header.Set("Openai-Beta", socketBeta)
	header.Del("Content-Type")
	header.Del("Accept")
	a.attest(ctx, header)
	client := &http.Client{Transport: a.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	conn, response, err := websocket.Dial(ctx, a.url.String(), &websocket.DialOptions{HTTPClient: client, HTTPHeader: header}) //nolint:bodyclose // The library does.
	if err != nil {
		if !errors.Is(context.Cause(a.ctx), context.Canceled) {
			a.sockets.rest()
		}
		return false
	}
	a.listing.announce(response.Header)
	conn.SetReadLimit(sse.MaxEventBytes)
	s.conn, s.credentials = conn, a.header
	a.background.Go(s.read)
	return true
}

// read goes on while the socket is idle, to answer pings and to notice its end.
func (s *socket) read() {
	defer close(s.frames)
	defer s.conn.CloseNow() //nolint:errcheck // Nothing is left to send.
	defer context.AfterFunc(s.alive, func() { _ = s.conn.CloseNow() })()
	for {
		_, frame, err := s.conn.Read(context.Background())
		if err != nil {
			s.close(err)
			return
		}
		select {
		case s.frames <- frame:
		case <-s.alive.Done():
			return
		}
	}
}

func (s *socket) send(ctx context.Context, pages net.Buffers) error {
	message, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	if _, err := pages.WriteTo(message); err != nil {
		return err
	}
	return message.Close()
}

// converse sends the request, and reads its response to the end.
func (a *attempt) converse(s *socket, generate bool) (*wire.End, error) {
	// What came while the socket was idle is no part of this response.
	for len(s.frames) > 0 {
		<-s.frames
	}
	if err := s.send(a.ctx, a.request.Chain.Frame(s.held, generate)); err != nil {
		return nil, cmp.Or(context.Cause(a.ctx), errStale)
	}
	decoder := a.format.NewDecoder(a.origin, a.out)
	for begun := false; ; begun = true {
		frame, err := a.nextFrame(s)
		var end *wire.End
		if err == nil {
			end, err = decoder.Decode(sse.Event{Data: frame})
		}
		switch {
		case end != nil && a.out.Repeated(): // What the provider has kept is not the history.
			s.held = wire.Held{}
			return end, nil
		case end != nil:
			s.held = a.request.Chain.After(end.ResponseID, a.out.Output())
			return end, nil
		case err != nil && !begun && s.isStale(err):
			return nil, errStale
		case err != nil:
			return nil, err
		}
	}
}

// isStale reports whether a request that failed at once may do better on a new socket.
func (s *socket) isStale(err error) bool {
	fault, ok := errors.AsType[*wire.Fault](err)
	if !ok {
		return errors.Is(err, wire.ErrEndedEarly)
	}
	// The far end may have forgotten the last response, or remember a part of it that was passed over here.
	code, repair := fault.Classify()
	refused := code == spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED && repair == spindlev1.Repair_REPAIR_UNSPECIFIED
	return refused && s.held.ResponseID != "" || fault.Code == "previous_response_not_found" || fault.Code == "websocket_connection_limit_reached"
}

func (a *attempt) nextFrame(s *socket) ([]byte, error) {
	// A reader that is always ahead must not keep the limits from being checked.
	if len(s.frames) == 0 || a.received > maxResponseBytes {
		if err := a.pause(); err != nil {
			return nil, err
		}
	}
	select {
	case frame, open := <-s.frames:
		if a.received += len(frame); !open {
			return nil, wire.ErrEndedEarly
		}
		return frame, nil
	case <-a.ctx.Done():
		return nil, context.Cause(a.ctx)
	}
}
