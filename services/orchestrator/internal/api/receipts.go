package api

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/google/uuid"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	idempotencyHeader      = "idempotency-key"
	maxIdempotencyKeyBytes = 255
)

// receipts makes changes idempotent. The store's unique key is what guarantees
// it; the claims here only spare a repeat from racing its original.
type receipts struct {
	store  *store.Store
	claims sync.Map // From a receiptKey to a channel that is closed when its request is over.
}

type receiptKey struct {
	tenant uuid.UUID
	key    string
}

type change interface {
	proto.Message
	GetIdempotencyKey() string
}

// once gives a repeated request its first answer. Otherwise it calls apply, which
// must commit the receipt, if that is not nil, together with its change.
func once[Response proto.Message](ctx context.Context, r *receipts, request change,
	apply func(context.Context, *thread.Receipt) (Response, error),
) (response Response, err error) {
	receipt, err := receiptFor(ctx, request)
	if err != nil {
		return response, err
	}
	if receipt == nil {
		return apply(ctx, nil)
	}
	tenant := auth.From(ctx).Tenant
	release, err := r.claim(ctx, receiptKey{tenant, receipt.Key})
	if err != nil {
		return response, err
	}
	defer release()
	first, _ := response.ProtoReflect().New().Interface().(Response)
	if answered, err := r.store.Recall(ctx, tenant, receipt, first); answered || err != nil {
		return first, err
	}
	if response, err = apply(ctx, receipt); store.IsRepeat(err) {
		// The original was still being committed, here or on another node.
		_, err = r.store.Recall(ctx, tenant, receipt, first)
		return first, err
	}
	return response, err
}

// receiptFor leaves the key out of the digest, so that it can come in a field one time and in a header the next.
func receiptFor(ctx context.Context, request change) (*thread.Receipt, error) {
	key := request.GetIdempotencyKey()
	for _, header := range metadata.ValueFromIncomingContext(ctx, idempotencyHeader) {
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
func hideSecrets(request change) (restore func()) {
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

func (r *receipts) claim(ctx context.Context, key receiptKey) (release func(), err error) {
	over := make(chan struct{})
	for {
		other, taken := r.claims.LoadOrStore(key, over)
		if !taken {
			return func() { r.claims.Delete(key); close(over) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
