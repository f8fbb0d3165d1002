package settings

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// Tenants knows each tenant's configuration, and returns the same message until that changes.
// It calls lastKnown, which may return nil, only when it cannot be sure of its own.
type Tenants interface {
	Get(ctx context.Context, tenant uuid.UUID, lastKnown func() (*spindlev1.TenantConfiguration, error)) (*spindlev1.TenantConfiguration, error)
}

// Blobs holds a thread's large payloads.
type Blobs interface {
	Get(ctx context.Context, sha256 string) ([]byte, error)
}

// A Resolver knows the layers that come before a thread's. It is safe for concurrent use.
type Resolver struct {
	// Usual has the model and the provider of threads for which no layer names one.
	Usual    *spindlev1.Settings
	Operator *spindlev1.Policy
	Tenants  Tenants
	Catalog  func(tenant uuid.UUID) Catalog

	memo memo
}

// A Request is what a turn brings to its configuration. None of its messages may change afterwards.
type Request struct {
	Tenant uuid.UUID
	Blobs  Blobs
	// Earlier names the last configuration among the blobs, if there is one.
	Earlier string
	Agent   *spindlev1.AgentCopy
	// Thread and Turn are the last two layers.
	Thread, Turn *spindlev1.Settings
	// Project opens a trusted project, in the place and with the permissions that the other layers give. It may be nil, or return nil.
	Project func(*spindlev1.Settings) Project
}

// RequestFor returns the layers that a thread's next turn would have, less its project's and its own.
func RequestFor(tenant uuid.UUID, blobs Blobs, thread *spindlev1.Thread) Request {
	return Request{Tenant: tenant, Blobs: blobs, Agent: thread.GetAgent(), Thread: thread.GetSettings()}
}

// Resolve returns a configuration, which the caller must not change, and warnings for followers.
// An error may come with the configuration as far as it got.
func (r *Resolver) Resolve(ctx context.Context, request Request) (_ *spindlev1.Configuration, warnings []string, _ error) {
	tenant, err := r.tenant(ctx, request)
	if err != nil {
		return nil, nil, asTurnsFailure(err)
	}
	key := identity{tenant: tenant, agent: request.Agent, thread: request.Thread, turn: request.Turn}
	base, err := r.memo.recall(key, func() (resolution, error) { return r.resolve(ctx, request, tenant, project{}) })
	if err != nil || request.Project == nil || !base.configuration.GetSettings().GetTrustProject() {
		return base.configuration, base.warnings, asTurnsFailure(err)
	}
	whole, err := r.withProject(ctx, request, key, base)
	return whole.configuration, whole.warnings, err
}

// withProject adds a trusted project's files to what the other layers come to.
func (r *Resolver) withProject(ctx context.Context, request Request, key identity, base resolution) (resolution, error) {
	folder := request.Project(base.configuration.GetSettings())
	if folder == nil {
		return base, nil
	}
	read, err := folder.ReadChain(ctx, maxProjectBytes, projectFileName, projectHooksName, projectRuleNames, projectRoleNames)
	if err != nil || len(read) == 0 {
		return base, err
	}
	key.project = digest(folder.Environment().GetId(), read)
	whole, err := r.memo.recall(key, func() (_ resolution, err error) {
		own := project{without: base.configuration.GetSettings()}
		if own.files, err = parseProject(folder.Environment().GetId(), read); err != nil {
			return base, err
		}
		if err := requireGuards(own.files, base.configuration); err != nil {
			return base, err
		}
		if whole, err := r.resolve(ctx, request, key.tenant, own); err == nil && whole.provider == base.provider {
			return whole, nil
		}
		own.pinProvider = true
		return r.resolve(ctx, request, key.tenant, own)
	})
	return whole, asTurnsFailure(err)
}

func asTurnsFailure(err error) error {
	if refusal, ok := errors.AsType[*fault.Request](err); ok {
		return failTurn("%s", refusal)
	}
	return err
}

func digest(environmentID string, files []*executorv1.ProjectFile) [sha256.Size]byte {
	encoded, _ := proto.MarshalOptions{}.MarshalAppend([]byte(environmentID), &executorv1.ReadChainResponse{Files: files}) // It was decoded just now.
	return sha256.Sum256(encoded)
}

func (r *Resolver) tenant(ctx context.Context, request Request) (*spindlev1.TenantConfiguration, error) {
	return r.Tenants.Get(ctx, request.Tenant, func() (*spindlev1.TenantConfiguration, error) {
		if request.Earlier == "" {
			return nil, nil
		}
		earlier, err := Load(ctx, request.Blobs, request.Earlier)
		return earlier.GetTenant(), err
	})
}

func (r *Resolver) stack(ctx context.Context, request Request, tenant *spindlev1.TenantConfiguration) (stack, error) {
	s := stack{usual: r.Usual, operator: r.Operator, tenant: tenant.GetPolicy(), thread: request.Thread, turn: request.Turn}
	if request.Agent == nil {
		return s, nil
	}
	s.agent, s.agentName = &spindlev1.AgentSpec{}, fmt.Sprintf("%s@%d", request.Agent.GetName(), request.Agent.GetVersion())
	return s, load(ctx, request.Blobs, request.Agent.GetSha256(), s.agent)
}

func (r *Resolver) resolve(ctx context.Context, request Request, tenant *spindlev1.TenantConfiguration, own project) (found resolution, _ error) {
	s, err := r.stack(ctx, request, tenant)
	if err != nil {
		return found, err
	}
	s.project = own
	c, err := s.compose()
	if err != nil {
		return found, err
	}
	model, err := c.settleModel(ctx, r.Catalog(request.Tenant))
	found.configuration, found.warnings = c.result()
	found.configuration.Tenant, found.provider = tenant, model.GetProvider()
	return found, err
}

// Layered returns what a request's layers come to. It needs no catalog, and reads no project.
func (r *Resolver) Layered(ctx context.Context, request Request) (*spindlev1.Settings, error) {
	c, err := r.composed(ctx, request)
	if err != nil {
		return nil, err
	}
	return c.merged, nil
}

// composed lays a request's layers over its tenant's configuration as that is now.
func (r *Resolver) composed(ctx context.Context, request Request) (*composition, error) {
	tenant, err := r.tenant(ctx, request)
	if err != nil {
		return nil, err
	}
	s, err := r.stack(ctx, request, tenant)
	if err != nil {
		return nil, err
	}
	return s.compose()
}

// Check refuses those of the values in `given` that a turn would set aside, and layers that would fail it.
// `given` is what a caller has just added to the thread's or the turn's layer.
func (r *Resolver) Check(ctx context.Context, request Request, given *spindlev1.Settings) error {
	c, err := r.composed(ctx, request)
	if err != nil {
		return err
	}
	isGiven := func(f *field) bool { _, has := f.in(given); return has }
	// Only a choice of model is worth waiting for a sampler.
	if slices.ContainsFunc([]*field{modelField, providerField, effortField}, isGiven) {
		_, err = c.settleModel(ctx, r.Catalog(request.Tenant))
	}
	for _, o := range c.objections {
		if o.layer >= spindlev1.Layer_LAYER_THREAD && isGiven(o.field) {
			return fault.Invalid(o.field.path, "%s", o.why)
		}
	}
	return err
}
