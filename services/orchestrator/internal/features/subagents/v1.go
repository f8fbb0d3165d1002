package subagents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

const maxTargets = 64

type (
	// A request is words for an agent, as text or in pieces.
	request struct {
		Message string `json:"message,omitempty" jsonschema:"Give this or items."`
		Items   []struct {
			Type string `json:"type" jsonschema:"text or skill."`
			Text string `json:"text,omitempty"`
			Name string `json:"name,omitempty"`
			Path string `json:"path,omitempty"`
		} `json:"items,omitempty"`
	}
	v1SpawnArgs struct {
		request
		ForkContext bool `json:"fork_context,omitempty" jsonschema:"Show it the messages and answers so far. It then takes no agent_type."`
		casting
	}
	v1TargetArgs struct {
		Target string `json:"target" jsonschema:"The agent_id of one of your sub-agents."`
	}
	v1InputArgs struct {
		v1TargetArgs
		request
		Interrupt bool `json:"interrupt,omitempty" jsonschema:"Stop what it is doing first."`
	}
	v1WaitArgs struct {
		Targets []string `json:"targets" jsonschema:"The agent_id of each."`
		waitArgs
	}
	v1ResumeArgs struct {
		ID string `json:"id"`
	}
)

func v1Tools() func(agent) []extension.Tool {
	const in = "multi_agent_v1"
	return newSet(
		newTool(in, "spawn_agent", "Starts a sub-agent on a task, and returns its id at once. You are notified when it finishes.", true, agent.spawnAnonymous),
		newTool(in, "send_input", "Gives a sub-agent more to do, and sets it to work if it is idle.", true, agent.sendInput),
		newTool(in, "wait_agent", "Waits until any of some sub-agents has finished, and returns the status of those that have.", false, agent.awaitAny),
		newTool(in, "close_agent", "Stops a sub-agent and all below it.", false, agent.closeChild),
		newTool(in, "resume_agent", "Lets a sub-agent that was closed take input again.", false, agent.resumeChild),
	)
}

// parts returns a request as an input has it, and its text.
func (r request) parts() (parts []*spindlev1.Part, text string, _ error) {
	if len(r.Items) == 0 {
		return []*spindlev1.Part{extension.TextPart(r.Message)}, r.Message, checkMessage(r.Message)
	} else if r.Message != "" {
		return nil, "", errors.New("give message or items, and not both")
	}
	var texts []string
	for _, item := range r.Items {
		switch item.Type {
		case "text":
			parts = append(parts, extension.TextPart(item.Text))
		case "skill":
			parts = append(parts, &spindlev1.Part{Kind: &spindlev1.Part_Skill{Skill: &spindlev1.SkillMention{Name: item.Name, Path: item.Path}}})
		default:
			return nil, "", fmt.Errorf("an item's type must be text or skill, not %.80q: for an image, give its path in a text", item.Type)
		}
		texts = append(texts, item.Text+item.Name+item.Path)
	}
	text = strings.Join(texts, "\n")
	return parts, text, checkMessage(text)
}

func (a agent) spawnAnonymous(ctx context.Context, call extension.Call, args v1SpawnArgs) (*spindlev1.ToolResult, error) {
	if args.ForkContext && args.AgentType != "" {
		return nil, errors.New("an agent that has your context has your role too: leave out agent_type or fork_context")
	}
	task, text, err := args.parts()
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("agent_%.6x", [16]byte(thread.LetterID(call.ID)))
	spawned, err := a.spawn(ctx, call, order{casting: args.casting, name: name, task: task, summary: text, fork: args.ForkContext})
	if err != nil {
		return nil, err
	}
	return tasked(map[string]string{"agent_id": spawned.GetThreadId(), "nickname": spawned.GetSubAgent().GetNickname()}, spawned), nil
}

func (a agent) isParentOf(state *spindlev1.SubAgentState) bool {
	return state.GetSubAgent().GetParentThreadId() == a.Key.ID.String()
}

func (a agent) findChild(ctx context.Context, id string) (*spindlev1.SubAgentState, error) {
	found, err := a.find(ctx, id)
	if err == nil && !a.isParentOf(found) {
		return nil, fmt.Errorf("%s is not one of your sub-agents", id)
	}
	return found, err
}

func (a agent) sendInput(ctx context.Context, call extension.Call, args v1InputArgs) (*spindlev1.ToolResult, error) {
	task, _, err := args.parts()
	if err != nil {
		return nil, err
	}
	to, err := a.findChild(ctx, args.Target)
	if err != nil {
		return nil, err
	}
	return tasked(map[string]any{"submission_id": thread.LetterID(call.ID)}, to), a.assign(ctx, call, to, task, args.Interrupt)
}

// awaitAny asks the graph, and takes a target's mail only as the sign to ask again: its report may be of an earlier turn.
func (a agent) awaitAny(ctx context.Context, call extension.Call, args v1WaitArgs) (*spindlev1.ToolResult, error) {
	ids, err := parseTargets(args.Targets)
	if err != nil {
		return nil, err
	}
	end, cause := waitTimeout.Wait(args.TimeoutMS).GetEndTime(), thread.WokenBySubject
	for {
		wanted := &spindlev1.NewMail{SenderThreadIds: ids.Strings()}
		if err := a.Journal.Read(func(log *thread.Log) { wanted.Known = int32(len(log.Mailbox)) }); err != nil {
			return nil, err
		}
		if finished, err := a.finished(ctx, ids); err != nil {
			return nil, err
		} else if len(finished) > 0 || cause != thread.WokenBySubject {
			statuses := map[string]any{}
			for _, state := range finished {
				statuses[state.GetThreadId()] = statusOf(state)
			}
			return result(a.waited(ctx, map[string]any{"status": statuses}, len(finished) == 0 && cause == thread.WokenByTime), finished...), nil
		} else if err := a.refuseVainWait(ctx); err != nil {
			return nil, err
		}
		wake, err := call.Wait(ctx, &spindlev1.Wait{EndTime: end, Subject: &spindlev1.Wait_Mail{Mail: wanted}})
		if err != nil {
			return nil, err
		}
		end, cause = wake.GetEndTime(), wake.Cause
	}
}

func parseTargets(targets []string) (ids uuid.UUIDs, _ error) {
	if len(targets) == 0 || len(targets) > maxTargets {
		return nil, fmt.Errorf("give from 1 to %d targets", maxTargets)
	}
	for _, target := range targets {
		id, err := uuid.Parse(target)
		if err != nil {
			return nil, fmt.Errorf("%.80q is not an agent_id", target)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// finished returns those of some agents that are not at work. One that is not the caller's child is not found.
func (a agent) finished(ctx context.Context, ids uuid.UUIDs) (finished []*spindlev1.SubAgentState, _ error) {
	found, err := a.graph.SubAgents(ctx, a.Root(), tree.Choice{IDs: ids, MessageBytes: tree.MaxMessageBytes / len(ids)})
	for _, id := range ids.Strings() {
		i := slices.IndexFunc(found, func(state *spindlev1.SubAgentState) bool { return state.GetThreadId() == id && a.isParentOf(state) })
		if i < 0 {
			finished = append(finished, &spindlev1.SubAgentState{ThreadId: id, Status: tree.NotFound})
		} else if found[i].GetStatus() != tree.Running {
			finished = append(finished, found[i])
		}
	}
	return finished, err
}

func (a agent) setArchived(ctx context.Context, call extension.Call, id string, archived bool) (before *spindlev1.SubAgentState, err error) {
	if before, err = a.findChild(ctx, id); err != nil {
		return nil, err
	}
	return before, a.courier.Send(ctx, a.letter(call, before, &storedv1.Letter{Kind: &storedv1.Letter_Archived{Archived: archived}}))
}

func (a agent) closeChild(ctx context.Context, call extension.Call, args v1TargetArgs) (*spindlev1.ToolResult, error) {
	before, err := a.setArchived(ctx, call, args.Target, true)
	if err != nil {
		return nil, err
	}
	return result(map[string]any{"previous_status": statusOf(before)}, before), nil
}

func (a agent) resumeChild(ctx context.Context, call extension.Call, args v1ResumeArgs) (*spindlev1.ToolResult, error) {
	if _, err := a.setArchived(ctx, call, args.ID, false); err != nil {
		return nil, err
	}
	now, err := a.findChild(ctx, args.ID)
	if err != nil {
		return nil, err
	}
	return result(map[string]any{"status": statusOf(now)}, now), nil
}
