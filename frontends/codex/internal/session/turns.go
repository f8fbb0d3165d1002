package session

import (
	"context"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/frontends/codex/internal/jsonrpc"
	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// messageParams are what starting and steering a turn have in common.
type messageParams struct {
	Input               []wire.UserInput  `json:"input"`
	ClientUserMessageID string            `json:"clientUserMessageId"`
	Metadata            map[string]string `json:"responsesapiClientMetadata"`
	MetadataPatch       wire.Given        `json:"responsesapiClientMetadataPatch"`
	AdditionalContext   wire.Given        `json:"additionalContext"`
	ToolOutput          wire.Given        `json:"toolOutput"`
}

func (p *messageParams) input() (*spindlev1.Input, error) {
	if p.AdditionalContext || p.ToolOutput || p.MetadataPatch {
		return nil, refusal("Spindle does not support additionalContext, toolOutput or responsesapiClientMetadataPatch: use input and responsesapiClientMetadata")
	}
	parts, err := translate.Parts(p.Input)
	return &spindlev1.Input{Parts: parts, ClientId: p.ClientUserMessageID, Metadata: p.Metadata}, err
}

type startTurnParams struct {
	settingsParams
	messageParams
	OutputSchema *structpb.Struct `json:"outputSchema"`
}

type turnResult struct {
	Turn           wire.Turn `json:"turn"`
	ReviewThreadID string    `json:"reviewThreadId,omitempty"`
}

// startTurn steers a turn that is running.
func (x *exchange) startTurn(ctx context.Context, params *startTurnParams) (any, error) {
	input, err := params.input()
	if err != nil {
		return nil, err
	}
	input.OutputSchema = params.OutputSchema
	if err := x.applySettings(ctx, &params.settingsParams); err != nil {
		return nil, err
	}
	turnID, err := x.submit(ctx, &spindlev1.SubmitInputRequest{ThreadId: params.ThreadID, Input: input})
	return turnResult{Turn: translate.RunningTurn(turnID)}, err
}

type steerParams struct {
	messageParams
	ThreadID       string `json:"threadId"`
	ExpectedTurnID string `json:"expectedTurnId"`
}

func (x *exchange) steer(ctx context.Context, params *steerParams) (any, error) {
	if params.ExpectedTurnID == "" {
		return nil, refusal("expectedTurnId must name the running turn")
	}
	input, err := params.input()
	if err != nil {
		return nil, err
	}
	turnID, err := x.submit(ctx, &spindlev1.SubmitInputRequest{ThreadId: params.ThreadID, Input: input, ExpectedTurnId: params.ExpectedTurnID})
	return map[string]string{"turnId": turnID}, err
}

// submit returns the turn that has the input.
func (x *exchange) submit(ctx context.Context, request *spindlev1.SubmitInputRequest) (string, error) {
	sub, err := x.attach(ctx, request.GetThreadId())
	if err != nil {
		return "", err
	}
	routing, err := x.api.Threads.SubmitInput(ctx, request)
	if routing.GetRoute() != spindlev1.Route_ROUTE_REFUSED {
		return routing.GetTurnId(), err
	}
	// Codex's terminal client recovers from the first three, which it knows by these words and this data.
	switch routing.GetRefusal() {
	case spindlev1.Refusal_REFUSAL_NO_ACTIVE_TURN:
		return "", refusal("no active turn to steer")
	case spindlev1.Refusal_REFUSAL_TURN_MISMATCH:
		return "", refusal("expected active turn id `%s` but found `%s`", request.GetExpectedTurnId(), routing.GetTurnId())
	case spindlev1.Refusal_REFUSAL_NOT_STEERABLE:
		cause := sub.narrator.NotSteerable()
		return "", &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: cause.Message, Data: cause}
	case spindlev1.Refusal_REFUSAL_OUTPUT_SCHEMA_MISMATCH:
		return "", refusal("the running turn has another outputSchema: wait for it to end")
	default:
		return "", refusal("a turn is running: wait for it to end")
	}
}

func (x *exchange) interrupt(ctx context.Context, params *wire.TurnRef) (any, error) {
	x.hold(params.ThreadID)
	_, err := x.api.Threads.InterruptTurn(ctx, &spindlev1.InterruptTurnRequest{ThreadId: params.ThreadID, TurnId: params.TurnID})
	return wire.Empty{}, err
}
