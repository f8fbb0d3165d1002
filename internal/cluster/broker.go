package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const brokerStartTimeout = 30 * time.Second

// A broker is an embedded NATS with JetStream. NATS has no Unix sockets, so it
// listens on loopback, and takes only a token that never leaves this process.
type broker struct {
	server *server.Server
	token  string
}

func startBroker(dir string) (*broker, error) {
	token := rand.Text()
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token,
		JetStream: true, StoreDir: dir, NoSigs: true,
	})
	if err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	var log fatalLog
	nats.SetLogger(&log, false, false)
	nats.Start()
	if log.err == nil && !nats.ReadyForConnections(brokerStartTimeout) {
		log.err = errors.New("it took too long")
	}
	if log.err != nil {
		nats.Shutdown()
		return nil, fmt.Errorf("NATS did not start: %w", log.err)
	}
	nats.SetLogger(nil, false, false)
	return &broker{server: nats, token: token}, nil
}

func (b *broker) url() string { return fmt.Sprintf("nats://%s@%s", b.token, b.server.Addr()) }

func (b *broker) run(ctx context.Context) error {
	defer context.AfterFunc(ctx, b.server.Shutdown)()
	b.server.WaitForShutdown()
	return nil
}

// fatalLog keeps the reason why Start gave up, which NATS tells only to its log.
type fatalLog struct{ err error }

func (l *fatalLog) Fatalf(format string, args ...any) { l.err = fmt.Errorf(format, args...) }

func (*fatalLog) Errorf(string, ...any)  {}
func (*fatalLog) Warnf(string, ...any)   {}
func (*fatalLog) Noticef(string, ...any) {}
func (*fatalLog) Debugf(string, ...any)  {}
func (*fatalLog) Tracef(string, ...any)  {}
