package mcpclient

import (
	"context"
	"encoding/json"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// maxElicitations is how many one call may put to a person, and maxElicitationBytes how large each may be.
	maxElicitations     = 16
	maxElicitationBytes = 64 << 10
)

// A form has no use for a reference, and the SDK would follow a circle of them for ever
// when it checks the answer. It reads keywords without regard to case.
var reference = regexp.MustCompile(`(?i)"\$(dynamic)?ref"`)

// A question is an elicitation that waits for its answer.
type question struct {
	*spindlev1.McpElicitation
	answer chan *mcp.ElicitResult
}

// elicit answers a server's question. One that belongs to no call, or that nobody may be asked, is declined.
func (c *connection) elicit(ctx context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	declined := &mcp.ElicitResult{Action: "decline"}
	x := c.exchangeOf(ctx)
	asked, fits := c.question(request.Params)
	switch {
	case x == nil || !fits:
		return declined, nil
	case x.policy == executorv1.McpElicitationPolicy_MCP_ELICITATION_POLICY_CONFIRM && asked.GetUrl() == "" && len(gjson.Get(asked.GetSchema(), "properties").Map()) == 0:
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
	case x.policy != executorv1.McpElicitationPolicy_MCP_ELICITATION_POLICY_ASK:
		return declined, nil
	}
	if asked.Number = x.asked.Add(1); asked.GetNumber() > maxElicitations {
		return declined, nil
	}
	x.unanswered.Add(1)
	defer x.unanswered.Add(-1)
	x.questions <- asked
	select {
	case answer := <-asked.answer:
		return answer, nil
	case <-ctx.Done():
	case <-x.open.Done():
	}
	return &mcp.ElicitResult{Action: "cancel"}, nil
}

func (c *connection) question(params *mcp.ElicitParams) (_ question, fits bool) {
	var schema []byte
	if params.URL == "" {
		if schema = []byte(`{"type":"object","properties":{}}`); params.RequestedSchema != nil {
			schema, _ = json.Marshal(params.RequestedSchema) // It was decoded just now.
		}
	}
	shown := func(said string) string { return c.maskedText(said, maxElicitationBytes) }
	elicitation := &spindlev1.McpElicitation{
		Server: c.target.GetName(), Message: shown(params.Message), Schema: shown(string(schema)), Url: shown(params.URL), ElicitationId: shown(params.ElicitationID),
	}
	size := len(params.Message) + len(schema) + len(params.URL) + len(params.ElicitationID)
	return question{elicitation, make(chan *mcp.ElicitResult, 1)}, size <= maxElicitationBytes && !reference.Match(schema)
}

// exchangeOf finds the exchange of an elicitation, or nil. Older versions of the protocol do
// not say which call one belongs to, so it goes to the oldest of those that have the fewest.
func (c *connection) exchangeOf(ctx context.Context) (found *exchange) {
	if x, known := ctx.Value(exchangeKey{}).(*exchange); known {
		return x
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.exchanges {
		if found == nil || x.unanswered.Load() < found.unanswered.Load() {
			found = x
		}
	}
	return found
}

// answer settles the question that await returned last.
func (x *exchange) answer(given *executorv1.McpResumption) {
	result := &mcp.ElicitResult{Action: given.GetAction()}
	if content := given.GetContent(); len(content) > 0 && json.Unmarshal(content, &result.Content) != nil {
		result = &mcp.ElicitResult{Action: "cancel"}
	}
	x.meter.renew()
	x.put.answer <- result
}
