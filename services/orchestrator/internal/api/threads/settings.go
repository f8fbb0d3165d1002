package threads

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// checkSettings refuses now what would fail every turn later, or be set aside in it.
// `given` is what the caller has added to the layers.
func (s *server) checkSettings(ctx context.Context, layers settings.Request, given *spindlev1.Settings) error {
	err := caller.CheckLayer(ctx, given)
	if err == nil {
		err = s.Settings.Check(ctx, layers, given)
	}
	return fault.Within("settings", settings.BlameProvider(err))
}

// checkPermissions asks the executors whether they would make a layer's sandboxes.
func checkPermissions(ctx context.Context, of extension.Thread, layer *spindlev1.Settings) error {
	if layer.GetPermissions() == nil {
		return nil
	}
	for _, in := range of.Executor.Sandboxes(sandbox.Purpose{Permissions: layer.GetPermissions()}) {
		if err := in.Check(ctx); err != nil {
			return fault.Within("settings.permissions", err)
		}
	}
	return nil
}

// checkChange checks settings that come to a thread that exists, once `place` has put them among its layers.
func (s *server) checkChange(ctx context.Context, key thread.Key, given *spindlev1.Settings, place func(*settings.Request) error) error {
	current, err := s.Store.Thread(ctx, key)
	if err != nil {
		return err
	}
	layers := settings.RequestFor(key.Tenant, s.Store.Blobs(key), current)
	if err := place(&layers); err != nil {
		return err
	}
	if err := s.checkSettings(ctx, layers, given); err != nil || given.GetPermissions() == nil {
		return err
	}
	preview, err := s.preview(ctx, key)
	if err != nil {
		return err
	}
	return checkPermissions(ctx, preview, given)
}

// preview returns what can be used of a thread without loading it.
func (s *server) preview(ctx context.Context, key thread.Key) (extension.Thread, error) {
	environments, err := s.Store.ThreadEnvironments(ctx, key)
	return s.Sessions.Preview(session.Draft{Key: key, Environments: environments}), err
}

// chooseAgent returns nil for no choice.
func (s *server) chooseAgent(ctx context.Context, choice *spindlev1.AgentChoice) (*spindlev1.Agent, error) {
	if choice == nil {
		return nil, nil
	}
	agent, err := s.Metadata.GetAgent(ctx, &metadatav1.GetAgentRequest{TenantId: caller.TenantID(ctx), Name: choice.GetName(), Version: choice.GetVersion()})
	if status.Code(err) == codes.NotFound {
		return nil, fault.Invalid("agent", "%s", status.Convert(err).Message())
	}
	return agent, err
}

// copyAgent stores with a thread all that its turns need of an agent.
func copyAgent(ctx context.Context, blobs extension.Blobs, agent *spindlev1.Agent) (*spindlev1.AgentCopy, error) {
	spec := proto.CloneOf(agent.GetSpec())
	spec.Environment = nil
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	if err != nil {
		return nil, err
	}
	sha256, err := blobs.Put(ctx, encoded)
	return &spindlev1.AgentCopy{Name: agent.GetName(), Version: agent.GetVersion(), Sha256: sha256}, err
}
