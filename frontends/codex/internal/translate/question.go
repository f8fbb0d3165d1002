package translate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var decisions = map[string]spindlev1.Decision{
	"accept":           spindlev1.Decision_DECISION_ACCEPT,
	"acceptForSession": spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD,
	"decline":          spindlev1.Decision_DECISION_DECLINE,
	"cancel":           spindlev1.Decision_DECISION_CANCEL,
}

// requestID names a question's request alike on every connection, and says which thread its reply is for.
func requestID(threadID, questionID string) string { return threadID + "/" + questionID }

// ParseRequestID returns what the id of a request to the client names.
func ParseRequestID(id json.RawMessage) (threadID, questionID string) {
	var text string
	_ = json.Unmarshal(id, &text) // An id that is not ours names no question.
	threadID, questionID, _ = strings.Cut(text, "/")
	return threadID, questionID
}

// Question returns nil unless the question is waiting for its answer.
func (n *Narrator) Question(id string) *spindlev1.Question {
	if n.turn != nil {
		for _, question := range n.turn.questions {
			if question.GetId() == id {
				return question
			}
		}
	}
	return nil
}

// learnQuestion takes in what a question says of its call.
func (t *turn) learnQuestion(out Listener, question *spindlev1.Question) {
	if c := t.calls[question.GetCallId()]; c != nil {
		if command := question.GetCommand(); command != nil {
			c.learnCommand(command.GetCommand(), command.GetCwd())
		} else if patch := question.GetPatch(); patch != nil {
			c.form, c.changes = formPatch, patch.GetChanges()
		}
		t.beginCall(out, c)
	}
}

func (t *turn) ask(out Listener, question *spindlev1.Question, at *timestamppb.Timestamp) {
	t.questions = append(t.questions, question)
	t.learnQuestion(out, question)
	id := requestID(t.ref.ThreadID, question.GetId())
	approval := wire.Approval{ItemRef: t.itemRef(question.GetCallId()), StartedAtMS: millis(at), Reason: reason(question)}
	switch kind := question.GetKind().(type) {
	case *spindlev1.Question_Command:
		out.Request(id, "item/commandExecution/requestApproval", commandApproval(approval, kind.Command))
	case *spindlev1.Question_Patch:
		out.Request(id, "item/fileChange/requestApproval", approval)
	case *spindlev1.Question_Permissions:
		out.Request(id, "item/permissions/requestApproval", wire.PermissionsApproval{Approval: approval, Cwd: t.cwd, Permissions: requested(question.GetGrant())})
	case *spindlev1.Question_UserInput:
		out.Request(id, "item/tool/requestUserInput", wire.UserInputRequest{ItemRef: approval.ItemRef, IsBlocking: true, Questions: prompts(kind.UserInput)})
	case *spindlev1.Question_McpTool:
		out.Request(id, elicitationRequest, t.mcpApproval(kind.McpTool))
	case *spindlev1.Question_McpElicitation:
		out.Request(id, elicitationRequest, t.elicitation(kind.McpElicitation))
	case *spindlev1.Question_ClientTool:
		out.Request(id, "item/tool/call", wire.DynamicToolCall{
			TurnRef: t.ref, CallID: question.GetCallId(),
			Namespace: kind.ClientTool.GetNamespace(), Tool: kind.ClientTool.GetName(), Arguments: json.RawMessage(kind.ClientTool.GetArguments()),
		})
	}
}

func (t *turn) resolve(out Listener, questionID string) {
	t.questions = slices.DeleteFunc(t.questions, func(q *spindlev1.Question) bool { return q.GetId() == questionID })
	out.Notify("serverRequest/resolved", wire.RequestResolved{ThreadID: t.ref.ThreadID, RequestID: requestID(t.ref.ThreadID, questionID)})
}

// reason adds what the person must know to decide, and the protocol has no field for.
func reason(question *spindlev1.Question) string {
	sentences, grant := []string{question.GetReason()}, question.GetGrant()
	if stdin := question.GetCommand().GetStdin(); stdin != "" {
		sentences = append(sentences, fmt.Sprintf("It is running already, and this types %q into it.", stdin))
	}
	if hosts := grant.GetAllowedHosts(); len(hosts) > 0 {
		sentences = append(sentences, "Hosts: "+strings.Join(hosts, ", ")+".")
	}
	if paths := grant.GetWritablePaths(); len(paths) > 0 && question.GetPermissions() == nil {
		sentences = append(sentences, "Writable: "+strings.Join(paths, ", ")+".")
	}
	if paths := grant.GetReadablePaths(); len(paths) > 0 && question.GetPermissions() == nil {
		sentences = append(sentences, "Readable: "+strings.Join(paths, ", ")+".")
	}
	return strings.TrimSpace(strings.Join(sentences, " "))
}

func commandApproval(approval wire.Approval, command *spindlev1.CommandApproval) wire.CommandApproval {
	told := wire.CommandApproval{
		Approval: approval, Kind: "command", Cwd: command.GetCwd(),
		Command: commandLine(command.GetCommand()), CommandActions: commandActions(command.GetCommand()),
		AvailableDecisions: []any{"accept", "acceptForSession", "decline", "cancel"}, ProposedExecpolicyAmendment: command.GetPrefix(),
	}
	if len(command.GetPrefix()) > 0 {
		told.AvailableDecisions = slices.Insert(told.AvailableDecisions, 1, any(wire.PrefixDecision{Accept: wire.Amendment{Prefix: command.GetPrefix()}}))
	}
	return told
}

func requested(grant *spindlev1.Permissions) wire.Permissions {
	asked := wire.Permissions{FileSystem: wire.FileSystem{Read: grant.GetReadablePaths(), Write: grant.GetWritablePaths()}}
	asked.Network.Enabled = len(grant.GetAllowedHosts()) > 0
	return asked
}

func prompts(request *spindlev1.UserInputRequest) (told []wire.Prompt) {
	for _, prompt := range request.GetPrompts() {
		var options []wire.Option
		for _, option := range prompt.GetOptions() {
			options = append(options, wire.Option{Label: option.GetLabel(), Description: option.GetDescription()})
		}
		told = append(told, wire.Prompt{ID: prompt.GetId(), Header: prompt.GetHeader(), Question: prompt.GetQuestion(), IsOther: true, Options: options})
	}
	return told
}

// Answer reads the result of a question's request. An error in its place, or anything that was not on offer, declines.
func Answer(question *spindlev1.Question, result json.RawMessage) *spindlev1.Answer {
	var reply wire.Reply
	if err := json.Unmarshal(result, &reply); err != nil {
		reply = wire.Reply{}
	}
	answer := &spindlev1.Answer{}
	switch kind := question.GetKind().(type) {
	case *spindlev1.Question_ClientTool:
		return toolAnswer(result)
	case *spindlev1.Question_McpTool, *spindlev1.Question_McpElicitation:
		return elicitationAnswer(question, result)
	case *spindlev1.Question_Permissions:
		if answer.Grant = granted(question.GetGrant(), reply.Permissions); answer.GetGrant() != nil && reply.Scope == "session" {
			answer.Decision = spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD
		} else if answer.GetGrant() != nil {
			answer.Decision = spindlev1.Decision_DECISION_ACCEPT
		}
	case *spindlev1.Question_UserInput:
		for _, prompt := range kind.UserInput.GetPrompts() {
			if values := reply.Answers[prompt.GetId()].Answers; len(values) > 0 {
				answer.Decision = spindlev1.Decision_DECISION_ACCEPT
				answer.Replies = append(answer.Replies, &spindlev1.Reply{PromptId: prompt.GetId(), Values: values})
			}
		}
	default:
		answer.Decision = decision(reply.Decision, question.GetCommand().GetPrefix())
	}
	answer.Decision = cmp.Or(answer.GetDecision(), spindlev1.Decision_DECISION_DECLINE)
	return answer
}

// decision reads a name, or the acceptance of the prefix that was offered.
func decision(given json.RawMessage, offered []string) spindlev1.Decision {
	var name string
	var amended wire.PrefixDecision
	if json.Unmarshal(given, &name) != nil && json.Unmarshal(given, &amended) == nil && len(offered) > 0 && slices.Equal(amended.Accept.Prefix, offered) {
		return spindlev1.Decision_DECISION_ACCEPT_PREFIX
	}
	return decisions[name]
}

// granted returns the part of what was asked for that the client gave, or nil if that is nothing.
func granted(asked *spindlev1.Permissions, given wire.Permissions) *spindlev1.Permissions {
	paths := map[string][]string{"read": given.FileSystem.Read, "write": given.FileSystem.Write}
	for _, entry := range given.FileSystem.Entries {
		paths[entry.Access] = append(paths[entry.Access], entry.Path.Path)
	}
	within := func(asked []string, access string) []string {
		return slices.DeleteFunc(slices.Clone(asked), func(path string) bool { return !slices.Contains(paths[access], path) })
	}
	grant := &spindlev1.Permissions{ReadablePaths: within(asked.GetReadablePaths(), "read"), WritablePaths: within(asked.GetWritablePaths(), "write")}
	if given.Network.Enabled {
		grant.AllowedHosts = asked.GetAllowedHosts()
	}
	if len(grant.GetReadablePaths())+len(grant.GetWritablePaths())+len(grant.GetAllowedHosts()) == 0 {
		return nil
	}
	return grant
}
