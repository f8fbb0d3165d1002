package model

import (
	"context"
	"errors"
	"fmt"
	"io"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/rpc"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const chunkBytes = 1 << 20

var errPrefixMissing = errors.New("the sampler has not cached the prompt")

// Blobs holds a prompt's images.
type Blobs interface {
	Get(ctx context.Context, sha256 string) ([]byte, error)
}

// A position names a prompt. Within a conversation it stands for the bytes, since the
// projection is deterministic and append-only.
type position struct {
	setup    string
	revision int
	items    int
}

func (c *Conversation) hash(p position) []byte {
	return fmt.Appendf(nil, "%s/%s/%d/%d", c.id, p.setup, p.revision, p.items)
}

// A Conversation samples for one thread, one attempt at a time.
type Conversation struct {
	client *Client
	key    thread.Key
	blobs  Blobs
	// id tells its prompts from those of an earlier load of the thread, whose history may have been reverted.
	id uuid.UUID
	// sent is what that sampler is believed to have cached.
	sampler uuid.UUID
	sent    position
}

// Conversation returns a thread's access to the sampler.
func (c *Client) Conversation(key thread.Key, blobs Blobs) *Conversation {
	return &Conversation{client: c, key: key, blobs: blobs, id: uuid.New()}
}

// Lookup returns a model's catalog entry.
func (c *Conversation) Lookup(ctx context.Context, provider, model string) (*samplerv1.Model, error) {
	return c.client.Catalog(c.key.Tenant).Lookup(ctx, provider, model)
}

// Recall is Lookup for a name that an entry has given, and that therefore chooses no provider.
func (c *Conversation) Recall(ctx context.Context, name *spindlev1.ModelName) (*samplerv1.Model, error) {
	return c.client.lookup(ctx, modelName{owner: c.client.Catalog(c.key.Tenant).owner, provider: name.GetProvider(), model: name.GetModel(), exact: true})
}

func (c *Conversation) header(request Request) *samplerv1.Header {
	header := request.header(c.key)
	header.SecretsRevision = c.client.secretsRevision(c.key.Tenant)
	return header
}

// Sample makes one attempt, and hands its events to handle as they arrive. The
// last is always `completed` or `failed`: losing the sampler is a failure like
// any other. It returns an error only if ctx ends, or handle or the blobs fail.
func (c *Conversation) Sample(ctx context.Context, request Request, handle func([]*samplerv1.SampleEvent) error) error {
	err := c.client.withSampler(ctx, c.key.ID, func(ctx context.Context, sampler roster.Member) error {
		err := c.exchange(ctx, sampler, request, handle)
		if errors.Is(err, errPrefixMissing) {
			c.sent = position{}
			err = c.exchange(ctx, sampler, request, handle)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	loss, lost := errors.AsType[*lostError](err)
	if _, none := errors.AsType[*noSamplerError](err); lost || none {
		failure := &samplerv1.Failure{Error: unavailable(err).Proto(), Retryable: lost && status.Code(loss.cause) != codes.InvalidArgument, Free: none}
		return handle([]*samplerv1.SampleEvent{{Kind: &samplerv1.SampleEvent_Failed{Failed: failure}}})
	}
	return err
}

type sampleStream = grpc.BidiStreamingClient[samplerv1.SampleRequest, samplerv1.SampleResponse]

func (c *Conversation) exchange(ctx context.Context, sampler roster.Member, request Request, handle func([]*samplerv1.SampleEvent) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := samplerv1.NewSamplerServiceClient(sampler.Conn).Sample(ctx)
	if err != nil {
		return &lostError{address: sampler.GetAddress(), cause: err, harmless: true}
	}
	if c.sampler != sampler.ID {
		c.sampler, c.sent = sampler.ID, position{}
	}
	if err := c.sendPrompt(ctx, stream, request); err != nil && !errors.Is(err, io.EOF) { // After EOF, receiving gives the reason.
		return err
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return &lostError{address: sampler.GetAddress(), cause: err, harmless: rpc.IsMisdirected(err)}
		}
		events := response.GetEvents()
		if len(events) == 0 {
			continue
		}
		last := events[len(events)-1]
		if last.GetPrefixMissing() != nil {
			return errPrefixMissing
		}
		if err := handle(events); err != nil || last.GetCompleted() != nil || last.GetFailed() != nil {
			return err
		}
	}
}

// sendPrompt sends only what is new, if the prompt extends the last one.
func (c *Conversation) sendPrompt(ctx context.Context, stream sampleStream, request Request) error {
	items := request.Prompt.Items
	next := position{setup: request.SetupSHA256, revision: request.Prompt.Revision, items: len(items)}
	header := c.header(request)
	header.PromptHash = c.hash(next)
	if c.sent.setup == next.setup && c.sent.revision == next.revision && next.revision != prompt.OneOff {
		header.Prefix, items = &samplerv1.Header_PrefixHash{PrefixHash: c.hash(c.sent)}, items[c.sent.items:]
	}
	c.sent = next

	err := c.sendItems(ctx, request, header, items, func(header *samplerv1.Header, items []*samplerv1.Item) error {
		return stream.Send(&samplerv1.SampleRequest{Header: header, Items: items})
	})
	if err != nil {
		return err
	}
	return stream.CloseSend()
}

// sendItems sends items in chunks, each as the request's model is to see it. The header goes with the first.
func (c *Conversation) sendItems(ctx context.Context, request Request, header *samplerv1.Header, items []*samplerv1.Item,
	send func(*samplerv1.Header, []*samplerv1.Item) error,
) error {
	var chunk []*samplerv1.Item
	size := 0
	for _, item := range items {
		if size >= chunkBytes {
			if err := send(header, chunk); err != nil {
				return err
			}
			header, chunk, size = nil, nil, 0
		}
		item, err := c.withImageData(ctx, prompt.Fit(item, request.Setup.GetModel().GetToolOutputTokens()))
		if err != nil {
			return err
		}
		chunk, size = append(chunk, item), size+proto.Size(item)
	}
	return send(header, chunk)
}

func (c *Conversation) withImageData(ctx context.Context, item *samplerv1.Item) (_ *samplerv1.Item, err error) {
	if !prompt.HasImages(item) {
		return item, nil
	}
	item = proto.CloneOf(item)
	for _, content := range prompt.Content(item) {
		if image := content.GetImage(); image != nil {
			if image.Data, err = c.blobs.Get(ctx, image.GetSha256()); err != nil {
				return nil, fmt.Errorf("load an image of the prompt: %w", err)
			}
		}
	}
	return item, nil
}
