package responses

import (
	"hash/maphash"
	"maps"
	"net"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// liteMetadata stands for the Lite header on a WebSocket, whose headers serve many requests.
const liteMetadata = "ws_request_header_x_openai_internal_codex_responses_lite"

// seed is secret, so that nobody can make two histories that have one sum.
var seed = maphash.MakeSeed()

// A link is a place in a body, with a hash of all that comes before it.
type link struct {
	end int
	sum uint64
}

func sumOf(before uint64, data []byte) uint64 {
	return maphash.Comparable(seed, [2]uint64{before, maphash.Bytes(seed, data)})
}

// A chain implements wire.Chain.
type chain struct {
	model    *samplerv1.Model
	body     *wire.Body
	links    []link
	inputEnd int
	tail     tail
	compacts bool
}

type envelope struct {
	Type               string `json:"type"`
	PreviousResponseID string `json:"previous_response_id,omitempty"`
	Generate           *bool  `json:"generate,omitempty"`
}

func (c *chain) Frame(held wire.Held, generate bool) net.Buffers {
	fields, inputStart := envelope{Type: "response.create"}, c.links[0].end
	if !generate {
		fields.Generate = &generate
	}
	from := inputStart
	if held.ResponseID != "" && held.Items < len(c.links) && c.links[held.Items].sum == held.Sum {
		fields.PreviousResponseID, from = held.ResponseID, c.links[held.Items].end
		if held.Items > 0 && from+len("]") < c.inputEnd {
			from += len(",")
		}
	}
	var start, end wire.Body
	start.Open(fields)
	start.Syntax(",")
	end.Close(c.socketTail())
	return slices.Concat(start.Pages(), c.body.Range(len("{"), inputStart), c.body.Range(from, c.inputEnd), end.Pages())
}

func (c *chain) socketTail() tail {
	t := c.tail
	if c.model.GetResponsesLite() {
		t.ClientMetadata = map[string]string{liteMetadata: "true"}
		maps.Copy(t.ClientMetadata, c.tail.ClientMetadata)
	}
	return t
}

// After hashes the output as the next prompt will have it. A prompt that has it otherwise is sent whole.
func (c *chain) After(responseID string, output []*samplerv1.Item) wire.Held {
	if c.compacts {
		return wire.Held{}
	}
	held := wire.Held{ResponseID: responseID, Items: len(c.links) - 1 + len(output), Sum: c.links[len(c.links)-1].sum}
	for _, item := range output {
		held.Sum = sumOf(held.Sum, encodeItem(item, c.model))
	}
	return held
}
