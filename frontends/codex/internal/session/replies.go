package session

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/codex/internal/jsonrpc"
	"github.com/spindle/spindle/frontends/codex/internal/translate"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// takeReply waits for room, as a reply cannot be refused.
func (s *session) takeReply(ctx context.Context, reply *jsonrpc.Message) {
	if s.room.Acquire(ctx, weight(reply)) != nil {
		return
	}
	threadID, questionID := translate.ParseRequestID(reply.ID)
	s.lanes.run(threadID, func() {
		defer s.room.Release(weight(reply))
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		x := &exchange{session: s}
		defer x.release()
		x.passOn(ctx, threadID, questionID, reply)
		s.conn.Send(&x.after)
	})
}

// passOn says nothing of a reply that comes too late: the client is told that the request was resolved.
func (x *exchange) passOn(ctx context.Context, threadID, questionID string, reply *jsonrpc.Message) {
	sub := x.hold(threadID)
	if sub == nil {
		return
	}
	question := sub.narrator.Question(questionID)
	if question == nil {
		return
	}
	request := &spindlev1.AnswerQuestionRequest{ThreadId: threadID, QuestionId: questionID, Answer: translate.Answer(question, reply.Result)}
	_, err := x.api.Threads.AnswerQuestion(ctx, request)
	if status.Code(err) == codes.InvalidArgument && question.GetClientTool() != nil { // No program would send its result again.
		request.Answer = translate.ToolFailure("its result was refused: " + status.Convert(err).Message())
		_, err = x.api.Threads.AnswerQuestion(ctx, request)
	}
	if err != nil && status.Code(err) != codes.FailedPrecondition {
		x.warn(threadID, "Your answer was not recorded: %s. Resume the thread to be asked again.", status.Convert(err).Message())
	}
}
