package scripted

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// A chatSpeaker signs its reasoning in the way of OpenRouter.
type chatSpeaker struct {
	*stream

	thoughts, calls int
}

func (s *chatSpeaker) chunkStart() string {
	return `data: {"id":"chatcmpl-` + s.id + `","object":"chat.completion.chunk","created":1,"model":"scripted","choices":[`
}

func (s *chatSpeaker) send(delta object, finishReason any) {
	s.sequence++
	s.pending = fmt.Appendf(s.pending, "%s%s]}\n\n", s.chunkStart(), mustJSON(object{"index": 0, "delta": delta, "finish_reason": finishReason}))
}

func (s *chatSpeaker) begin() { s.send(object{"role": "assistant", "content": ""}, nil) }

func (s *chatSpeaker) say(pieces []string) {
	s.deltas(fixed(s.chunkStart()+`{"index":0,"finish_reason":null,"delta":{"content":`), "}}]}", pieces)
}

func (*chatSpeaker) endMessage() {}

func (s *chatSpeaker) think(summary string) {
	detail := func(kind, field, value string) []object {
		return []object{{"type": kind, "index": s.thoughts, "format": "unknown", field: value}}
	}
	if summary == "" {
		s.send(object{"reasoning_details": detail("reasoning.encrypted", "data", s.sign(""))}, nil)
	} else {
		for _, piece := range split(summary, 2) {
			s.send(object{"reasoning": piece, "reasoning_details": detail("reasoning.text", "text", piece)}, nil)
		}
		s.send(object{"reasoning_details": detail("reasoning.text", "signature", s.sign(summary))}, nil)
	}
	s.thoughts++
}

func (s *chatSpeaker) call(c call) {
	s.send(object{"tool_calls": []object{{"index": s.calls, "id": c.id, "type": "function", "function": object{"name": c.name, "arguments": ""}}}}, nil)
	for _, piece := range split(c.input, 2) {
		s.send(object{"tool_calls": []object{{"index": s.calls, "function": object{"arguments": piece}}}}, nil)
	}
	s.calls++
}

func (s *chatSpeaker) complete() {
	if s.calls > 0 {
		s.finish("tool_calls")
	} else {
		s.finish("stop")
	}
}

func (s *chatSpeaker) incomplete(reason string) {
	s.finish(strings.Replace(reason, "max_output_tokens", "length", 1))
}

func (s *chatSpeaker) finish(reason string) {
	s.send(object{}, reason)
	if usage := s.openAIUsage("prompt_tokens", "completion_tokens"); usage != nil && gjson.GetBytes(s.request.Body, "stream_options.include_usage").Bool() {
		s.pending = fmt.Appendf(s.pending, "%s],\"usage\":%s}\n\n", s.chunkStart(), mustJSON(usage))
	}
	s.pending = append(s.pending, "data: [DONE]\n\n"...)
}

func (s *chatSpeaker) streamError(code, message string) {
	s.pending = fmt.Appendf(s.pending, "data: %s\n\n", mustJSON(object{"error": object{"code": code, "message": message}}))
}

func (*chatSpeaker) errorBody(status int, code, message string) object {
	return openAIError(status, code, message)
}
