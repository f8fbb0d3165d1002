package console

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/console/internal/view"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxChoices is how many agents a form or a list has.
const maxChoices = 1000

func threadPath(id string) string { return Home + "/" + id }

// enumField reads a field that has a value's enum.Key. An empty one gives zero.
func enumField[Enum enum.Type](v *visit, name string) (none Enum, _ error) {
	number := enum.Parse(none.Descriptor(), strings.ReplaceAll(strings.ToLower(v.field(name)), "_", "-"))
	if number == 0 && v.field(name) != "" {
		return none, status.Errorf(codes.InvalidArgument, "there is no %s %.50q", name, v.field(name))
	}
	return Enum(number), nil
}

func listThreads(ctx context.Context, v *visit) error {
	state, err := enumField[spindlev1.ThreadState](v, "state")
	if err != nil {
		return err
	}
	request := &spindlev1.ListThreadsRequest{State: state, ByUpdateTime: true, PageToken: v.field("page"), Search: v.field("q")}
	if label := v.field("label"); label != "" {
		request.Label = []string{label}
	}
	listed, err := v.api.Threads.ListThreads(ctx, request)
	if err != nil {
		return err
	}
	return v.show(ctx, "threads", "Threads", "threads", view.Threads{
		Query: v.field("q"), State: v.field("state"), Label: v.field("label"), Threads: listed.GetThreads(),
		Address: v.URL.RequestURI(), Older: v.nextPage(listed.GetNextPageToken()),
	})
}

// showNewThread does without the agents or the models if their service is down, since a thread needs neither list.
func showNewThread(ctx context.Context, v *visit) error {
	agents, _ := v.api.Agents.ListAgents(ctx, &spindlev1.ListAgentsRequest{PageSize: maxChoices})
	models, _ := v.api.Models.ListModels(ctx, &spindlev1.ListModelsRequest{})
	return v.show(ctx, "threads", "New thread", "new-thread", view.NewThread{Agent: v.field("agent"), Agents: agents.GetAgents(), Models: models.GetModels()})
}

func startThread(ctx context.Context, v *visit) error {
	policy, err := enumField[spindlev1.ApprovalPolicy](v, "approvals")
	if err != nil {
		return err
	}
	request := &spindlev1.CreateThreadRequest{
		Name: v.field("name"), Input: &spindlev1.Input{Text: v.Form.Get("text")}, Settings: &spindlev1.Settings{Model: v.field("model"), Attended: new(true)},
	}
	if policy != spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNSPECIFIED {
		request.Settings.Approvals = &spindlev1.Approvals{Policy: policy}
	}
	if agent := v.field("agent"); agent != "" {
		request.Agent = &spindlev1.AgentChoice{Name: agent}
	}
	if request.Environments, err = workspaceOf(v.field("workspace"), v.field("ref")); err != nil {
		return err
	}
	created, err := v.api.Threads.CreateThread(ctx, request)
	return v.done(threadPath(created.GetThread().GetId()), err)
}

// workspaceOf takes a repository's URL or a folder's path. With neither, the choice is the agent's.
func workspaceOf(place, ref string) ([]*spindlev1.EnvironmentChoice, error) {
	spec := &spindlev1.EnvironmentSpec{}
	switch {
	case strings.HasPrefix(place, "https://") || strings.HasPrefix(place, "http://"):
		spec.Source = &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: place, Ref: ref}}
	case ref != "":
		return nil, status.Error(codes.InvalidArgument, "a branch needs a repository's https:// URL as the workspace")
	case strings.HasPrefix(place, "/"):
		spec.Source = &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: place}}
	case place == "":
		return nil, nil
	default:
		return nil, status.Error(codes.InvalidArgument, "the workspace must be a repository's https:// URL, or a folder's absolute path")
	}
	return []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}, nil
}
