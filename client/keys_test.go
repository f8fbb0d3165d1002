package client_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// forgetfulKeys answers its first request as a server does a repeat.
type forgetfulKeys struct {
	spindlev1.KeyServiceClient
	made    int
	revoked []string
}

func (k *forgetfulKeys) CreateKey(context.Context, *spindlev1.CreateKeyRequest, ...grpc.CallOption) (*spindlev1.CreateKeyResponse, error) {
	k.made++
	return &spindlev1.CreateKeyResponse{Key: &spindlev1.Key{Id: strconv.Itoa(k.made)}, Value: map[int]string{2: "value"}[k.made]}, nil
}

func (k *forgetfulKeys) RevokeKey(_ context.Context, request *spindlev1.RevokeKeyRequest, _ ...grpc.CallOption) (*spindlev1.Key, error) {
	k.revoked = append(k.revoked, request.GetTenant()+"/"+request.GetKeyId())
	return &spindlev1.Key{}, nil
}

func TestAKeyWhoseValueWasLostIsReplaced(t *testing.T) {
	keys := &forgetfulKeys{}
	created, err := (&client.Client{Keys: keys}).CreateKey(t.Context(), &spindlev1.CreateKeyRequest{Tenant: "a"})
	if created.GetValue() != "value" || err != nil || !slices.Equal(keys.revoked, []string{"a/1"}) {
		t.Errorf("got %v and %v, having revoked %v", created, err, keys.revoked)
	}
}
