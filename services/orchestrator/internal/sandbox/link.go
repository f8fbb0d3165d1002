package sandbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A link joins a thread to one of its workspaces, wherever that is, or to its outpost.
type link struct {
	thread   *Thread
	position int
	// workspace is nil for the outpost.
	workspace *placement.Workspace
	// refused is whether the last request for a slot was.
	refused atomic.Bool
	// These are as they were last read, and last placed.
	project atomic.Pointer[Project]
	skills  atomic.Pointer[Skills]

	mu       sync.Mutex
	attached attachment
	// The executor keeps a result until it is told that the result is committed.
	answered, committed []string
}

// An attachment is what an executor is known to have for a link. Its slices are never changed.
type attachment struct {
	address thread.Address
	// life is the executor's when it was made, which another incarnation does not share.
	life context.Context
	// turnID is the turn that has a slot there, and readyFor the one whose skills are there.
	turnID, readyFor string
	inputs           []string
}

func (l *link) use(ctx context.Context, wait placement.Wait, try func(context.Context, placement.Attempt) error) error {
	if l.workspace == nil {
		return l.thread.outpost.Use(ctx, wait, try)
	}
	return l.workspace.Use(ctx, wait, try)
}

// attachmentAt returns the zero attachment if there is none to a site.
func (l *link) attachmentAt(site placement.Site) attachment {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.attached.life != site.Life || l.attached.address.Generation != site.Workspace.GetGeneration() {
		return attachment{}
	}
	return l.attached
}

func (l *link) setAttachment(attached attachment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attached = attached
}

// attach readies a site for a purpose. Doing that for the first time fences the thread's earlier owners there.
func (l *link) attach(ctx context.Context, at placement.Attempt, purpose Purpose, needsSlot bool) (thread.Address, error) {
	turnID := purpose.TurnID
	if !needsSlot {
		purpose.TurnID = ""
	}
	attached := l.attachmentAt(at.Site)
	if attached.life == nil || turnID != "" && turnID != attached.readyFor || purpose.TurnID != "" && purpose.TurnID != attached.turnID {
		answer, err := within(ctx, l.thread.client.TreeTimeout, func(ctx context.Context) (*executorv1.AttachResponse, error) {
			return at.RPC.Attach(ctx, &executorv1.AttachRequest{
				Owner: l.thread.owner, Workspace: at.Workspace, TurnId: purpose.TurnID, BehindOthers: at.BehindOthers, Allowance: l.thread.client.Allowance(l.thread.tenant),
				Egress: l.thread.client.egress(l.thread.tenant, l.thread.rootID, purpose.Agent),
			})
		})
		if l.refused.Store(answer.GetNoRoom()); err != nil {
			return thread.Address{}, err
		} else if answer.GetNoRoom() {
			return thread.Address{}, placement.ErrNoRoom
		}
		at.Admitted()
		if err := l.placeSkills(ctx, at, answer.GetSkillSetId()); err != nil {
			return thread.Address{}, err
		}
		address := thread.Address{EnvironmentID: at.Workspace.GetEnvironment().GetId(), Generation: at.Workspace.GetGeneration(), Incarnation: answer.GetIncarnation()}
		attached = attachment{address: address, life: at.Life, turnID: purpose.TurnID, readyFor: turnID, inputs: answer.GetInputs()}
		l.setAttachment(attached)
	}
	at.Admitted()
	return attached.address, l.putInputs(ctx, at, attached, purpose)
}

// putInputs sends the attached files that the executor lacks: new ones, or all of them after a fork or a move.
func (l *link) putInputs(ctx context.Context, at placement.Attempt, attached attachment, purpose Purpose) error {
	for _, file := range purpose.Files {
		name := inputName(file)
		if slices.Contains(attached.inputs, name) {
			continue
		}
		data, err := l.thread.blobs.Get(ctx, file.GetSha256())
		if err != nil {
			return err
		}
		_, err = within(ctx, fileTimeout, func(ctx context.Context) (*executorv1.PutInputResponse, error) {
			return at.RPC.PutInput(ctx, &executorv1.PutInputRequest{Owner: l.thread.owner, Name: name, Data: data})
		})
		if err != nil {
			return err
		}
		attached.inputs = append(slices.Clip(attached.inputs), name)
		l.setAttachment(attached)
	}
	return nil
}

func (l *link) noteAnswered(callID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answered = append(l.answered, callID)
}

func (l *link) resultsCommitted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed, l.answered = append(l.committed, l.answered...), nil
}

func (l *link) takeCommitted() (callIDs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	callIDs, l.committed = l.committed, nil
	return callIDs
}
