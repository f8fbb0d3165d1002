package sandbox

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Sandbox runs requests in one environment, under one set of permissions, on whichever executor has its workspace.
type Sandbox struct {
	link        *link
	purpose     Purpose
	environment *spindlev1.Environment
	// admitted spares its requests the wait for a slot.
	admitted bool
}

// Environment returns the environment that the sandbox is for, with its own working folder.
func (s Sandbox) Environment() *spindlev1.Environment { return s.environment }

// Workspace returns the sandbox's files.
func (s Sandbox) Workspace() *placement.Workspace { return s.link.workspace }

// Permissions returns what the sandbox allows.
func (s Sandbox) Permissions() *spindlev1.Permissions { return s.purpose.Permissions }

// UserCommandTimeout returns how long a user's own command may run.
func (s Sandbox) UserCommandTimeout() time.Duration { return s.link.thread.client.UserCommandTimeout }

// With returns the sibling that also has a grant: the same files, and processes of its own.
func (s Sandbox) With(grant *spindlev1.Permissions) Sandbox {
	s.purpose.Permissions = permission.Widen(s.purpose.Permissions, grant)
	return s
}

// Under returns the sibling that has these permissions, whatever has been granted to this one.
func (s Sandbox) Under(permissions *spindlev1.Permissions) Sandbox {
	s.purpose.Permissions = permission.Anchor(permissions, s.environment.GetRoot())
	return s
}

// WithVariables returns the sibling whose processes get their variables by another policy.
func (s Sandbox) WithVariables(policy *spindlev1.ShellEnvironmentPolicy) Sandbox {
	s.purpose.Variables = policy
	return s
}

// Impatient returns the same sandbox, whose requests do not queue for an executor.
func (s Sandbox) Impatient() Sandbox {
	s.purpose.Waiting = nil
	return s
}

func (s Sandbox) wait() placement.Wait {
	client, tenant := s.link.thread.client, s.link.thread.tenant
	wait := client.briefly()
	if s.purpose.Waiting != nil {
		wait = placement.Wait{Limit: client.QueueTimeout, Report: s.purpose.Waiting}
	}
	wait.Party = client.party(tenant, s.purpose.Priority)
	return wait
}

func (s Sandbox) scope(site placement.Site) *executorv1.Scope {
	if site.Workspace != nil {
		site.Workspace.Environment = s.environment
	}
	thread := s.link.thread
	return &executorv1.Scope{
		Owner: thread.owner, Workspace: site.Workspace, Permissions: s.purpose.Permissions, Variables: s.purpose.Variables,
		TurnId: s.purpose.TurnID, Allowance: thread.client.Allowance(thread.tenant),
		Egress: thread.client.egress(thread.tenant, thread.rootID, s.purpose.Agent),
	}
}

// A session is a sandbox on an executor that is ready for it.
type session struct {
	executorv1.ExecutorServiceClient
	scope   *executorv1.Scope
	address thread.Address
}

// send repeats a request until an executor that has the workspace answers it.
func send[Response any](ctx context.Context, s Sandbox, timeout time.Duration, try func(context.Context, session) (Response, error)) (response Response, _ error) {
	err := s.link.use(ctx, s.wait(), func(ctx context.Context, at placement.Attempt) error {
		address, err := s.link.attach(ctx, at, s.purpose, !s.admitted)
		if err != nil {
			return err
		}
		on := session{ExecutorServiceClient: at.RPC, scope: s.scope(at.Site), address: address}
		on.scope.ConfirmedCallIds = s.link.takeCommitted()
		response, err = within(ctx, timeout, func(ctx context.Context) (Response, error) { return try(ctx, on) })
		if code := status.Code(err); code == codes.Unavailable || code == codes.DataLoss {
			s.link.setAttachment(attachment{}) // The executor may have been restarted.
		}
		return err
	})
	return response, explain(err)
}

// Hold waits until an executor has the workspace, and a slot for the turn.
func (s Sandbox) Hold(ctx context.Context) error {
	_, err := send(ctx, s, controlTimeout, func(context.Context, session) (any, error) { return nil, nil })
	return err
}

// Check fails unless an executor would make this sandbox. It restores no workspace.
func (s Sandbox) Check(ctx context.Context) error {
	check := func(ctx context.Context, on placement.Executor, workspace *executorv1.Workspace) error {
		ctx, cancel := context.WithTimeout(ctx, controlTimeout)
		defer cancel()
		thread := s.link.thread
		request := &executorv1.CheckPermissionsRequest{
			TenantId: thread.owner.GetTenantId(), Workspace: workspace, Permissions: s.Permissions(), Allowance: thread.client.Allowance(thread.tenant),
		}
		_, err := on.RPC.CheckPermissions(ctx, request)
		return err
	}
	if site, present := s.Workspace().Site(); !present && s.Workspace().Environment().Managed() {
		return explain(s.link.thread.client.Pool.Any(ctx, s.wait(), s.Environment().GetSpec().GetExecutorLabels(), nil,
			func(ctx context.Context, on placement.Executor) error { return check(ctx, on, site.Workspace) }))
	}
	return explain(s.Workspace().Use(ctx, s.wait(), func(ctx context.Context, at placement.Attempt) error { return check(ctx, at.Executor, at.Workspace) }))
}

// ReadFile returns a file of at most maxBytes.
func (s Sandbox) ReadFile(ctx context.Context, path string, maxBytes int64) ([]byte, error) {
	file, err := send(ctx, s, fileTimeout, func(ctx context.Context, on session) (*executorv1.ReadFileResponse, error) {
		return on.ReadFile(ctx, &executorv1.ReadFileRequest{Scope: on.scope, Path: path, MaxBytes: maxBytes})
	})
	return file.GetData(), err
}

// FetchRepository fetches a git workspace's remote, and returns a warning if that failed.
func (s Sandbox) FetchRepository(ctx context.Context) (warning string, _ error) {
	fetched, err := send(ctx, s, s.link.thread.client.TreeTimeout, func(ctx context.Context, on session) (*executorv1.FetchRepositoryResponse, error) {
		return on.FetchRepository(ctx, &executorv1.FetchRepositoryRequest{Scope: on.scope})
	})
	return fetched.GetWarning(), err
}

// DescribeRepository returns what git says of the workspace, or nothing if its executor is not at hand.
func (s Sandbox) DescribeRepository(ctx context.Context) (*executorv1.DescribeRepositoryResponse, error) {
	site, present := s.Workspace().Site()
	if !present {
		return nil, nil
	}
	// It may be abandoned at any moment, so it neither holds the sandbox nor carries confirmations.
	s.purpose.TurnID = ""
	return within(ctx, controlTimeout, func(ctx context.Context) (*executorv1.DescribeRepositoryResponse, error) {
		return site.RPC.DescribeRepository(ctx, &executorv1.DescribeRepositoryRequest{Scope: s.scope(site)})
	})
}
