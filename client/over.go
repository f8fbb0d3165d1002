package client

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// Over returns a client that uses a key on a connection that it shares with
// other keys' clients, and does not own. Its streams resume, but it repeats no
// call, and so spends nothing on idempotency keys.
func Over(conn grpc.ClientConnInterface, key string) (*Client, error) {
	if err := CheckKey(key); err != nil {
		return nil, err
	}
	c := &Client{patience: DefaultPatience}
	c.use(keyed{conn, "Bearer " + key})
	return c, nil
}

type keyed struct {
	conn          grpc.ClientConnInterface
	authorization string
}

func (k keyed) sign(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", k.authorization)
}

func (k keyed) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return k.conn.Invoke(k.sign(ctx), method, request, reply, options...)
}

func (k keyed) NewStream(ctx context.Context, stream *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return k.conn.NewStream(k.sign(ctx), stream, method, options...)
}
