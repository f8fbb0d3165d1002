package subagents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

const (
	previewBytes = 200
	markTimeout  = 10 * time.Second
)

var nicknames = strings.Fields("Alder Aspen Beech Birch Cedar Elm Fir Hazel Holly Juniper Larch Linden Maple Oak Pine Poplar Rowan Spruce Willow Yew")

// A casting is the part of spawn_agent's arguments that both sets of tools have.
type casting struct {
	AgentType       string `json:"agent_type,omitempty" jsonschema:"Its role."`
	Model           string `json:"model,omitempty" jsonschema:"The default is yours."`
	ReasoningEffort string `json:"reasoning_effort,omitempty"`
}

// An order is what a model asks of a new agent.
type order struct {
	casting
	// name is the last part of its path.
	name    string
	task    []*spindlev1.Part
	summary string
	// fork gives it the conversation so far.
	fork bool
}

func (a agent) spawn(ctx context.Context, call extension.Call, o order) (*spindlev1.SubAgentState, error) {
	place, role, err := a.placeFor(call, o)
	if err != nil {
		return nil, err
	}
	spawn := tree.Spawn{Key: a.Key.Relative(thread.NewID().String()), MostAtWork: mostAtWork(a.Turn, a.tools), Chosen: a.choose(o.casting, role)}
	err = a.Journal.Read(func(log *thread.Log) {
		own := log.Summary()
		spawn.Thread = &spindlev1.Thread{
			SubAgent: place, Name: place.GetPath(), Preview: text.Head(strings.TrimSpace(o.summary), previewBytes),
			Labels: own.GetLabels(), Ephemeral: own.GetEphemeral(), Environments: own.GetEnvironments(), Agent: log.Turn.Agent,
			Settings: settings.Amend(a.bequeath(log.Turn, role), spawn.Chosen),
		}
		spawn.Inheritance, spawn.Task = log.Bequest(o.fork), a.task(log.Turn, o.task)
	})
	if err != nil {
		return nil, err
	}
	if err := a.markWorkspaces(ctx, call); err != nil {
		return nil, err
	}
	spawned, err := a.courier.Spawn(ctx, spawn)
	if failure, ok := errors.AsType[*fault.Turn](err); ok { // A model that cannot be had fails the call alone.
		return nil, errors.New(failure.Message)
	} else if err != nil {
		return nil, err
	}
	spawned.Status = tree.Running
	return spawned, nil
}

func (a agent) placeFor(call extension.Call, o order) (*spindlev1.SubAgent, *spindlev1.AgentRole, error) {
	place := &spindlev1.SubAgent{
		ParentThreadId: a.Key.ID.String(), RootThreadId: a.Root().ID.String(), Role: cmp.Or(o.AgentType, "default"),
		Depth: a.SubAgent.GetDepth() + 1, Tools: a.tools, CallId: call.ID,
	}
	if most := maxDepth(a.Turn, a.tools); place.GetDepth() > most {
		return nil, nil, fmt.Errorf("agents may be nested %d deep, and you are that deep: do the work yourself", most)
	}
	if provider, _, named := strings.Cut(o.Model, "/"); named && !strings.HasPrefix(a.Settings.GetModel(), provider+"/") {
		return nil, nil, errors.New("choose a model of your own provider, by its name alone")
	}
	roles := rolesOf(a.Turn)
	role := roles[place.GetRole()]
	if role == nil {
		return nil, nil, fmt.Errorf("there is no agent_type %.80q. There are:\n%s", place.GetRole(), listRoles(roles))
	}
	names := role.GetNicknameCandidates()
	if len(names) == 0 {
		names = nicknames
	}
	var err error
	place.Nickname = names[rand.N(len(names))] //nolint:gosec // A nickname is no secret.
	place.Path, err = tree.Child(tree.PathOf(a.SubAgent), o.name)
	return place, role, err
}

// choose returns the model and the effort that a new agent has in place of its parent's, or nil. Its role's come first.
func (a agent) choose(asked casting, role *spindlev1.AgentRole) *spindlev1.Settings {
	usual := a.Settings.GetAgents()
	chosen := &spindlev1.Settings{
		Model:           cmp.Or(role.GetModel(), asked.Model, usual.GetDefaultSubagentModel()),
		ReasoningEffort: cmp.Or(role.GetReasoningEffort(), asked.ReasoningEffort, usual.GetDefaultSubagentReasoningEffort()),
	}
	if proto.Size(chosen) == 0 {
		return nil
	}
	if chosen.GetModel() != "" && chosen.GetModel() != a.Settings.GetModel() {
		chosen.Clear = []string{"reasoning_effort"}
	}
	return chosen
}

// bequeath returns a new agent's layer of settings: its parent's own layers, with what they came to
// in this turn wherever another layer could otherwise give it more than its parent has. A role can only take away.
func (a agent) bequeath(turn *thread.Turn, role *spindlev1.AgentRole) *spindlev1.Settings {
	layer, own := proto.CloneOf(settings.Merge(turn.ThreadSettings, turn.Overrides)), a.Settings
	layer.Clear = slices.Concat(turn.ThreadSettings.GetClear(), turn.Overrides.GetClear(), []string{"permissions", "approvals", "default_permissions", "client_tools"})
	layer.ClientTools = nil // Their client follows only the parent.
	layer.DefaultPermissions, layer.Permissions, layer.Approvals, layer.Limits = "", own.GetPermissions(), own.GetApprovals(), a.limitsToPassOn(turn)
	layer.Model, layer.ModelProvider, layer.ReasoningEffort = own.GetModel(), own.GetModelProvider(), own.GetReasoningEffort()
	layer.UserInstructions, layer.Mode, layer.AskUser = own.GetUserInstructions(), spindlev1.Mode_MODE_DEFAULT, new(false)
	layer.ApprovalsReviewer, layer.AutoReview = own.GetApprovalsReviewer(), own.GetAutoReview()
	if layer.GetApprovalsReviewer() != 0 && !settings.AutoReviews(own) { // Another layer may have switched Guardian off.
		layer.ApprovalsReviewer = spindlev1.ApprovalsReviewer_APPROVALS_REVIEWER_USER
	}
	layer.WebSearch, layer.WebSearchOptions = own.GetWebSearch(), own.GetWebSearchOptions()
	if added := role.GetDeveloperInstructions(); added != "" {
		layer.DeveloperInstructions = strings.TrimSpace(own.GetDeveloperInstructions() + "\n\n" + added)
	}
	if mode := role.GetSandboxMode(); mode != 0 && mode < permission.Mode(own.GetPermissions()) {
		layer.Permissions = proto.CloneOf(own.GetPermissions())
		if layer.Permissions.SandboxMode = mode; mode == permission.ReadOnly {
			layer.Permissions.WritablePaths = nil
		}
	}
	if disabled := role.GetSkills().GetDisabled(); len(disabled) > 0 {
		proto.Merge(layer, &spindlev1.Settings{Skills: &spindlev1.SkillSettings{}})
		layer.Skills.Disabled = slices.Concat(own.GetSkills().GetDisabled(), disabled)
	}
	switchOff(layer, role.GetFeatures())
	return layer
}

// limitsToPassOn leaves out the budget of the root's own layer. Admission reads that for each request, so a change reaches the whole tree.
func (a agent) limitsToPassOn(turn *thread.Turn) *spindlev1.Limits {
	limits, ofThread, ofInput := proto.CloneOf(a.Settings.GetLimits()), turn.ThreadSettings.GetLimits(), turn.Overrides.GetLimits()
	if !a.WaitsCount { // The default must not become a limit that somebody has set.
		limits.MaxRunningSeconds = 0
	}
	if a.SubAgent != nil {
		given := settings.Merge(turn.ThreadSettings, turn.Overrides).GetLimits()
		limits.ThreadTokens, limits.ThreadUsd = given.GetThreadTokens(), given.GetThreadUsd()
		return limits
	}
	if limits.GetThreadTokens() == ofThread.GetThreadTokens() {
		limits.ThreadTokens = ofInput.GetThreadTokens()
	}
	if limits.GetThreadUsd() == ofThread.GetThreadUsd() {
		limits.ThreadUsd = ofInput.GetThreadUsd()
	}
	return limits
}

// switchOff gives a layer those of some features that are set to false. Hooks are guards, and plugins have them, so to be without them is to have more.
func switchOff(layer *spindlev1.Settings, features *spindlev1.Features) {
	for field, value := range features.ProtoReflect().Range {
		if on, isSwitch := value.Interface().(bool); isSwitch && !on && field.Name() != "hooks" && field.Name() != "plugins" {
			layer.Features = cmp.Or(layer.GetFeatures(), &spindlev1.Features{})
			layer.GetFeatures().ProtoReflect().Set(field, value)
		}
	}
}

// task returns the input that has another agent work on behalf of this turn.
func (a agent) task(turn *thread.Turn, parts []*spindlev1.Part) *spindlev1.Input {
	return &spindlev1.Input{
		Parts: parts, Author: tree.PathOf(a.SubAgent),
		ParentThreadId: a.Key.ID.String(), ParentTurnId: a.ID, RootTurnId: cmp.Or(turn.Origin.RootTurnID(), a.ID),
	}
}

type markedKey struct{}

// markWorkspaces makes what other agents are about to change a part of this turn's diff and of its last
// checkpoint. Those begin with a turn's first command, so it runs one that does nothing.
func (a agent) markWorkspaces(ctx context.Context, call extension.Call) error {
	if _, marked := a.Notes.LoadOrStore(markedKey{}, true); marked {
		return nil
	}
	for i, in := range a.Sandboxes {
		effect := call.Effect()
		if i > 0 {
			effect = sandbox.Unlogged()
		}
		nothing := &executorv1.ExecRequest{Command: ":", Yield: durationpb.New(markTimeout), KillOnYield: true}
		if _, err := in.Exec(ctx, effect, nothing, call.Preview); errors.Is(err, fault.ErrFenced) { // Any other costs only a part of the diff.
			return err
		}
	}
	return context.Cause(ctx)
}
