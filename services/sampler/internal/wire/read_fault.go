package wire

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// BodyFault reads an error from a body that is not a stream. It returns nil if there is none.
func BodyFault(body []byte) *Fault {
	data := ToText(body)
	if !IsJSON(data) {
		return nil
	}
	if fault := ReadFault(gjson.Parse(data)); fault.Message != "" || fault.Code != "" {
		return fault
	}
	return nil
}

// ReadFault takes an error object, or anything that has one under "error".
func ReadFault(payload gjson.Result) *Fault {
	if payload.IsArray() {
		payload = payload.Get("0")
	}
	fault := &Fault{Status: errorStatus(payload.Get("status"))}
	if inner := payload.Get("error"); inner.IsObject() {
		payload = inner
	}
	fault.Code, fault.Type = payload.Get("code").Str, payload.Get("type").Str
	// A gateway may have little to say itself, and quote the model's maker beside that.
	said := cmp.Or(payload.Get("message").Str, payload.Get("error").Str, payload.Get("detail").String())
	fault.Message = strings.TrimSpace(said + " " + payload.Get("metadata.raw").Str)
	// Gateways put the status that they would have sent in the code.
	if status := errorStatus(payload.Get("code")); status != 0 {
		fault.Status, fault.Code = status, ""
	}
	return fault
}

func errorStatus(value gjson.Result) int {
	if status := value.Int(); status >= http.StatusBadRequest && status < 600 {
		return int(status)
	}
	return 0
}

// Incomplete returns the fault of a response that stopped for a reason such as "max_output_tokens".
func Incomplete(reason string, usage *spindlev1.Usage) *Fault {
	return &Fault{Code: reason, Message: "the response is incomplete (" + cmp.Or(reason, "no reason given") + ")", Usage: usage}
}

// These find the figures in what OpenAI, Anthropic, Google, vLLM and llama.cpp say of an overflow.
var (
	windowFigure = regexp.MustCompile(`(?i)(?:context length is|limit of|model length of|context size \(|allowed \(|> ) ?(\d+)`)
	promptFigure = regexp.MustCompile(`(?i)(?:resulted in|too long:|context limit:|request \(|count \(|\(length) ?(\d+)|(\d+) (?:input tokens|in the messages|of text input)`)
)

// Figures returns the sizes in tokens that an overflow's message gives. Each is zero if it gives none.
func (f *Fault) Figures() (window, prompt int64) {
	find := func(pattern *regexp.Regexp) int64 {
		match := pattern.FindStringSubmatch(f.Message)
		if match == nil {
			return 0
		}
		figure, err := strconv.ParseInt(strings.Join(match[1:], ""), 10, 32)
		if err != nil {
			return 0
		}
		return figure
	}
	return find(windowFigure), find(promptFigure)
}
