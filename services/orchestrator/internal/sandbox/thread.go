package sandbox

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// inputsDir is where every sandbox of a thread sees its attached files.
const inputsDir = "/inputs"

// folderDigits of a file's hash name its folder there, so that files of one name do not collide.
const folderDigits = 12

// InputPath returns where a thread's sandboxes see an attached file.
func InputPath(file *spindlev1.Attachment) string { return path.Join(inputsDir, inputName(file)) }

func inputName(file *spindlev1.Attachment) string {
	return path.Join(file.GetSha256()[:folderDigits], file.GetName())
}

// Blobs holds a thread's attached files.
type Blobs interface {
	Get(ctx context.Context, sha256 string) ([]byte, error)
}

// A Thread is one owner's access to one thread's sandboxes. It is safe for concurrent use.
type Thread struct {
	client *Client
	tenant uuid.UUID
	owner  *executorv1.Owner
	// rootID names the thread whose own secrets it has.
	rootID string
	blobs  Blobs
	links  []*link
	// These serve a thread that has no workspace.
	outpost   *placement.Outpost
	toOutpost *link
}

// Thread returns the access that an epoch gives to a thread's workspaces. Root is the top of its tree of agents.
func (c *Client) Thread(key, root thread.Key, epoch int64, environments []custody.Environment, blobs Blobs) *Thread {
	t := &Thread{client: c, tenant: key.Tenant, owner: &executorv1.Owner{TenantId: key.Tenant.String(), ThreadId: key.ID.String(), Epoch: epoch}, blobs: blobs}
	t.rootID, t.outpost, t.toOutpost = root.ID.String(), c.Pool.Outpost(key.ID), &link{thread: t}
	for i, environment := range environments {
		t.links = append(t.links, &link{thread: t, position: i, workspace: c.Pool.Workspace(key.Tenant, environment)})
	}
	return t
}

// Address returns where a call can be addressed as it is logged, which saves it a commit
// of its own. That is nowhere if it has a choice of environments, or the one is not at hand.
func (t *Thread) Address() thread.Address {
	if len(t.links) != 1 {
		return thread.Address{}
	}
	site, _ := t.links[0].workspace.Site()
	return t.links[0].attachmentAt(site).address
}

// ResultsCommitted says that the results of all calls so far are in the log.
func (t *Thread) ResultsCommitted() {
	for _, l := range t.links {
		l.resultsCommitted()
	}
	t.toOutpost.resultsCommitted()
}

// executors returns those that have one of the thread's workspaces, or its outpost.
func (t *Thread) executors() (ids []uuid.UUID) {
	if id, used := t.outpost.Executor(); used {
		ids = append(ids, id)
	}
	for _, l := range t.links {
		if id := custody.ExecutorID(l.workspace.Environment().Workspace); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// each sends a request to all the thread's executors. It moves no workspace: what was running on one that is gone has ended with it.
func (t *Thread) each(ctx context.Context, send func(context.Context, placement.Executor) error) error {
	for _, id := range t.executors() {
		err := t.client.Pool.At(ctx, t.client.briefly(), id, func(ctx context.Context, e placement.Executor) error {
			ctx, cancel := context.WithTimeout(ctx, controlTimeout)
			defer cancel()
			return send(ctx, e)
		})
		if err != nil {
			return explain(err)
		}
	}
	return nil
}

// Cancel ends the process trees that these calls are waiting on.
func (t *Thread) Cancel(ctx context.Context, callIDs []string) error {
	return t.each(ctx, func(ctx context.Context, e placement.Executor) error {
		_, err := e.RPC.Cancel(ctx, &executorv1.CancelRequest{Owner: t.owner, CallIds: callIDs})
		return err
	})
}

// Processes lists the thread's commands that have outlived their calls.
func (t *Thread) Processes(ctx context.Context) (processes []*spindlev1.Process, _ error) {
	err := t.each(ctx, func(ctx context.Context, e placement.Executor) error {
		listed, err := e.RPC.ListProcesses(ctx, &executorv1.ListProcessesRequest{TenantId: t.owner.GetTenantId(), ThreadId: t.owner.GetThreadId()})
		processes = append(processes, listed.GetProcesses()...)
		return err
	})
	return processes, err
}

// StopProcesses ends the thread's sandboxes, and so all that runs in them.
func (t *Thread) StopProcesses(ctx context.Context) error {
	return t.each(ctx, func(ctx context.Context, e placement.Executor) error {
		_, err := e.RPC.CloseThread(ctx, &executorv1.CloseThreadRequest{TenantId: t.owner.GetTenantId(), ThreadId: t.owner.GetThreadId()})
		return err
	})
}

// A Set holds sandboxes: one for each of a thread's environments, in order.
type Set []Sandbox

// A Purpose is what a set of sandboxes is for.
type Purpose struct {
	Permissions *spindlev1.Permissions
	Variables   *spindlev1.ShellEnvironmentPolicy
	// Cwd, if set, is where commands start in the first environment: absolute, or relative to its own.
	// One that WorkingFolder refuses is not used.
	Cwd string
	// Files are the attachments that commands should find.
	Files []*spindlev1.Attachment
	// Agent is the name of the one that the thread runs, if any. Some secrets are only for some agents.
	Agent string
	// TurnID, if set, has the sandboxes hold a slot.
	TurnID string
	// Waiting, if set, lets requests queue for an executor. It is told why they do, and when they no longer do.
	Waiting func(reason string)
	// Priority decides their place among the tenant's others.
	Priority spindlev1.Priority
}

// PurposeOf returns the purpose of sandboxes that are as some settings say, for the thread of an agent or of none.
func PurposeOf(settings *spindlev1.Settings, agent string) Purpose {
	return Purpose{Permissions: settings.GetPermissions(), Variables: settings.GetShellEnvironmentPolicy(), Cwd: settings.GetCwd(), Agent: agent}
}

// Sandboxes returns the thread's sandboxes for a purpose.
func (t *Thread) Sandboxes(purpose Purpose) Set {
	set := make(Set, len(t.links))
	for i, l := range t.links {
		// A turn waits for one slot only: two turns that each held one and waited for the other's would wait for ever.
		set[i] = Sandbox{link: l, purpose: purpose, environment: l.workspace.Environment().Proto, admitted: i > 0}
		set[i].purpose.Permissions = permission.Anchor(purpose.Permissions, set[i].environment.GetRoot())
		if cwd, err := WorkingFolder(set[i].environment, purpose.Cwd); i == 0 && purpose.Cwd != "" && err == nil {
			set[i].environment = proto.CloneOf(set[i].environment)
			set[i].environment.Cwd = cwd
		}
	}
	return set
}

// WorkingFolder resolves a cwd against an environment's own. It fails for one outside the workspace.
func WorkingFolder(environment *spindlev1.Environment, cwd string) (string, error) {
	resolved, root := permission.Resolve(environment.GetCwd(), cwd), environment.GetRoot()
	if !permission.Within(resolved, root) {
		return "", fmt.Errorf("%s is outside the workspace: choose a folder in %s", resolved, root)
	}
	return resolved, nil
}

// Select returns an environment's sandbox, or the first for no id. The set must not be empty.
func (s Set) Select(environmentID string) (Sandbox, error) {
	var ids []string
	for _, sandbox := range s {
		id := sandbox.Environment().GetId()
		if environmentID == "" || environmentID == id {
			return sandbox, nil
		}
		ids = append(ids, id)
	}
	return Sandbox{}, fmt.Errorf("there is no environment %q: use one of %s", environmentID, strings.Join(ids, ", "))
}
