package settings

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Load returns a configuration that a turn has recorded.
func Load(ctx context.Context, blobs Blobs, sha256 string) (*spindlev1.Configuration, error) {
	configuration := &spindlev1.Configuration{}
	return configuration, load(ctx, blobs, sha256, configuration)
}

func load(ctx context.Context, blobs Blobs, sha256 string, into proto.Message) error {
	encoded, err := blobs.Get(ctx, sha256)
	if err != nil {
		return fmt.Errorf("load a thread's %s: %w", into.ProtoReflect().Descriptor().Name(), err)
	}
	return proto.Unmarshal(encoded, into)
}

// Inherit returns the configuration that a turn had under an earlier owner. It also has this
// node meet the tenant, whose allowance goes with the turn's calls as it is now.
func (r *Resolver) Inherit(ctx context.Context, request Request, sha256 string) (*spindlev1.Configuration, error) {
	configuration, err := Load(ctx, request.Blobs, sha256)
	if err == nil {
		_, err = r.Tenants.Get(ctx, request.Tenant, func() (*spindlev1.TenantConfiguration, error) { return configuration.GetTenant(), nil })
	}
	return configuration, err
}
