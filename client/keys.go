package client

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxKeyAttempts = 3

// CreateKey is Keys.CreateKey that always returns a value. If the one answer that had it was lost on
// the way, nobody can ever use that key, so it is revoked and another is made. It ignores an idempotency key.
func (c *Client) CreateKey(ctx context.Context, request *spindlev1.CreateKeyRequest) (*spindlev1.CreateKeyResponse, error) {
	request = proto.CloneOf(request)
	request.IdempotencyKey = ""
	for range maxKeyAttempts {
		created, err := c.Keys.CreateKey(ctx, request)
		if err != nil || created.GetValue() != "" {
			return created, err
		}
		if _, err := c.Keys.RevokeKey(ctx, &spindlev1.RevokeKeyRequest{Tenant: request.GetTenant(), KeyId: created.GetKey().GetId()}); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the answer that had the key's value was lost each time")
}
