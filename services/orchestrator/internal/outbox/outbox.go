// Package outbox relays committed facts to JetStream. Turns never wait for it.
package outbox

import (
	"context"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const (
	batchSize = 500
	// gatherDelay lets the facts of a busy node share a transaction, and a flush of NATS's files.
	gatherDelay = 250 * time.Millisecond
	// pollInterval finds the facts of dead nodes, and paces retries.
	pollInterval = time.Second
	batchTimeout = 10 * time.Second
	flushTimeout = time.Second
)

// Relay publishes facts until ctx ends, and then once more for those just written.
func Relay(ctx context.Context, outbox *store.Store, js jetstream.JetStream, logger *slog.Logger) {
	relay := relay{outbox: outbox, js: js}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for failing := false; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-poll.C:
		case <-outbox.FactsWritten():
			select {
			case <-ctx.Done():
			case <-time.After(gatherDelay):
			}
		}
		err := relay.drain(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			logger.Warn("cannot publish facts: they wait in the outbox", "error", err)
		}
		failing = err != nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	_ = relay.drain(ctx) // Whatever stays is the next node's to publish.
}

type relay struct {
	outbox       *store.Store
	js           jetstream.JetStream
	streamExists bool
}

func (r *relay) drain(ctx context.Context) error {
	for {
		batchCtx, cancel := context.WithTimeout(ctx, batchTimeout)
		relayed, err := r.outbox.RelayFacts(batchCtx, batchSize, func(batch []store.Fact) error { return r.publish(batchCtx, batch) })
		cancel()
		if err != nil {
			r.streamExists = false // NATS may come back without its data.
			return err
		}
		if relayed < batchSize {
			return nil
		}
	}
}

func (r *relay) publish(ctx context.Context, batch []store.Fact) (err error) {
	if !r.streamExists {
		if err := facts.EnsureStream(ctx, r.js); err != nil {
			return err
		}
		r.streamExists = true
	}
	acks := make([]jetstream.PubAckFuture, len(batch))
	for i, fact := range batch {
		acks[i], err = r.js.PublishAsync(facts.Subject(fact.TenantID.String()), fact.Payload, jetstream.WithMsgID(fact.TurnID.String()))
		if err != nil {
			return err
		}
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
