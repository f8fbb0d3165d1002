package subagents

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

type (
	spawnArgs struct {
		TaskName  string `json:"task_name" jsonschema:"Its name, in lowercase letters, digits and underscores. Its path is yours, a slash and this."`
		Message   string `json:"message" jsonschema:"Its task."`
		ForkTurns string `json:"fork_turns,omitempty" jsonschema:"all, the default, shows it the messages and answers so far. none does not."`
		casting
	}
	targetArgs struct {
		Target string `json:"target" jsonschema:"An agent's path, from /root or from yours."`
	}
	messageArgs struct {
		targetArgs
		Message string `json:"message"`
	}
	waitArgs struct {
		TimeoutMS *float64 `json:"timeout_ms,omitempty" jsonschema:"From 10000 to 3600000, by default 30000. Waiting costs nothing, so prefer a long one."`
	}
	listArgs struct {
		PathPrefix string `json:"path_prefix,omitempty" jsonschema:"Only this agent and those below it."`
	}
)

// A tool is one of a set, which has yet to be given its agent.
type tool func(agent) extension.Tool

// newTool makes a tool that runs alone. One that delegates has an effect on an executor: see markWorkspaces.
func newTool[Args any](namespace, name, description string, delegates bool, run func(agent, context.Context, extension.Call, Args) (*spindlev1.ToolResult, error)) tool {
	function := extension.NewFunction[Args](name, description).In(namespace, "Work with other agents.")
	return func(a agent) extension.Tool {
		return extension.Tool{
			Spec: function.Spec(a.Turn), Direct: true, OnExecutor: delegates && len(a.Sandboxes) > 0,
			Run: function.Bind(func(ctx context.Context, call extension.Call, args Args) (*spindlev1.ToolResult, error) {
				return run(a, ctx, call, args)
			}),
		}
	}
}

func newSet(set ...tool) func(agent) []extension.Tool {
	return func(a agent) (tools []extension.Tool) {
		for _, bind := range set {
			tools = append(tools, bind(a))
		}
		return tools
	}
}

func v2Tools() func(agent) []extension.Tool {
	const in = "collaboration"
	return newSet(
		newTool(in, "spawn_agent", "Starts a sub-agent on a task, and returns at once. Its final answer comes as mail.", true, agent.spawnNamed),
		newTool(in, "send_message", "Sends an agent mail, which it reads at its next step. It does not set an idle one to work.", false, agent.sendMessage),
		newTool(in, "followup_task", "Gives a sub-agent a further task, and sets it to work if it is idle.", true, agent.followUp),
		newTool(in, "wait_agent", "Waits until you have mail, which you are then shown, or new input.", false, agent.awaitMail),
		newTool(in, "interrupt_agent", "Stops a sub-agent's turn. It can be given another task.", false, agent.interrupt),
		newTool(in, "list_agents", "Lists the agents, and how each stands.", false, agent.list),
	)
}

func (a agent) newTask(recipient, message string) []*spindlev1.Part {
	return []*spindlev1.Part{extension.TextPart(envelope("NEW_TASK", tree.PathOf(a.SubAgent), recipient, message))}
}

func (a agent) spawnNamed(ctx context.Context, call extension.Call, args spawnArgs) (*spindlev1.ToolResult, error) {
	if err := checkMessage(args.Message); err != nil {
		return nil, err
	}
	turns := strings.ToLower(strings.TrimSpace(args.ForkTurns))
	if count, _ := strconv.Atoi(turns); count < 1 && !slices.Contains([]string{"", "all", "none"}, turns) { // Older models give a number.
		return nil, fmt.Errorf("fork_turns must be all or none, not %.80q", args.ForkTurns)
	}
	task := a.newTask(tree.PathOf(a.SubAgent)+"/"+args.TaskName, args.Message)
	spawned, err := a.spawn(ctx, call, order{casting: args.casting, name: args.TaskName, task: task, summary: args.Message, fork: turns != "none"})
	if err != nil {
		return nil, err
	}
	return tasked(map[string]string{"task_name": spawned.GetSubAgent().GetPath()}, spawned), nil
}

func (a agent) sendMessage(ctx context.Context, call extension.Call, args messageArgs) (*spindlev1.ToolResult, error) {
	if err := checkMessage(args.Message); err != nil {
		return nil, err
	}
	to, err := a.find(ctx, args.Target)
	if err != nil {
		return nil, err
	}
	recipient := tree.PathOf(to.GetSubAgent())
	letter := mail(call.ID, a.Key, a.Key.Relative(to.GetThreadId()), "agent_mail", envelope("MESSAGE", tree.PathOf(a.SubAgent), recipient, args.Message))
	err = a.sendIf(ctx, letter, func(current *spindlev1.Thread) error {
		if current.GetUnreadMail() >= maxUnreadMail {
			return fmt.Errorf("%s has %d unread messages, and takes no more until its next step", recipient, current.GetUnreadMail())
		}
		return nil
	})
	return result(map[string]string{"sent_to": recipient}, to), err
}

func (a agent) followUp(ctx context.Context, call extension.Call, args messageArgs) (*spindlev1.ToolResult, error) {
	if err := checkMessage(args.Message); err != nil {
		return nil, err
	}
	to, err := a.findOther(ctx, args.Target)
	if err != nil {
		return nil, err
	}
	recipient := to.GetSubAgent().GetPath()
	return tasked(map[string]string{"sent_to": recipient}, to), a.assign(ctx, call, to, a.newTask(recipient, args.Message), false)
}

var wakeMessages = map[spindlev1.WakeCause]string{
	thread.WokenBySubject: "Wait completed.", thread.WokenByInput: "Wait interrupted by new input.", thread.WokenByTime: "Wait timed out.",
}

// isAlone reports whether the root has no mail, and nobody is at work who could send it any.
func (a agent) isAlone(ctx context.Context) (bool, error) {
	if a.SubAgent != nil {
		return false, nil
	}
	if census, err := a.graph.Census(ctx, a.Key); err != nil || census.AtWork > 0 {
		return false, err
	}
	news, err := a.hasNews(ctx) // The last one's report was posted as it stopped.
	return !news, err
}

func (a agent) awaitMail(ctx context.Context, call extension.Call, args waitArgs) (*spindlev1.ToolResult, error) {
	if alone, err := a.isAlone(ctx); alone || err != nil {
		return result(map[string]any{"message": "No sub-agent is at work, and you have had all your mail.", "timed_out": false}), err
	}
	if err := a.refuseVainWait(ctx); err != nil {
		return nil, err
	}
	wait := waitTimeout.Wait(args.TimeoutMS)
	wait.Subject = &spindlev1.Wait_Mail{Mail: &spindlev1.NewMail{}}
	wake, err := call.Wait(ctx, wait)
	if err != nil {
		return nil, err
	}
	return result(a.waited(ctx, map[string]any{"message": wakeMessages[wake.Cause]}, wake.Cause == thread.WokenByTime)), nil
}

func (a agent) interrupt(ctx context.Context, call extension.Call, args targetArgs) (*spindlev1.ToolResult, error) {
	to, err := a.findOther(ctx, args.Target)
	if err != nil {
		return nil, err
	}
	return result(map[string]any{"previous_status": statusOf(to)}, to), a.courier.Send(ctx, a.letter(call, to, &storedv1.Letter{Interrupt: true}))
}

func (a agent) list(ctx context.Context, _ extension.Call, args listArgs) (_ *spindlev1.ToolResult, err error) {
	top := tree.Root
	if args.PathPrefix != "" {
		if top, err = tree.Resolve(tree.PathOf(a.SubAgent), args.PathPrefix); err != nil {
			return nil, err
		}
	}
	choice := tree.Below(top)
	choice.Path = top
	agents, err := a.graph.SubAgents(ctx, a.Root(), choice)
	if top == tree.Root {
		agents = slices.Insert(agents, 0, a.top())
	}
	listed := []map[string]any{}
	for _, state := range agents {
		listed = append(listed, map[string]any{"agent_name": tree.PathOf(state.GetSubAgent()), "agent_status": statusOf(state)})
	}
	return result(map[string]any{"agents": listed}), err
}
