// Package ingest moves facts from JetStream into the store.
package ingest

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/services/metadata/internal/retry"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

const (
	// gatherTime is how long a fact waits for others to share its commit.
	gatherTime = 100 * time.Millisecond
	maxBatch   = 500
	// pollTime bounds a wait for facts, and so how long a restart of NATS goes unnoticed.
	pollTime = 2 * time.Second
	// stepTimeout bounds a request to NATS or Postgres. A fact that is not
	// acknowledged within it is delivered again.
	stepTimeout = 10 * time.Second
)

type ingester struct {
	js     jetstream.JetStream
	store  *store.Store
	logger *slog.Logger
	// consumer is nil until it is known to exist.
	consumer jetstream.Consumer
}

// Run stores facts until ctx ends, through any outage of NATS or Postgres.
func Run(ctx context.Context, js jetstream.JetStream, into *store.Store, logger *slog.Logger) {
	in := &ingester{js: js, store: into, logger: logger}
	for ctx.Err() == nil {
		messages, err := retry.Until(ctx, logger, "NATS", func() ([]jetstream.Msg, error) { return in.next(ctx) })
		if err == nil && len(messages) > 0 {
			in.commit(ctx, messages)
		}
	}
}

func (in *ingester) next(ctx context.Context) (messages []jetstream.Msg, err error) {
	if in.consumer == nil {
		if in.consumer, err = in.subscribe(ctx); err != nil {
			return nil, err
		}
	}
	if messages, err = in.gather(ctx); err != nil && len(messages) == 0 {
		// NATS may come back without its store.
		in.consumer = nil
		return nil, fmt.Errorf("fetch facts: %w", err)
	}
	return messages, nil
}

func (in *ingester) subscribe(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := facts.EnsureStream(ctx, in.js); err != nil {
		return nil, err
	}
	return in.js.CreateOrUpdateConsumer(ctx, facts.Stream, jetstream.ConsumerConfig{
		Durable:       facts.Consumer,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       stepTimeout,
		MaxAckPending: 16 * maxBatch,
	})
}

// gather waits for one fact, and then briefly for more unless a batch is there already.
func (in *ingester) gather(ctx context.Context) ([]jetstream.Msg, error) {
	poll, cancel := context.WithTimeout(ctx, pollTime)
	defer cancel()
	first, err := collect(in.consumer.Fetch(1, jetstream.FetchContext(poll)))
	if len(first) == 0 {
		if poll.Err() != nil {
			return nil, nil
		}
		return nil, err
	}
	if meta, err := first[0].Metadata(); err != nil || meta.NumPending < maxBatch {
		select {
		case <-time.After(gatherTime):
		case <-ctx.Done():
		}
	}
	rest, err := collect(in.consumer.FetchNoWait(maxBatch - 1))
	return append(first, rest...), err
}

func collect(batch jetstream.MessageBatch, err error) ([]jetstream.Msg, error) {
	if err != nil {
		return nil, err
	}
	var messages []jetstream.Msg
	for message := range batch.Messages() {
		messages = append(messages, message)
	}
	return messages, batch.Error()
}

// commit acknowledges messages once their facts are durable.
func (in *ingester) commit(ctx context.Context, messages []jetstream.Msg) {
	var batch store.Batch
	for _, message := range messages {
		if err := batch.Add(message.Data()); err != nil {
			in.logger.WarnContext(ctx, "dropped a malformed fact", "subject", message.Subject(), "error", err)
		}
	}
	_, err := retry.Until(ctx, in.logger, "Postgres", func() (struct{}, error) {
		// A batch in hand is worth one try even as the service stops.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
		defer cancel()
		return struct{}{}, in.store.AddFacts(ctx, &batch)
	})
	if err != nil {
		return
	}
	for _, message := range messages {
		_ = message.Ack() // If this is lost the fact comes again, and is stored once.
	}
}
