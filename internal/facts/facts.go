// Package facts is the contract by which turn facts travel over NATS, from the
// orchestrator's outbox to the metadata service and any other consumer.
//
// A message's body is a spindle.v1.TurnFact in protobuf's binary form, and its
// Nats-Msg-Id is the turn's id. Delivery is at least once.
package facts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// Stream is the JetStream stream that holds the facts.
	Stream = "SPINDLE_FACTS"
	// Consumer is shared by all replicas of the metadata service, which therefore split the facts between them.
	Consumer = "metadata"

	subjectPrefix = "spindle.facts.turn."
	retention     = 7 * 24 * time.Hour
)

// Subject returns where a tenant's facts are published.
func Subject(tenantID string) string { return subjectPrefix + tenantID }

// Connect returns at once, whether or not NATS is up, and keeps reconnecting
// until the caller closes Conn(). With authorityFile, it requires TLS, and trusts the certificates there.
func Connect(url, authorityFile, clientName string) (jetstream.JetStream, error) {
	options := []nats.Option{
		nats.Name(clientName),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		// The outbox is the only buffer: publishing while disconnected fails.
		nats.ReconnectBufSize(-1),
		// These find out a connection that has died in silence.
		nats.PingInterval(5 * time.Second),
		nats.MaxPingsOutstanding(2),
	}
	if authorityFile != "" {
		options = append(options, nats.RootCAs(authorityFile))
	}
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(5*time.Second))
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("open JetStream: %w", err)
	}
	return js, nil
}

// EnsureStream creates the stream unless it exists. One that does is left as
// its operator has configured it.
func EnsureStream(ctx context.Context, js jetstream.JetStream) error {
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{
		Name:     Stream,
		Subjects: []string{subjectPrefix + "*"},
		Storage:  jetstream.FileStorage,
		MaxAge:   retention,
	})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("create stream %s: %w", Stream, err)
	}
	return nil
}

// Unstored counts the facts in the stream that the metadata service has not acknowledged. Until it has first subscribed, there are none.
func Unstored(ctx context.Context, js jetstream.JetStream) (int64, error) {
	consumer, err := js.Consumer(ctx, Stream, Consumer)
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("look at consumer %s: %w", Consumer, err)
	}
	return int64(consumer.CachedInfo().NumPending) + int64(consumer.CachedInfo().NumAckPending), nil
}

// Purge removes a tenant's facts from the stream, whether or not they have been consumed.
func Purge(ctx context.Context, js jetstream.JetStream, tenantID string) error {
	stream, err := js.Stream(ctx, Stream)
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(Subject(tenantID)))
	}
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("purge stream %s: %w", Stream, err)
	}
	return nil
}
