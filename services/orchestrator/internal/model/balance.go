package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
)

// redialPause separates rounds of calls to samplers that seem well and take none.
const redialPause = 100 * time.Millisecond

// A lostError reports that one sampler failed a call.
type lostError struct {
	address string
	cause   error
	// harmless is whether the call can go to another sampler without counting as an attempt.
	harmless bool
}

func (e *lostError) Error() string {
	if isOutOfReach(e.cause) {
		return "the sampler at " + e.address + " stopped answering"
	}
	return "the sampler at " + e.address + " failed: " + status.Convert(e.cause).Message()
}

type noSamplerError struct{ waited time.Duration }

func (e *noSamplerError) Error() string {
	return fmt.Sprintf("no sampler could be reached in %v: check that `spindle serve sampler` runs, with --orchestrator set to an orchestrator's cluster port", e.waited)
}

func isOutOfReach(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

func unavailable(cause error) *fault.Turn {
	return &fault.Turn{Code: spindlev1.ErrorCode_ERROR_CODE_SAMPLER_UNAVAILABLE, Message: status.Convert(cause).Message()}
}

// withSampler makes a call on the sampler that is first for a key, or on the next if its loss was harmless.
// The call's context ends if the sampler stops answering.
func (c *Client) withSampler(ctx context.Context, key uuid.UUID, call func(context.Context, roster.Member) error) error {
	for waited := time.Duration(0); waited < c.patience; {
		changed := c.samplers.Changed()
		for _, sampler := range ranked(c.samplers.Members(spindlev1.MemberRole_MEMBER_ROLE_SAMPLER), key) {
			err := whileInContact(ctx, sampler, call)
			if lost, ok := errors.AsType[*lostError](err); !ok || !lost.harmless || ctx.Err() != nil {
				return err
			}
		}
		began := time.Now()
		select {
		case <-changed:
		case <-time.After(redialPause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		waited += min(time.Since(began), redialPause) // This node may have been frozen.
	}
	return &noSamplerError{waited: c.patience}
}

func whileInContact(ctx context.Context, sampler roster.Member, call func(context.Context, roster.Member) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(sampler.Contact, cancel)()
	return call(ctx, sampler)
}

// ranked orders the samplers that take work by rendezvous hashing: every node finds the same
// one first for a thread, and a sampler that comes or goes moves only its own share.
func ranked(samplers []roster.Member, key uuid.UUID) []roster.Member {
	samplers = slices.DeleteFunc(samplers, func(m roster.Member) bool {
		return !m.Reachable || m.GetState() != spindlev1.MemberState_MEMBER_STATE_SERVING
	})
	weight := func(m roster.Member) string {
		sum := sha256.Sum256(append(m.ID[:], key[:]...))
		return string(sum[:])
	}
	slices.SortFunc(samplers, func(a, b roster.Member) int { return cmp.Compare(weight(a), weight(b)) })
	return samplers
}

// ask makes a call that is safe to repeat, on any sampler.
func ask[Q, A any](
	ctx context.Context, c *Client, method func(samplerv1.SamplerServiceClient, context.Context, Q, ...grpc.CallOption) (A, error), request Q,
) (answer A, err error) {
	err = c.withSampler(ctx, uuid.New(), func(ctx context.Context, sampler roster.Member) (err error) {
		ctx, cancel := context.WithTimeout(ctx, c.patience)
		defer cancel()
		if answer, err = method(samplerv1.NewSamplerServiceClient(sampler.Conn), ctx, request); isOutOfReach(err) {
			return &lostError{address: sampler.GetAddress(), cause: err, harmless: status.Code(err) != codes.DeadlineExceeded}
		}
		return err
	})
	return answer, err
}
