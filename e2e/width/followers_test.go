package width_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A follower subscribes to the site's thread, and returns a function that reads until the last word has come.
type follower func(ctx context.Context, s *site, after int64) (await func() error)

const lastWord = "Finally"

// BenchmarkFollowers times a turn of 20 streamed messages, until the last of 100 and 1,000 followers has had all of it.
func BenchmarkFollowers(b *testing.B) {
	p := newPair(b, 100, func(s *site) {
		var messages scripted.Reply
		for range 19 {
			messages = append(messages, scripted.TextIn(10, strings.Repeat("Some words of a message. ", 10)))
		}
		s.script("Talk", append(messages, scripted.Text(lastWord)))
	})
	for _, way := range []struct {
		name   string
		follow follower
	}{{"grpc", followStream}, {"rest", followPage("/v1/threads/%s/events?after=%d")}, {"codex", followGateway}, {"console", followPage("/console/threads/%s/live?after=%d")}} {
		p.measure(way.name, func(s *site) time.Duration {
			ctx, leave := context.WithCancel(s.b.Context())
			defer leave()
			s.thread = s.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
			var followers errgroup.Group
			for range s.size {
				followers.Go(way.follow(ctx, s, s.thread.GetLastSeq()))
			}
			return timed(func() {
				s.say(s.thread.GetId(), "Talk")
				must(s.b, followers.Wait())
			})
		})
	}
}

func followStream(ctx context.Context, s *site, after int64) func() error {
	api := s.user.Connect(s.Address, s.Key)
	stream, err := api.Threads.FollowEvents(ctx, &spindlev1.FollowEventsRequest{ThreadId: s.thread.GetId(), After: after})
	must(s.b, err)
	_, err = stream.Header()
	must(s.b, err)
	return func() error {
		defer api.Close()
		for {
			batch, err := stream.Recv()
			if err != nil || slices.ContainsFunc(batch.GetEvents(), func(e *spindlev1.Event) bool { return e.GetTurnEnded() != nil }) {
				return err
			}
		}
	}
}

func followPage(path string) follower {
	return func(_ context.Context, s *site, after int64) func() error {
		body := s.open(fmt.Sprintf(path, s.thread.GetId(), after))
		return func() error {
			defer body.Close()
			for lines := bufio.NewReader(body); ; {
				if line, err := lines.ReadString('\n'); err != nil || strings.Contains(line, lastWord) {
					return err
				}
			}
		}
	}
}

func followGateway(ctx context.Context, s *site, _ int64) func() error {
	socket := s.dial()
	s.call(socket, "thread/resume", object{"threadId": s.thread.GetId()})
	return func() error {
		defer socket.CloseNow() //nolint:errcheck // All has been read.
		for {
			if _, frame, err := socket.Read(ctx); err != nil || bytes.Contains(frame, []byte("turn/completed")) {
				return err
			}
		}
	}
}
