// Package asking lets the model put questions of its own: request_user_input and request_permissions.
package asking

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/approval"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

type inputArgs struct {
	Questions []struct {
		ID       string `json:"id" jsonschema:"A short name, under which its answer comes back."`
		Header   string `json:"header" jsonschema:"A label of at most 12 characters."`
		Question string `json:"question"`
		Options  []struct {
			Label       string `json:"label"`
			Description string `json:"description" jsonschema:"What choosing it would mean."`
		} `json:"options" jsonschema:"Two or three choices, the best first. The user can always write another."`
	} `json:"questions" jsonschema:"One to three questions."`
}

type permissionsArgs struct {
	Reason      string           `json:"reason,omitempty" jsonschema:"Why, in a sentence for the user."`
	Permissions approval.Request `json:"permissions"`
	extension.InEnvironment
}

// Register offers each tool to the turns whose settings allow it.
func Register(registry *extension.Registry) {
	input := extension.NewFunction[inputArgs]("request_user_input",
		"Asks the user to choose, and waits. Use it only for a decision that is theirs and that you cannot work out.")
	permissions := extension.NewFunction[permissionsArgs]("request_permissions",
		"Asks the user for more access to files or the network, and waits. What they grant holds from your next reply on.")
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) (tools []extension.Tool) {
		if turn.Settings.GetAskUser() {
			tools = append(tools, extension.Tool{Spec: input.Spec(turn), Direct: true, Run: input.Bind(requestInput)})
		}
		if len(turn.Sandboxes) > 0 && approval.MayRequestPermissions(turn) {
			run := permissions.Bind(func(ctx context.Context, call extension.Call, args permissionsArgs) (*spindlev1.ToolResult, error) {
				return requestPermissions(ctx, turn, call, args)
			})
			tools = append(tools, extension.Tool{Spec: permissions.Spec(turn), Direct: true, Run: run})
		}
		return tools
	})
}

func requestInput(ctx context.Context, call extension.Call, args inputArgs) (*spindlev1.ToolResult, error) {
	request := &spindlev1.UserInputRequest{}
	answers := map[string]map[string][]string{}
	for _, asked := range args.Questions {
		if asked.ID == "" || answers[asked.ID] != nil || asked.Question == "" || len(asked.Options) == 0 {
			return nil, errors.New("every question needs an id of its own, its text and options")
		}
		prompt := &spindlev1.UserPrompt{Id: asked.ID, Header: asked.Header, Question: asked.Question}
		for _, option := range asked.Options {
			prompt.Options = append(prompt.Options, &spindlev1.UserOption{Label: option.Label, Description: option.Description})
		}
		request.Prompts, answers[asked.ID] = append(request.Prompts, prompt), map[string][]string{"answers": {}}
	}
	if len(request.GetPrompts()) == 0 {
		return nil, errors.New("ask at least one question")
	}
	answer, err := call.Ask(ctx, &spindlev1.Question{Kind: &spindlev1.Question_UserInput{UserInput: request}})
	if err != nil {
		return nil, err
	}
	if !extension.Accepted(answer) {
		return extension.TextResult("The user gave no answer. Go on by your own judgement."), nil
	}
	for _, reply := range answer.GetReplies() {
		answers[reply.GetPromptId()]["answers"] = append([]string{}, reply.GetValues()...)
	}
	return extension.TextResult(extension.JSON(map[string]any{"answers": answers})), nil
}

func requestPermissions(ctx context.Context, turn *extension.Turn, call extension.Call, args permissionsArgs) (*spindlev1.ToolResult, error) {
	in, err := turn.Sandboxes.Select(args.EnvironmentID)
	if err != nil {
		return nil, err
	}
	asked := args.Permissions.Grant(in.Environment().GetCwd())
	if proto.Size(asked) == 0 {
		return nil, errors.New("name at least one permission")
	}
	if err := approval.CheckGrant(ctx, turn, in, asked); err != nil {
		return nil, err
	}
	answer, err := call.Ask(ctx, &spindlev1.Question{
		Reason: args.Reason, EnvironmentId: in.Environment().GetId(), Grant: asked,
		Kind: &spindlev1.Question_Permissions{Permissions: &spindlev1.PermissionsRequest{}},
	})
	if err != nil {
		return nil, err
	}
	var granted approval.Request
	if given := cmp.Or(answer.GetGrant(), asked); extension.Accepted(answer) {
		granted.Network.Enabled = slices.Contains(given.GetAllowedHosts(), "*")
		granted.FileSystem.Read, granted.FileSystem.Write = given.GetReadablePaths(), given.GetWritablePaths()
	}
	scope := "turn"
	if answer.GetDecision() == spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD {
		scope = "session"
	}
	return extension.TextResult(extension.JSON(map[string]any{"permissions": granted, "scope": scope})), nil
}
