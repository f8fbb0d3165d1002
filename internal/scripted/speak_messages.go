package scripted

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
)

type messagesSpeaker struct {
	*stream

	// blocks counts those that have stopped.
	blocks           int
	inText, hasCalls bool
}

func (s *messagesSpeaker) begin() {
	usage := s.inputUsage()
	if s.tokens == nil {
		usage = object{"input_tokens": 0, "output_tokens": 0} // A later part may yet say what it is.
	}
	s.event("message_start", object{"message": object{
		"id": "msg_" + s.id, "type": "message", "role": "assistant", "model": "scripted", "content": []object{}, "stop_reason": nil, "usage": usage,
	}})
	s.event("ping", object{})
}

func (s *messagesSpeaker) inputUsage() object {
	t := cmp.Or(s.usage(), &Tokens{})
	return object{
		"input_tokens": t.Input - t.Cached - t.CacheWrite, "cache_read_input_tokens": t.Cached, "cache_creation_input_tokens": t.CacheWrite,
		"output_tokens": 0,
	}
}

func (s *messagesSpeaker) start(block object) {
	s.endMessage()
	s.event("content_block_start", object{"index": s.blocks, "content_block": block})
}

func (s *messagesSpeaker) sendDeltas(kind, field string, pieces ...string) {
	const start = "event: content_block_delta\ndata: " + `{"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta","%s":`
	s.deltas(fixed(fmt.Sprintf(start, s.blocks, kind, field)), "}}", pieces)
}

func (s *messagesSpeaker) stop() {
	s.event("content_block_stop", object{"index": s.blocks})
	s.blocks, s.inText = s.blocks+1, false
}

func (s *messagesSpeaker) say(pieces []string) {
	if !s.inText {
		s.start(object{"type": "text", "text": ""})
		s.inText = true
	}
	s.sendDeltas("text", "text", pieces...)
}

func (s *messagesSpeaker) endMessage() {
	if s.inText {
		s.stop()
	}
}

func (s *messagesSpeaker) think(summary string) {
	if summary == "" {
		s.start(object{"type": "redacted_thinking", "data": s.sign("")})
	} else {
		s.start(object{"type": "thinking", "thinking": "", "signature": ""})
		s.sendDeltas("thinking", "thinking", split(summary, 2)...)
		s.sendDeltas("signature", "signature", s.sign(summary))
	}
	s.stop()
}

func (s *messagesSpeaker) call(c call) {
	s.start(object{"type": "tool_use", "id": c.id, "name": c.name, "input": object{}})
	if s.hasCalls = true; c.input != "" && c.input != "{}" {
		s.sendDeltas("input_json", "partial_json", split(c.input, 2)...)
	}
	if !c.partial {
		s.stop()
	}
}

func (s *messagesSpeaker) complete() {
	switch {
	case s.hasCalls:
		s.finish("tool_use")
	case s.continues:
		s.finish("pause_turn")
	default:
		s.finish("end_turn")
	}
}

func (s *messagesSpeaker) incomplete(reason string) {
	s.finish(strings.NewReplacer("max_output_tokens", "max_tokens", "content_filter", "refusal").Replace(reason))
}

func (s *messagesSpeaker) finish(reason string) {
	s.endMessage()
	usage, t := s.inputUsage(), cmp.Or(s.usage(), &Tokens{})
	usage["output_tokens"], usage["output_tokens_details"] = t.Output, object{"thinking_tokens": t.Reasoning}
	s.event("message_delta", object{"delta": object{"stop_reason": reason, "stop_sequence": nil}, "usage": usage})
	s.event("message_stop", object{})
}

func (s *messagesSpeaker) streamError(code, message string) {
	s.event("error", s.errorBody(http.StatusInternalServerError, code, message))
}

// Anthropic's errors have no code: what OpenAI's say is in their type and their words.
var (
	anthropicTypes = map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error", 529: "overloaded_error",
	}
	anthropicCodes = map[string]struct{ kind, words string }{
		"context_length_exceeded":   {"invalid_request_error", "prompt is too long: "},
		"invalid_encrypted_content": {"invalid_request_error", "Invalid `signature` in `thinking` block. "},
		"image_too_large":           {"invalid_request_error", "image exceeds 5 MB maximum. "},
		"invalid_image":             {"invalid_request_error", "Could not process image. "},
		"invalid_value":             {"invalid_request_error", ""},
		"invalid_prompt":            {"invalid_request_error", ""},
		"insufficient_quota":        {"billing_error", ""},
		"rate_limit_exceeded":       {"rate_limit_error", ""},
		"server_is_overloaded":      {"overloaded_error", ""},
	}
)

func (*messagesSpeaker) errorBody(status int, code, message string) object {
	fault := object{"type": cmp.Or(anthropicTypes[status], "invalid_request_error"), "message": message}
	if known, ok := anthropicCodes[code]; ok {
		fault["type"], fault["message"] = known.kind, known.words+message
	} else if code != "" {
		fault["code"] = code
	}
	if _, typed := anthropicCodes[code]; !typed && status >= http.StatusInternalServerError {
		fault["type"] = cmp.Or(anthropicTypes[status], "api_error")
	}
	return object{"type": "error", "error": fault}
}
