package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
)

// smallJSONBytes is what gjson may validate. It is the faster by far, but does not limit nesting.
const smallJSONBytes = 16 << 10

// JSON encodes a value in which any raw JSON is known to be valid. It leaves
// <, > and & as they are: code is full of them.
func JSON(value any) []byte {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic("wire: " + err.Error())
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// ToText is where a provider's bytes become text.
func ToText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return text.FromBytes(data)
}

// IsJSON reports whether data is one whole value, and not absurdly deep.
func IsJSON(data string) bool {
	if len(data) <= smallJSONBytes {
		return gjson.Valid(data)
	}
	return json.Valid([]byte(data))
}

// IsObject reports whether data is an object that JSON may be given as raw.
func IsObject(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && utf8.Valid(data) && json.Valid(data)
}

// OrEmptyObject gives a call without arguments the ones that it means.
func OrEmptyObject(arguments string) string {
	if strings.TrimSpace(arguments) == "" {
		return "{}"
	}
	return arguments
}

// Payload returns an event's JSON object, or "" if the event can be passed over. For Done, the error is ErrEndedEarly.
func Payload(event sse.Event) (string, error) {
	data := ToText(bytes.TrimSpace(event.Data))
	switch isObject := strings.HasPrefix(data, "{"); {
	case data == Done:
		return "", ErrEndedEarly
	case !isObject && string(event.Name) == "error":
		return "", &Fault{Message: data}
	case !isObject:
		return "", nil // Some servers say "ping".
	case !IsJSON(data):
		return "", ErrNotJSON
	}
	return data, nil
}

// Count reads a number of tokens.
func Count(raw gjson.Result, path string) int64 {
	return min(max(0, raw.Get(path).Int()), math.MaxInt32)
}

// ReadUsage reads usage in OpenAI's form, whose APIs have their own words for input and output.
func ReadUsage(raw gjson.Result, input, output string) *spindlev1.Usage {
	if !raw.IsObject() {
		return nil
	}
	usage := &spindlev1.Usage{
		InputTokens:           Count(raw, input),
		CachedInputTokens:     cmp.Or(Count(raw, input+"_details.cached_tokens"), Count(raw, "prompt_cache_hit_tokens")),
		CacheWriteInputTokens: cmp.Or(Count(raw, input+"_details.cache_write_tokens"), Count(raw, "cache_creation_input_tokens")),
		OutputTokens:          Count(raw, output),
		ReasoningOutputTokens: Count(raw, output+"_details.reasoning_tokens"),
		TotalTokens:           Count(raw, "total_tokens"),
	}
	// Some gateways count the cache beside the input, and not within it.
	if cached := usage.GetCachedInputTokens() + usage.GetCacheWriteInputTokens(); cached > usage.GetInputTokens() {
		usage.InputTokens += cached
	}
	return Totalled(usage)
}

// Totalled completes usage. No prompt is empty, so it returns nil for the zeros of a server that does not count.
func Totalled(usage *spindlev1.Usage) *spindlev1.Usage {
	if usage.TotalTokens = max(usage.GetTotalTokens(), usage.GetInputTokens()+usage.GetOutputTokens()); usage.GetTotalTokens() == 0 {
		return nil
	}
	return usage
}
