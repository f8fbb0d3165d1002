package sandbox

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
)

const uploadChunkBytes = 1 << 20

// CreateWorkspace makes a workspace on the least loaded executor, or finds one that has a bound folder.
// The thread and its agent, either of which may be empty, say which secrets that can use.
func (c *Client) CreateWorkspace(ctx context.Context, tenant, id uuid.UUID, threadID, agent string, spec *spindlev1.EnvironmentSpec) (
	created *executorv1.CreateWorkspaceResponse, on uuid.UUID, _ error,
) {
	first := &executorv1.CreateWorkspaceRequest{TenantId: tenant.String(), WorkspaceId: id.String(), Spec: WithoutArchive(spec), Allowance: c.Allowance(tenant)}
	first.Egress = c.egress(tenant, threadID, agent)
	anotherHostMay := func(err error) bool {
		return status.Code(err) == codes.PermissionDenied || spec.GetBound() != nil && status.Code(err) == codes.InvalidArgument
	}
	began := time.Now()
	err := c.Pool.Any(ctx, c.brieflyFor(tenant), spec.GetExecutorLabels(), anotherHostMay, func(ctx context.Context, e placement.Executor) (err error) {
		c.Pool.Count(e)
		on = e.ID
		created, err = within(ctx, c.TreeTimeout, func(ctx context.Context) (*executorv1.CreateWorkspaceResponse, error) {
			return upload(ctx, e, first, spec.GetUpload().GetArchive())
		})
		return err
	})
	if time.Since(began) >= c.TreeTimeout && err != nil {
		err = fault.New(fault.KindInvalid, "the environment was not made within %s", c.TreeTimeout)
	}
	return created, on, explain(err)
}

func upload(ctx context.Context, to placement.Executor, first *executorv1.CreateWorkspaceRequest, archive []byte) (*executorv1.CreateWorkspaceResponse, error) {
	stream, err := to.RPC.CreateWorkspace(ctx)
	if err != nil {
		return nil, err
	}
	err = stream.Send(first)
	for chunk := range slices.Chunk(archive, uploadChunkBytes) {
		if err != nil {
			break
		}
		err = stream.Send(&executorv1.CreateWorkspaceRequest{Archive: chunk})
	}
	if err != nil && !errors.Is(err, io.EOF) { // After EOF, receiving gives the reason.
		return nil, err
	}
	return stream.CloseAndRecv()
}

// WithoutArchive returns a copy of a spec, less an upload's bytes.
func WithoutArchive(spec *spindlev1.EnvironmentSpec) *spindlev1.EnvironmentSpec {
	if spec.GetUpload() == nil {
		return proto.CloneOf(spec)
	}
	bare := new(spindlev1.EnvironmentSpec)
	for field, value := range spec.ProtoReflect().Range {
		bare.ProtoReflect().Set(field, value)
	}
	bare.Source = &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{}}
	return proto.CloneOf(bare)
}

// Export hands a part of a workspace to write, a piece at a time.
func (c *Client) Export(ctx context.Context, tenant uuid.UUID, from custody.Environment, what *spindlev1.DownloadRequest, write func([]byte) error) error {
	return explain(c.Pool.Workspace(tenant, from).Use(ctx, c.brieflyFor(tenant), func(ctx context.Context, at placement.Attempt) error {
		ctx, cancel := context.WithTimeout(ctx, c.TreeTimeout)
		defer cancel()
		stream, err := at.RPC.Export(ctx, &executorv1.ExportRequest{TenantId: tenant.String(), Workspace: at.Workspace, Kind: what.GetKind(), Path: what.GetPath()})
		for begun := false; err == nil; begun = true {
			var piece *executorv1.ExportResponse
			switch piece, err = stream.Recv(); {
			case errors.Is(err, io.EOF):
				return nil
			case err == nil:
				err = write(piece.GetData())
			case begun: // Another attempt would repeat what has been written.
				return fault.New(fault.KindUnavailable, "the download was cut short: %s", status.Convert(err).Message())
			}
		}
		return err
	}))
}

// Rescue gives a workspace whose executor is gone to another, which settles what is left of it.
func (c *Client) Rescue(ctx context.Context, tenant uuid.UUID, environment custody.Environment) error {
	return c.Pool.Workspace(tenant, environment).Use(ctx, c.brieflyFor(tenant), func(context.Context, placement.Attempt) error { return nil })
}

// Remove takes leftovers off one executor.
func (c *Client) Remove(ctx context.Context, from placement.Executor, leftovers custody.Leftovers) error {
	tenant := leftovers.Tenant.String()
	return from.Do(ctx, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, fileTimeout)
		defer cancel()
		if leftovers.Thread != uuid.Nil {
			_, err = from.RPC.CloseThread(ctx, &executorv1.CloseThreadRequest{TenantId: tenant, ThreadId: leftovers.Thread.String(), DeleteFiles: true})
		}
		for _, workspace := range leftovers.Workspaces {
			request := &executorv1.DeleteWorkspaceRequest{TenantId: tenant, WorkspaceId: workspace.GetId()}
			if leftovers.Superseded {
				request.BelowGeneration = workspace.GetGeneration()
			}
			if err == nil {
				_, err = from.RPC.DeleteWorkspace(ctx, request)
			}
		}
		return err
	})
}

// Purge takes all that deleted tenants have off one executor.
func (c *Client) Purge(ctx context.Context, from placement.Executor, request *executorv1.PurgeTenantsRequest) error {
	return from.Do(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, c.TreeTimeout)
		defer cancel()
		_, err := from.RPC.PurgeTenants(ctx, request)
		return err
	})
}

// Prune frees garbage in an executor's object store.
func (c *Client) Prune(ctx context.Context, through placement.Executor, garbage *executorv1.PruneCheckpointsRequest) error {
	return through.Do(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, c.TreeTimeout)
		defer cancel()
		_, err := through.RPC.PruneCheckpoints(ctx, garbage)
		return err
	})
}

// AwaitCheckpoint waits for an executor to find a checkpoint whole in the object store.
// It returns nil, and no error, if it is not and that executor will not put it there.
func (c *Client) AwaitCheckpoint(ctx context.Context, on placement.Executor, checkpoint custody.Checkpoint) (stored *executorv1.AwaitCheckpointResponse, err error) {
	err = on.Do(ctx, func(ctx context.Context) error {
		stored, err = on.RPC.AwaitCheckpoint(ctx, &executorv1.AwaitCheckpointRequest{
			TenantId: checkpoint.Thread.Tenant.String(), FamilyId: checkpoint.Family.String(), Checkpoint: checkpoint.Ref(),
		})
		return err
	})
	if status.Code(err) == codes.DataLoss {
		return nil, nil
	}
	return stored, err
}
