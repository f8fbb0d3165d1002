package scripted

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/spindle/spindle/internal/config"
)

// A Format is an API, and the way in which it is spoken. A Server speaks all at once.
type Format string

// The formats.
const (
	Responses Format = "responses"
	// ResponsesLite has the tools and the instructions in its input.
	ResponsesLite Format = "lite"
	// ResponsesSocket is Responses, Lite or not, over a WebSocket.
	ResponsesSocket Format = "websocket"
	Chat            Format = "chat"
	Messages        Format = "messages"
)

// Formats lists them all, for a test to range over.
var Formats = []Format{Responses, ResponsesLite, ResponsesSocket, Chat, Messages}

// Provider returns the configuration that makes a sampler speak this format to
// the Server at an address. Of ResponsesLite, only config.DirectModel is made Lite.
func (f Format) Provider(address string) config.Provider {
	provider := config.Provider{BaseURL: address + "/v1", WireAPI: config.WireResponses, WebSockets: f == ResponsesSocket}
	switch f {
	case ResponsesLite:
		provider.Models = map[string]config.Model{config.DirectModel: {ResponsesLite: new(true)}}
	case Chat:
		provider.WireAPI = config.WireChat
	case Messages:
		provider.WireAPI = config.WireMessages
	}
	return provider
}

// IsResponses reports whether the format is a form of OpenAI's Responses API.
func (f Format) IsResponses() bool { return f != Chat && f != Messages }

// Render returns the event stream of a reply that has no pause, for a server that is to cost next to nothing.
func (f Format) Render(reply Reply) []byte {
	var played buffer
	request := &Request{Format: f, Body: []byte(`{"stream_options":{"include_usage":true}}`), ctx: context.Background()}
	newStream(&played, request, &Server{}).play(reply)
	return played.Bytes()
}

type buffer struct{ bytes.Buffer }

func (*buffer) Header() http.Header { return http.Header{} }
func (*buffer) WriteHeader(int)     {}

// formatOf returns "" for a request that is of none.
func formatOf(r *http.Request) Format {
	switch {
	case r.Method != http.MethodPost:
	case strings.HasSuffix(r.URL.Path, "/chat/completions"):
		return Chat
	case strings.HasSuffix(r.URL.Path, "/messages"):
		return Messages
	case !strings.HasSuffix(r.URL.Path, "/responses"):
	case r.Header.Get("X-Openai-Internal-Codex-Responses-Lite") == "true":
		return ResponsesLite
	default:
		return Responses
	}
	return ""
}
