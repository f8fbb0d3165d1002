package scripted

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
)

type responsesSpeaker struct {
	*stream

	// message is the one that is open, if any, and text is what it has so far.
	message object
	text    strings.Builder
}

func (s *responsesSpeaker) send(kind string, fields object) {
	fields["sequence_number"] = s.sequence
	s.event("response."+kind, fields)
}

// sendStatus sends an event that has the whole response.
func (s *responsesSpeaker) sendStatus(kind, status string, response object) {
	response["id"], response["object"], response["model"] = s.responseID(), "response", "scripted"
	response["status"], response["output"] = status, s.output
	s.send(kind, object{"response": response})
}

func (s *stream) responseID() string { return "resp_" + s.id }

func (s *responsesSpeaker) sendDeltas(kind string, fields object, pieces ...string) {
	fields["type"] = "response." + kind
	start := "event: response." + kind + "\ndata: " + strings.TrimSuffix(mustJSON(fields), "}") + `,"sequence_number":`
	s.deltas(func(to []byte) []byte {
		return append(strconv.AppendInt(append(to, start...), int64(s.sequence), 10), `,"delta":`...)
	}, "}", pieces)
}

// about adds to an event's fields the item that is open.
func (s *responsesSpeaker) about(item, fields object) object {
	fields["item_id"], fields["output_index"] = item["id"], len(s.output)
	return fields
}

func (s *responsesSpeaker) openItem(idPrefix string, item object) object {
	s.endMessage()
	item["id"], item["status"] = s.newID(idPrefix), "in_progress"
	s.send("output_item.added", object{"output_index": len(s.output), "item": item})
	return item
}

func (s *responsesSpeaker) closeItem(item object) {
	item["status"] = "completed"
	s.send("output_item.done", object{"output_index": len(s.output), "item": item})
	s.output = append(s.output, item)
}

func (s *responsesSpeaker) begin() { s.sendStatus("created", "in_progress", object{}) }

func (s *responsesSpeaker) say(pieces []string) {
	if s.message == nil {
		item := object{"type": "message", "role": "assistant", "content": []object{}}
		if s.phase != "" {
			item["phase"] = s.phase
		}
		s.message = s.openItem("msg", item)
		s.send("content_part.added", s.about(s.message, object{"content_index": 0, "part": outputText("")}))
	}
	s.sendDeltas("output_text.delta", s.about(s.message, object{"content_index": 0}), pieces...)
	for _, piece := range pieces {
		s.text.WriteString(piece)
	}
}

func (s *responsesSpeaker) endMessage() {
	if s.message == nil {
		return
	}
	part := outputText(s.text.String())
	s.send("output_text.done", s.about(s.message, object{"content_index": 0, "text": part["text"]}))
	s.send("content_part.done", s.about(s.message, object{"content_index": 0, "part": part}))
	s.message["content"] = []object{part}
	s.closeItem(s.message)
	s.message = nil
	s.text.Reset()
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}

func (s *responsesSpeaker) think(summary string) {
	item := s.openItem("rs", object{"type": "reasoning", "summary": []object{}})
	if summary != "" {
		event := func(field string, value any) object { return s.about(item, object{"summary_index": 0, field: value}) }
		part := object{"type": "summary_text", "text": summary}
		s.send("reasoning_summary_part.added", event("part", object{"type": "summary_text", "text": ""}))
		s.send("reasoning_summary_text.delta", event("delta", summary))
		s.send("reasoning_summary_text.done", event("text", summary))
		s.send("reasoning_summary_part.done", event("part", part))
		item["summary"] = []object{part}
	}
	item["encrypted_content"] = s.sign("")
	s.closeItem(item)
}

func (s *responsesSpeaker) call(c call) {
	itemType, idPrefix, field, events := "function_call", "fc", "arguments", "function_call_arguments"
	if c.freeform {
		itemType, idPrefix, field, events = "custom_tool_call", "ctc", "input", "custom_tool_call_input"
	}
	item := object{"type": itemType, "call_id": c.id, "name": c.name, field: ""}
	if c.namespace != "" {
		item["namespace"] = c.namespace
	}
	s.openItem(idPrefix, item)
	s.sendDeltas(events+".delta", s.about(item, object{}), c.input)
	if !c.partial {
		s.send(events+".done", s.about(item, object{field: c.input}))
		item[field] = c.input
		s.closeItem(item)
	}
}

func (s *responsesSpeaker) compact(summary string) {
	sealed := seal(s.server.Organization, "", base64.StdEncoding.EncodeToString([]byte(summary)))
	s.closeItem(s.openItem("cmp", object{"type": "compaction", "encrypted_content": sealed}))
}

func (s *responsesSpeaker) complete() {
	s.endMessage()
	response := object{"usage": s.openAIUsage("input_tokens", "output_tokens")}
	if s.continues {
		response["end_turn"] = false
	}
	s.sendStatus("completed", "completed", response)
}

func (s *responsesSpeaker) incomplete(reason string) {
	s.sendStatus("incomplete", "incomplete", object{"incomplete_details": object{"reason": reason}, "usage": s.openAIUsage("input_tokens", "output_tokens")})
}

func (s *responsesSpeaker) streamError(code, message string) {
	s.sendStatus("failed", "failed", object{"error": object{"code": code, "message": message}})
}

func (*responsesSpeaker) errorBody(status int, code, message string) object {
	return openAIError(status, code, message)
}

func openAIError(status int, code, message string) object {
	fault := object{"message": message, "type": "invalid_request_error", "param": nil, "code": nil}
	if status >= http.StatusInternalServerError {
		fault["type"] = "server_error"
	}
	if code != "" {
		fault["code"] = code
	}
	return object{"error": fault}
}
