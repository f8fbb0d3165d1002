package settings

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Resolver knows the layers that come before a thread's. It is safe for concurrent use.
type Resolver struct {
	Operator *spindlev1.Settings
}

// A Request is what a turn brings to its configuration.
type Request struct {
	Tenant uuid.UUID
	// Thread and Turn are the last two layers.
	Thread, Turn *spindlev1.Settings
}

// Resolve returns a configuration, which the caller must not change, and warnings for followers.
func (r *Resolver) Resolve(_ context.Context, request Request) (_ *spindlev1.Configuration, warnings []string, _ error) {
	return &spindlev1.Configuration{Settings: Merge(r.Operator, request.Thread, request.Turn)}, nil, nil
}

// Blobs holds a thread's large payloads.
type Blobs interface {
	Get(ctx context.Context, sha256 string) ([]byte, error)
}

// Load returns a configuration that a turn has recorded.
func Load(ctx context.Context, blobs Blobs, sha256 string) (*spindlev1.Configuration, error) {
	encoded, err := blobs.Get(ctx, sha256)
	if err != nil {
		return nil, fmt.Errorf("load a turn's configuration: %w", err)
	}
	configuration := &spindlev1.Configuration{}
	return configuration, proto.Unmarshal(encoded, configuration)
}
