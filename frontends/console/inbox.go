package console

import (
	"context"
	"math"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (v *visit) inbox(ctx context.Context) (view.Inbox, error) {
	listed, err := v.api.Threads.ListInbox(ctx, &spindlev1.ListInboxRequest{PageToken: v.field("page")})
	return view.Inbox{Threads: listed.GetThreads(), Address: v.URL.RequestURI(), More: v.nextPage(listed.GetNextPageToken())}, err
}

func showInbox(ctx context.Context, v *visit) error {
	inbox, err := v.inbox(ctx)
	if err != nil {
		return err
	}
	return v.show(ctx, "inbox", "Inbox", "inbox", inbox)
}

func countInbox(ctx context.Context, v *visit) error {
	inbox, err := v.inbox(ctx)
	if err != nil {
		return err
	}
	return v.show(ctx, "inbox", "Inbox", "inbox-count", inbox)
}

// answerQuestion takes any question's form. A field's name says what it is a part of: "reply:PROMPT", or "TYPE:FIELD" for an MCP server's.
func answerQuestion(ctx context.Context, v *visit) error {
	decision, err := enumField[spindlev1.Decision](v, "decision")
	if err != nil {
		return err
	}
	answer := &spindlev1.Answer{Decision: decision}
	if result := v.Form.Get("result"); result != "" {
		answer.Parts = []*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: result}}}
	}
	if decision == spindlev1.Decision_DECISION_DECLINE || decision == spindlev1.Decision_DECISION_CANCEL {
		answer.Reason = v.field("reason")
	} else if err := v.fillIn(answer); err != nil {
		return err
	}
	_, err = v.api.Threads.AnswerQuestion(ctx, &spindlev1.AnswerQuestionRequest{ThreadId: v.threadID(), QuestionId: v.PathValue("question"), Answer: answer})
	return v.done("", err)
}

func (v *visit) fillIn(answer *spindlev1.Answer) error {
	content := map[string]any{}
	for name, all := range v.PostForm {
		var given []string
		for _, value := range all {
			if strings.TrimSpace(value) != "" {
				given = append(given, value)
			}
		}
		kind, key, named := strings.Cut(name, ":")
		if !named || len(given) == 0 {
			continue
		}
		var err error
		if kind == "reply" {
			answer.Replies = append(answer.Replies, &spindlev1.Reply{PromptId: key, Values: given})
		} else if content[key], err = typed(kind, given); err != nil {
			return status.Errorf(codes.InvalidArgument, "%.100s must be a valid %.20s", key, kind)
		}
	}
	if v.Form.Has("has_content") {
		answer.Content, _ = structpb.NewStruct(content) // It takes all that typed returns.
	}
	return nil
}

// typed returns a field's value as a type of JSON Schema's.
func typed(kind string, given []string) (any, error) {
	switch kind {
	case "boolean":
		return strconv.ParseBool(given[0])
	case "number", "integer":
		number, err := strconv.ParseFloat(given[0], 64)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			err = strconv.ErrRange
		}
		return number, err
	case "array":
		list := make([]any, len(given))
		for i, value := range given {
			list[i] = value
		}
		return list, nil
	}
	return given[0], nil
}
