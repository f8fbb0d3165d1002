package sandbox

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// inputsDir is where every sandbox of a thread sees its attached files.
const inputsDir = "/inputs"

// folderDigits of a file's hash name its folder there, so that files of one name do not collide.
const folderDigits = 12

// A Thread is one owner's access to one thread's sandboxes. It is safe for concurrent use.
type Thread struct {
	client     *Client
	key        thread.Key
	owner      *executorv1.Owner
	workspaces []*executorv1.Workspace

	mu          sync.Mutex
	incarnation string
	connection  int64 // The client's, when the incarnation was learnt.
	// The executor keeps a result until it is told that the result is committed.
	answered, committed []string
}

// Thread returns the access that an epoch gives to a thread's workspaces.
func (c *Client) Thread(key thread.Key, epoch int64, workspaces []*executorv1.Workspace) *Thread {
	owner := &executorv1.Owner{TenantId: key.Tenant.String(), ThreadId: key.ID.String(), Epoch: epoch}
	return &Thread{client: c, key: key, owner: owner, workspaces: workspaces}
}

// Incarnation names the executor process that a call should be logged with.
// Asking it for the first time fences the thread's earlier owners there.
func (t *Thread) Incarnation(ctx context.Context) (string, error) {
	connection := t.client.connection.Load()
	t.mu.Lock()
	known, current := t.incarnation, t.connection == connection
	t.mu.Unlock()
	if known != "" && current {
		return known, nil
	}
	attached, err := unary(ctx, t.client, controlTimeout, t.client.rpc.Attach, &executorv1.AttachRequest{Owner: t.owner})
	if err != nil {
		return "", err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.incarnation, t.connection = attached.GetIncarnation(), connection
	return t.incarnation, nil
}

// ResultsCommitted says that the results of all calls so far are in the log.
func (t *Thread) ResultsCommitted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed, t.answered = append(t.committed, t.answered...), nil
}

func (t *Thread) noteAnswered(callID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answered = append(t.answered, callID)
}

func (t *Thread) takeCommitted() (callIDs []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	callIDs, t.committed = t.committed, nil
	return callIDs
}

// Cancel ends the process trees that these calls are waiting on.
func (t *Thread) Cancel(ctx context.Context, callIDs []string) error {
	_, err := unary(ctx, t.client, controlTimeout, t.client.rpc.Cancel, &executorv1.CancelRequest{Owner: t.owner, CallIds: callIDs})
	return err
}

// Processes lists the thread's commands that have outlived their calls.
func (t *Thread) Processes(ctx context.Context) ([]*spindlev1.Process, error) {
	return t.client.Processes(ctx, t.key)
}

// PutInput gives an attached file to all the thread's sandboxes, and returns where they see it.
func (t *Thread) PutInput(ctx context.Context, file *spindlev1.Attachment, data []byte) (string, error) {
	name := path.Join(file.GetSha256()[:folderDigits], file.GetName())
	_, err := unary(ctx, t.client, fileTimeout, t.client.rpc.PutInput, &executorv1.PutInputRequest{Owner: t.owner, Name: name, Data: data})
	return path.Join(inputsDir, name), err
}

// A Set holds one turn's sandboxes: one for each of its thread's environments, in order.
type Set []Sandbox

// ForTurn returns the sandboxes in which a turn works.
func (t *Thread) ForTurn(turnID string, permissions *spindlev1.Permissions) Set {
	set := make(Set, len(t.workspaces))
	for i, workspace := range t.workspaces {
		set[i] = Sandbox{thread: t, workspace: workspace, turnID: turnID, permissions: permissions}
	}
	return set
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
