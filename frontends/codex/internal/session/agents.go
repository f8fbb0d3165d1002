package session

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// followTasked follows the sub-agents that some events set to work. A client expects their events and their questions without asking.
func (s *session) followTasked(events []*spindlev1.Event) {
	for _, event := range events {
		if result := event.GetItemCompleted().GetToolResult(); result.GetDelegation().GetTasked() {
			for _, agent := range result.GetDelegation().GetAgents() {
				s.followAgent(agent.GetThreadId(), agent.GetSubAgent().GetCallId() == result.GetCallId())
			}
		}
	}
}

// followRunning follows those of a thread's sub-agents that are at work already.
func (s *session) followRunning(ctx context.Context, threadID string) {
	listed, _ := s.api.Threads.ListSubAgents(ctx, &spindlev1.ListSubAgentsRequest{ThreadId: threadID}) // A client can still resume each.
	for _, agent := range listed.GetAgents() {
		if agent.GetStatus() == spindlev1.SubAgentStatus_SUB_AGENT_STATUS_RUNNING {
			s.followAgent(agent.GetThreadId(), false)
		}
	}
}

// followAgent tells all that a new one has done, and of any other only what follows.
func (s *session) followAgent(threadID string, isNew bool) {
	s.lanes.run(threadID, func() {
		if s.threads.get(threadID) != nil {
			return
		}
		ctx, cancel := context.WithTimeout(s.threads.lifetime, requestTimeout)
		defer cancel()
		x := &exchange{session: s}
		defer x.release()
		now, err := x.snapshot(ctx, threadID)
		if err != nil {
			s.logger.Debug("cannot follow a sub-agent", "thread", threadID, "error", err)
			return
		}
		x.after.Notify("thread/started", wire.ThreadBody{Thread: x.catalog.Thread(now.thread)})
		if isNew {
			now.thread.LastSeq, now.running = 0, nil
		}
		x.subscribe(now)
		s.conn.Send(&x.after)
	})
}

// dropAgents ends the subscriptions to a root's sub-agents.
func (x *exchange) dropAgents(rootID string) {
	for _, sub := range x.threads.recent() {
		if sub.rootID == rootID {
			x.take(sub)
			x.threads.remove(sub)
		}
	}
}

// listAgents is listThreads for the children, or the descendants, of one thread. The cursor is the last one's id.
func (x *exchange) listAgents(ctx context.Context, params *listThreadsParams) (any, error) {
	topID := strings.ToLower(cmp.Or(params.ParentThreadID, params.AncestorThreadID))
	listed, err := x.api.Threads.ListSubAgents(ctx, &spindlev1.ListSubAgentsRequest{ThreadId: topID})
	if err != nil {
		return nil, err
	}
	agents := slices.DeleteFunc(listed.GetAgents(), func(agent *spindlev1.SubAgentState) bool {
		return params.ParentThreadID != "" && agent.GetSubAgent().GetParentThreadId() != topID || params.Cursor != "" && agent.GetThreadId() >= params.Cursor ||
			params.Archived != (agent.GetStatus() == spindlev1.SubAgentStatus_SUB_AGENT_STATUS_SHUTDOWN)
	})
	slices.SortFunc(agents, func(a, b *spindlev1.SubAgentState) int { return strings.Compare(b.GetThreadId(), a.GetThreadId()) })
	var page wire.Page[wire.Thread]
	if size := int(pageSize(params.Paging)); len(agents) > size {
		agents, page.NextCursor = agents[:size], agents[size-1].GetThreadId()
	}
	for _, agent := range agents {
		thread, err := x.getThread(ctx, agent.GetThreadId())
		if err != nil {
			return nil, err
		}
		found := strings.Contains(strings.ToLower(thread.GetName()+"\n"+thread.GetPreview()), strings.ToLower(params.SearchTerm))
		if told := x.catalog.Thread(thread); found && params.matches(told) {
			page.Data = append(page.Data, told)
		}
	}
	return page, nil
}
