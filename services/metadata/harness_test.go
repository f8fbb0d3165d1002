package metadata_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line overrides it.
	os.Exit(pgtest.Run(m))
}

type service struct {
	metadatav1.MetadataServiceClient

	t    *testing.T
	log  logBuffer
	stop func()
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) count(message string) int {
	l.Lock()
	defer l.Unlock()
	return strings.Count(l.text.String(), message)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func start(t *testing.T, config metadata.Config) *service {
	t.Helper()
	s := &service{t: t}
	config.Listener, config.Mesh = must(rpc.Listen(t.Context(), "127.0.0.1:0"))(t), rpc.Mesh{Token: "token"}
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	conn := must(config.Mesh.Dial(config.Listener.Addr().String()))(t)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- metadata.Run(ctx, config) }()
	s.MetadataServiceClient, s.stop = metadatav1.NewMetadataServiceClient(conn), sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(conn.Close(), <-stopped); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

// eventually polls, since nothing tells a client that a fact has been stored.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *service) resolve(key string) (*metadatav1.Principal, error) {
	sum := sha256.Sum256([]byte(key))
	return s.ResolveKey(s.t.Context(), &metadatav1.ResolveKeyRequest{KeySha256: sum[:]})
}

func (s *service) awaitFact(want *spindlev1.TurnFact) {
	s.t.Helper()
	eventually(s.t, func() error {
		got, err := s.GetFact(s.t.Context(), &metadatav1.GetFactRequest{TenantId: want.GetTenantId(), TurnId: want.GetTurnId()})
		if err == nil && !proto.Equal(got, want) {
			s.t.Fatalf("got %v, want %v", got, want)
		}
		return err
	})
}

func (s *service) awaitLog(message string, times int) {
	s.t.Helper()
	eventually(s.t, func() error {
		if s.log.count(message) < times {
			return errors.New("not logged: " + message)
		}
		return nil
	})
}

func newFact(tenant, thread string, start time.Time) *spindlev1.TurnFact {
	return &spindlev1.TurnFact{
		TurnId: uuid.NewString(), TenantId: tenant, ThreadId: thread, Labels: map[string]string{"a\x00": "\x00"},
		StartTime: timestamppb.New(start), EndTime: timestamppb.New(start.Add(time.Second)),
	}
}

func anyFact() *spindlev1.TurnFact { return newFact(uuid.NewString(), uuid.NewString(), time.Now()) }

type publisher struct {
	t  *testing.T
	js jetstream.JetStream
}

func newPublisher(t *testing.T, url string) publisher {
	t.Helper()
	js := must(facts.Connect(url, "", "test"))(t)
	t.Cleanup(js.Conn().Close)
	eventually(t, func() error { return facts.EnsureStream(t.Context(), js) })
	return publisher{t, js}
}

// raw gives no message id, so that repeats reach the service.
func (p publisher) raw(data []byte) {
	p.t.Helper()
	must(p.js.Publish(p.t.Context(), facts.Subject("tenant"), data))(p.t)
}

func (p publisher) publish(fact *spindlev1.TurnFact) *spindlev1.TurnFact {
	p.t.Helper()
	p.raw(must(proto.Marshal(fact))(p.t))
	return fact
}

func (p publisher) unacknowledged() int {
	info := must(p.js.Consumer(p.t.Context(), facts.Stream, "metadata"))(p.t).CachedInfo()
	return info.NumAckPending + int(info.NumPending)
}
