package vault

import (
	"context"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/secret"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Replace gives a secret the value that its issuer has put in its place, and leaves its use as it is.
// It waits for the metadata service until ctx ends, since the value is nowhere else.
func (t *Tenant) Replace(ctx context.Context, s *secret.Secret, value string) error {
	if t.cache.metadata == nil {
		return errNoMetadata
	}
	_, err := t.cache.metadata.StoreSecret(ctx, &metadatav1.StoreSecretRequest{
		TenantId: t.id, ThreadId: s.GetThreadId(), Secret: &spindlev1.PutSecretRequest{Name: s.GetName(), Value: value},
	}, grpc.WaitForReady(true))
	t.Check(ctx)
	return err
}
