package scripted

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	_ "image/gif" // With WebP, the formats that providers take.
	_ "image/jpeg"
	_ "image/png"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	_ "golang.org/x/image/webp" // Registers its decoder.
)

// MaxImageBytes is the largest image that a strict server takes.
const MaxImageBytes = 5 << 20

var legalName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// A Refusal is an error in the form that OpenAI gives it.
type Refusal struct {
	Status  int
	Code    string
	Message string
}

func invalid(code, format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) send(s *stream) { Fail(r.Status, r.Code, r.Message)(s) }

// check refuses what at least one real provider does.
func check(r *Request, organization string) *Refusal {
	switch {
	case !utf8.Valid(r.Body) || !json.Valid(r.Body):
		return invalid("invalid_json", "The body is not JSON.")
	case r.parse().refusal != nil:
		return r.parse().refusal
	case r.Field("model").Str == "" || len(r.Input()) == 0 && r.Format.IsResponses():
		return invalid("missing_required_parameter", "Both 'model' and 'input' are required.")
	case !r.Field("stream").Bool():
		return invalid("unsupported_value", "The scripted model only streams: set 'stream' to true.")
	}
	return cmp.Or(checkTools(r.Tools()), checkItems(r.Input(), organization), checkPairs(r.Input(), r.Format))
}

func checkTools(tools []Tool) *Refusal {
	seen := map[[2]string]bool{}
	for i, tool := range tools {
		key := [2]string{tool.Namespace, tool.Name}
		switch {
		case tool.Type != "function" && tool.Type != "custom":
			continue
		case !legalName.MatchString(tool.Name) || seen[key]:
			return invalid("invalid_value", "Invalid 'tools[%d].name': %q is illegal or repeated.", i, tool.Name)
		case tool.Type == "function" && gjson.Get(tool.Parameters, "type").Str != "object":
			return invalid("invalid_function_parameters", "Invalid 'tools[%d].parameters': the schema's type must be \"object\".", i)
		case slices.ContainsFunc(gjson.GetMany(tool.Parameters, "anyOf", "oneOf", "allOf", "enum", "not"), gjson.Result.Exists):
			return invalid("invalid_function_parameters", "Invalid 'tools[%d].parameters': no anyOf, oneOf, allOf, enum or not at the top level.", i)
		case hasArrayWithoutItems(gjson.Parse(tool.Parameters)):
			return invalid("invalid_function_parameters", "Invalid 'tools[%d].parameters': array schema missing items.", i)
		}
		seen[key] = true
	}
	return nil
}

func hasArrayWithoutItems(schema gjson.Result) (found bool) {
	if !schema.IsObject() && !schema.IsArray() {
		return false
	}
	found = schema.Get("type").Str == "array" && !schema.Get("items").Exists()
	schema.ForEach(func(_, value gjson.Result) bool {
		found = found || hasArrayWithoutItems(value)
		return !found
	})
	return found
}

func checkItems(input []Item, organization string) *Refusal {
	for i, item := range input {
		var refusal *Refusal
		switch {
		case item.Type == "message":
			refusal = checkMessage(item)
		case item.Type == "reasoning":
			refusal = checkReasoning(item, input[i+1:], organization)
		case item.Type == "compaction":
			refusal = checkSeal(item, organization)
		case item.IsCall():
			refusal = checkCall(item)
		case !item.IsOutput():
			refusal = invalid("invalid_value", "its type %q is unknown", item.Type)
		}
		for _, url := range item.Images {
			refusal = cmp.Or(refusal, checkImage(url))
		}
		if refusal != nil {
			return invalid(refusal.Code, "Invalid 'input[%d]': %s.", i, refusal.Message)
		}
	}
	return nil
}

func checkMessage(item Item) *Refusal {
	switch {
	case !slices.Contains([]string{"system", "developer", "user", "assistant"}, item.Role):
		return invalid("invalid_value", "its role %q is unknown", item.Role)
	case len(item.texts)+len(item.Images) == 0 || slices.ContainsFunc(item.texts, isBlank):
		return invalid("invalid_value", "its text is blank")
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func checkReasoning(item Item, rest []Item, organization string) *Refusal {
	if refusal := checkSeal(item, organization); refusal != nil || len(rest) > 0 && rest[0].fromModel() {
		return refusal
	}
	return invalid("invalid_value", "an item of type 'reasoning' was provided without its required following item")
}

func checkSeal(item Item, organization string) *Refusal {
	if payload, _, _ := strings.Cut(item.Encrypted, "."); item.Encrypted != seal(organization, item.signed, payload) {
		return invalid("invalid_encrypted_content", "its encrypted content could not be verified")
	}
	return nil
}

// seal makes encrypted content that shows whose it is, and whether it or the text that it signs was changed.
func seal(organization, signed, payload string) string {
	sum := sha256.Sum256([]byte(organization + "\x00" + signed + "\x00" + payload))
	return payload + "." + base64.StdEncoding.EncodeToString(sum[:])
}

func checkCall(item Item) *Refusal {
	switch {
	case !legalName.MatchString(item.CallID):
		return invalid("invalid_value", "its call_id %q does not match %s", item.CallID, legalName)
	case !legalName.MatchString(item.Name):
		return invalid("invalid_value", "its name %q does not match %s", item.Name, legalName)
	case item.Namespace != "" && !legalName.MatchString(item.Namespace):
		return invalid("invalid_value", "its namespace %q does not match %s", item.Namespace, legalName)
	case item.Type == "function_call" && (!json.Valid([]byte(item.Arguments)) || !gjson.Parse(item.Arguments).IsObject()):
		return invalid("invalid_value", "its arguments are not a JSON object")
	}
	return nil
}

func checkImage(url string) *Refusal {
	mediaType, encoded, _ := strings.Cut(url, ";base64,")
	data, err := base64.StdEncoding.DecodeString(encoded)
	if len(data) > MaxImageBytes {
		return invalid("image_too_large", "its image is over %d MB", MaxImageBytes>>20)
	}
	if _, format, undecodable := image.Decode(bytes.NewReader(data)); err != nil || undecodable != nil || mediaType != "data:image/"+format {
		return invalid("invalid_image", "its image is not a data URL of a valid PNG, JPEG, GIF or WebP")
	}
	return nil
}

// checkPairs wants each call answered once, in kind, before the user speaks again.
// Only the Responses API lets anything else come between a reply and its outputs.
func checkPairs(input []Item, format Format) *Refusal {
	seen := map[string]bool{}
	var open []Item
	for i, item := range input {
		switch {
		case len(open) > 0 && !format.IsResponses() && !item.IsOutput() && (!item.fromModel() || !input[i-1].fromModel()):
			return unanswered(open)
		case item.IsCall() && seen[item.CallID]:
			return invalid("invalid_value", "Duplicate call_id %s.", item.CallID)
		case item.IsCall():
			seen[item.CallID] = true
			open = append(open, item)
		case item.IsOutput():
			i := slices.IndexFunc(open, func(call Item) bool { return call.CallID == item.CallID && call.Type+"_output" == item.Type })
			if i < 0 {
				return invalid("invalid_value", "No tool call found for the %s with call_id %s.", item.Type, item.CallID)
			}
			open = slices.Delete(open, i, i+1)
		case item.Role == "user" && len(open) > 0:
			return unanswered(open)
		}
	}
	return unanswered(open)
}

func unanswered(calls []Item) *Refusal {
	if len(calls) == 0 {
		return nil
	}
	return invalid("invalid_value", "No tool output found for the call %s.", calls[0].CallID)
}
