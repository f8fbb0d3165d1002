package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

// explanationWait is how long a broken request waits to hear why its connection has ended.
const explanationWait = time.Second

// sdkCodes are those of errors that the SDK makes itself, in the form of a server's.
var sdkCodes = []int64{-32003, -32004, -32005}

// An exchange is one request to a server, from its sending to its result. Elicitations may come between.
type exchange struct {
	*connection
	policy executorv1.McpElicitationPolicy
	// open ends when nobody wants the result any longer.
	open     context.Context
	withdraw context.CancelFunc
	done     chan *executorv1.CallMcpResponse
	// delivered is whether the server may have the request.
	delivered atomic.Bool

	// questions has room for all that may be asked. put is the one that await returned last.
	questions         chan question
	put               question
	asked, unanswered atomic.Int32
}

// exchangeKey finds a request's exchange in its context.
type exchangeKey struct{}

func (c *connection) begin(request *executorv1.McpRequest) *exchange {
	x := &exchange{
		connection: c, policy: request.GetTool().GetElicitation(),
		done: make(chan *executorv1.CallMcpResponse, 1), questions: make(chan question, maxElicitations),
	}
	x.open, x.withdraw = context.WithCancel(context.WithValue(c.stopping, exchangeKey{}, x))
	x.delivered.Store(!c.link.tracksDelivery())
	c.meter.renew()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exchanges = append(c.exchanges, x)
	go func() { x.done <- x.outcome(x.send(request)) }()
	return x
}

func (x *exchange) send(request *executorv1.McpRequest) (any, error) {
	switch kind := request.GetKind().(type) {
	case *executorv1.McpRequest_Tool:
		params := &mcp.CallToolParams{Name: kind.Tool.GetName(), Arguments: json.RawMessage(kind.Tool.GetArguments())}
		if meta := kind.Tool.GetMeta(); len(meta) > 0 {
			if err := json.Unmarshal(meta, &params.Meta); err != nil {
				return nil, err
			}
		}
		return x.session.CallTool(x.open, params)
	case *executorv1.McpRequest_ReadResource:
		return x.session.ReadResource(x.open, &mcp.ReadResourceParams{URI: kind.ReadResource})
	case *executorv1.McpRequest_ListResources:
		return x.session.ListResources(x.open, &mcp.ListResourcesParams{Cursor: kind.ListResources})
	default:
		return x.session.ListResourceTemplates(x.open, &mcp.ListResourceTemplatesParams{Cursor: request.GetListResourceTemplates()})
	}
}

func (x *exchange) outcome(result any, err error) *executorv1.CallMcpResponse {
	if err == nil {
		var encoded []byte
		if encoded, err = json.Marshal(result); err == nil {
			x.link.mask(encoded)
			return &executorv1.CallMcpResponse{Outcome: &executorv1.CallMcpResponse_Result{Result: encoded}}
		}
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && !slices.Contains(sdkCodes, refusal.Code) {
		return &executorv1.CallMcpResponse{Outcome: &executorv1.CallMcpResponse_Refused{Refused: x.maskedText(refusal.Message, maxErrorBytes)}}
	}
	if !x.delivered.Load() && x.alive() {
		return unreachable(x.masked(withoutTransport(err)))
	}
	if x.open.Err() != nil && x.alive() {
		return nil // It was withdrawn, and nobody reads this.
	}
	select {
	case <-x.life.Done():
		return lost(context.Cause(x.life))
	case <-time.After(explanationWait):
		return lost(x.masked(withoutTransport(err)))
	}
}

// await returns the result, or the next elicitation. After anything but that, the exchange is over.
func (x *exchange) await(ctx context.Context) *executorv1.CallMcpResponse {
	timeout := seconds(x.target.GetDefinition().GetToolTimeoutSec())
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not answer within %v (tool_timeout_sec)", timeout))
	defer cancel()
	select {
	case x.put = <-x.questions:
		return &executorv1.CallMcpResponse{Outcome: &executorv1.CallMcpResponse_Elicitation{Elicitation: x.put.McpElicitation}}
	case response := <-x.done:
		x.finish()
		return response
	case <-ctx.Done():
		x.finish()
		return lost(context.Cause(ctx))
	}
}

func (x *exchange) finish() {
	x.withdraw()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.exchanges = slices.DeleteFunc(x.exchanges, func(other *exchange) bool { return other == x })
}

func lost(why error) *executorv1.CallMcpResponse {
	return &executorv1.CallMcpResponse{Outcome: &executorv1.CallMcpResponse_Lost{Lost: describe(why)}}
}

func unreachable(why error) *executorv1.CallMcpResponse {
	return &executorv1.CallMcpResponse{Outcome: &executorv1.CallMcpResponse_Unreachable{Unreachable: describe(why)}}
}
