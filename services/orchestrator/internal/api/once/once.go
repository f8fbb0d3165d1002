// Package once makes changes idempotent: a request that is repeated under its key gets its first answer.
package once

import (
	"context"
	"crypto/sha256"

	"github.com/google/uuid"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/keyed"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// Header may have the key in place of the request.
	Header = "idempotency-key"

	maxIdempotencyKeyBytes = 255
)

// Receipts remembers answers. The store's unique key is what makes a change happen
// once; the claims here only spare a repeat from racing its original.
type Receipts struct {
	Store *store.Store

	claims keyed.Mutex[receiptKey]
}

type receiptKey struct {
	tenant uuid.UUID
	key    string
}

// A Request asks for a change.
type Request interface {
	proto.Message
	GetIdempotencyKey() string
}

// Do gives a repeated request its first answer. Otherwise it calls apply, which
// must commit the receipt, if that is not nil, together with its change.
func Do[Response proto.Message](ctx context.Context, r *Receipts, request Request, apply func(*thread.Receipt) (Response, error)) (response Response, err error) {
	receipt, err := receiptFor(ctx, request)
	if err != nil {
		return response, err
	}
	if receipt == nil {
		return apply(nil)
	}
	tenant := caller.Tenant(ctx)
	release, err := r.claims.Lock(ctx, receiptKey{tenant, receipt.Key})
	if err != nil {
		return response, err
	}
	defer release()
	first, _ := response.ProtoReflect().New().Interface().(Response)
	if answered, err := r.Store.Recall(ctx, tenant, receipt, first); answered || err != nil {
		return first, err
	}
	if response, err = apply(receipt); store.IsRepeat(err) {
		// The original was still being committed, here or on another node.
		_, err = r.Store.Recall(ctx, tenant, receipt, first)
		return first, err
	}
	return response, err
}

// Elsewhere is Do for a change that another service makes. If this node is lost before
// the receipt is stored, the repeat reaches that service, where it must change nothing.
func Elsewhere[Response proto.Message](ctx context.Context, r *Receipts, request Request, apply func(*thread.Receipt) (Response, error)) (Response, error) {
	return Do(ctx, r, request, func(receipt *thread.Receipt) (Response, error) {
		response, err := apply(receipt)
		if err != nil {
			return response, err
		}
		return response, r.Store.Remember(ctx, caller.Tenant(ctx), receipt.Answered(response))
	})
}

// Commit adds a decision to a thread's log together with the receipt of its answer, and its entry in the audit log.
func Commit[Response proto.Message](ctx context.Context, write func(context.Context, thread.Key, func(*thread.Log) error) error,
	key thread.Key, receipt *thread.Receipt, decide func(*thread.Log) (Response, error),
) (none Response, _ error) {
	var response Response // The session may still be writing it if ctx ends first.
	err := write(ctx, key, func(log *thread.Log) (err error) {
		if log.Remembers(receipt) {
			return store.ErrRepeat
		}
		if response, err = decide(log); err == nil {
			log.Remember(receipt.Answered(response))
			log.Witness(audit.From(ctx).Witness(response))
		}
		return err
	})
	if err != nil {
		return none, err
	}
	return response, nil
}

// ID is the same for a request and its repeats, and for no other.
func ID(ctx context.Context, receipt *thread.Receipt) uuid.UUID {
	if receipt == nil {
		return uuid.New()
	}
	return uuid.NewSHA1(caller.Tenant(ctx), append([]byte(receipt.Key), receipt.Digest...))
}

// receiptFor leaves the key out of the digest, so that it can come in a field one time and in a header the next.
func receiptFor(ctx context.Context, request Request) (*thread.Receipt, error) {
	key := request.GetIdempotencyKey()
	for _, header := range metadata.ValueFromIncomingContext(ctx, Header) {
		if key != "" && key != header || len(header) > maxIdempotencyKeyBytes {
			return nil, fault.Invalid("idempotency_key", "give one key, of at most %d bytes", maxIdempotencyKeyBytes)
		}
		key = header
	}
	if key == "" {
		return nil, nil
	}
	message := request.ProtoReflect()
	field := message.Descriptor().Fields().ByName("idempotency_key")
	defer message.Set(field, message.Get(field))
	message.Clear(field)
	defer hideSecrets(request)()
	encoded, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(message.Descriptor().FullName()), request)
	digest := sha256.Sum256(encoded)
	return &thread.Receipt{Key: key, Digest: digest[:]}, err
}

// hideSecrets keeps values out of a digest, against which a weak one could be guessed.
func hideSecrets(request Request) (restore func()) {
	creation, _ := request.(*spindlev1.CreateThreadRequest)
	var values []string
	for _, secret := range creation.GetSecrets() {
		values, secret.Value = append(values, secret.GetValue()), ""
	}
	return func() {
		for i, secret := range creation.GetSecrets() {
			secret.Value = values[i]
		}
	}
}
