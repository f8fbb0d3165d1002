package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var errAway = status.Error(codes.Unavailable, "away")

// A flakyServer fails where a test says, which a real one cannot be made to do.
type flakyServer struct {
	spindlev1.UnimplementedThreadServiceServer
	create func(context.Context) error
	follow func(after int64) ([]*spindlev1.Event, error)
}

func (s flakyServer) CreateThread(ctx context.Context, _ *spindlev1.CreateThreadRequest) (*spindlev1.CreateThreadResponse, error) {
	return &spindlev1.CreateThreadResponse{Thread: &spindlev1.Thread{LastTurnId: "last"}}, s.create(ctx) // As for a key that is taken.
}

func (flakyServer) GetTurn(context.Context, *spindlev1.GetTurnRequest) (*spindlev1.Turn, error) {
	return new(spindlev1.Turn), nil
}

func (s flakyServer) FollowEvents(request *spindlev1.FollowEventsRequest, stream grpc.ServerStreamingServer[spindlev1.FollowEventsResponse]) error {
	events, end := s.follow(request.GetAfter())
	for _, event := range events {
		if err := stream.Send(&spindlev1.FollowEventsResponse{Events: []*spindlev1.Event{event}}); err != nil {
			return err
		}
	}
	return end
}

func connect(t *testing.T, service flakyServer, options ...Option) *Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	spindlev1.RegisterThreadServiceServer(server, service)
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	t.Cleanup(server.Stop)
	c, err := New("http://"+listener.Addr().String(), "key", options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"localhost:1": "localhost:1 insecure", "127.0.0.2:1": "127.0.0.2:1 insecure", "[::1]:1": "[::1]:1 insecure",
		"http://host": "host:80 insecure", "HTTPS://host/": "host:443 tls", "https://[::1]:2": "[::1]:2 tls",
		"": "", "host": "", "host:0": "", "host:70000": "", "ftp://host:1": "", "http://host/v1": "", "https://me:secret@host": "",
	} {
		got := ""
		if target, transport, err := parseAddress(address, nil); err == nil {
			got = target + " " + transport.Info().SecurityProtocol
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", address, got, want)
		}
	}
}

// A client connects on first use, so nothing is sent to these.
func TestPlainTextBeyondLoopbackMustBeAskedFor(t *testing.T) {
	for _, address := range []string{"spindle.invalid:7480", "192.0.2.1:7480", "localhost.invalid:7480", "127.0.0.1:7480,spindle.invalid:7480"} {
		if _, err := New(address, "key"); err == nil || !strings.Contains(err.Error(), "unencrypted: write https://") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func TestAChangeIsRepeatedUnderOneKey(t *testing.T) {
	keys := make(chan string, 4)
	c := connect(t, flakyServer{create: func(ctx context.Context) error {
		keys <- strings.Join(metadata.ValueFromIncomingContext(ctx, idempotencyHeader), " ")
		if len(keys) == 1 {
			return errAway
		}
		return nil
	}})
	reused := new(spindlev1.CreateThreadRequest)
	for _, request := range []*spindlev1.CreateThreadRequest{reused, reused, {IdempotencyKey: "mine"}} {
		if _, err := c.Threads.CreateThread(t.Context(), request); err != nil {
			t.Fatal(err)
		}
	}
	if failed, repeat, next, own := <-keys, <-keys, <-keys, <-keys; failed == "" || repeat != failed || next == failed || own != "" {
		t.Errorf("the keys were %q", []string{failed, repeat, next, own})
	}
}

func TestPatienceRunsOut(t *testing.T) {
	c := connect(t, flakyServer{
		create: func(context.Context) error { return errAway },
		follow: func(int64) ([]*spindlev1.Event, error) { return nil, errAway },
	}, WithPatience(100*time.Millisecond))
	_, called := c.Threads.CreateThread(t.Context(), new(spindlev1.CreateThreadRequest))
	var followed error
	for _, err := range c.Follow(t.Context(), "thread", 0) {
		followed = err
	}
	if status.Code(called) != codes.Unavailable || status.Code(followed) != codes.Unavailable {
		t.Errorf("the call gave %v and the stream %v", called, followed)
	}
}

func delta(offset int, text string) *spindlev1.Event {
	return &spindlev1.Event{Kind: &spindlev1.Event_Delta{Delta: &spindlev1.Delta{ItemId: "item", Offset: int64(offset), Text: text}}}
}

func TestFollowResumes(t *testing.T) {
	c := connect(t, flakyServer{follow: func(after int64) ([]*spindlev1.Event, error) {
		if after == 4 {
			return []*spindlev1.Event{{Seq: 5}, delta(0, "one ")}, errAway
		}
		return []*spindlev1.Event{delta(0, "one two "), delta(8, "three"), {Seq: after + 1}}, status.Error(codes.NotFound, "deleted")
	}})
	var seen []string
	for event, err := range c.Follow(t.Context(), "thread", 4) {
		seen = append(seen, fmt.Sprint(event.GetSeq(), ":", event.GetDelta().GetText(), ":", status.Code(err)))
	}
	if got := strings.Join(seen, "|"); got != "5::OK|0:one :OK|0:two :OK|0:three:OK|6::OK|0::NotFound" {
		t.Errorf("saw %s", got)
	}
}

func TestDeltasNeverRepeatOrSkip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := rapid.SliceOf(rapid.Rune()).Draw(t, "text")
		at, shown := &cursor{seen: map[draft]int64{}}, ""
		hear := func(from, to int) {
			if event := delta(len(string(whole[:from])), string(whole[from:to])); at.advance(event) {
				shown += event.GetDelta().GetText()
			}
		}
		for range rapid.IntRange(0, 20).Draw(t, "deltas") {
			from := rapid.IntRange(0, len(whole)).Draw(t, "from")
			hear(from, rapid.IntRange(from, len(whole)).Draw(t, "to"))
		}
		if hear(0, len(whole)); shown != string(whole) {
			t.Fatalf("shown %q of %q", shown, string(whole))
		}
	})
}

func TestRunFollowsItsOwnTurnThroughABreak(t *testing.T) {
	ended := func(seq int64, id string, status spindlev1.TurnStatus) *spindlev1.Event {
		return &spindlev1.Event{Seq: seq, TurnId: id, Kind: &spindlev1.Event_TurnEnded{TurnEnded: &spindlev1.Turn{Id: id, Status: status, AbortReason: "archived"}}}
	}
	log := []*spindlev1.Event{ended(1, "earlier", spindlev1.TurnStatus_TURN_STATUS_COMPLETED), {Seq: 2, TurnId: "last"}, ended(3, "last", spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED)}
	c := connect(t, flakyServer{
		create: func(context.Context) error { return nil },
		follow: func(after int64) ([]*spindlev1.Event, error) { return log[after : after+1], errAway },
	})
	var seen []int64
	turn, err := c.Run(t.Context(), &spindlev1.CreateThreadRequest{Input: &spindlev1.Input{}}, func(event *spindlev1.Event) { seen = append(seen, event.GetSeq()) })
	if failure, is := errors.AsType[*TurnError](err); !is || failure.Error() != "the turn was archived" || turn.GetId() != "last" || !slices.Equal(seen, []int64{2, 3}) {
		t.Errorf("got %v and %v, after the events %v", turn, err, seen)
	}
}
