package wire

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Fault is an error as a provider reported it. Any field may be empty.
type Fault struct { //nolint:errname // It is mostly data, and an error only on its way out of a Decoder.
	// Status is an HTTP status, from the response or from the payload.
	Status              int
	Code, Type, Message string
	// Usage is what the failed response was charged.
	Usage *spindlev1.Usage
}

func (f *Fault) Error() string { return f.Message }

// Failure returns a failure whose code decides whether it is retryable.
func Failure(code spindlev1.ErrorCode, format string, args ...any) *samplerv1.Failure {
	return &samplerv1.Failure{
		Error: &spindlev1.Error{Code: code, Message: fmt.Sprintf(format, args...)},
		Retryable: code == spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE ||
			code == spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED ||
			code == spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN,
	}
}

// A verdict applies to the faults that match its pattern.
type verdict struct {
	pattern *regexp.Regexp
	code    spindlev1.ErrorCode
	repair  spindlev1.Repair
}

func when(pattern string, code spindlev1.ErrorCode) verdict {
	return verdict{pattern: regexp.MustCompile("(?i)" + pattern), code: code}
}

func repairWhen(pattern string, repair spindlev1.Repair) verdict {
	v := when(pattern, spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED)
	v.repair = repair
	return v
}

// byLabel reads a fault's code or type, which say more than its status does.
var byLabel = []verdict{
	when(`context_length|context_window|exceed_context|request_too_large`, spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW),
	when(`insufficient_quota|usage_limit|usage_not_included|billing|spend_limit|credit_balance`, spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED),
	when(`rate_?limit|slow_down|too_many_requests`, spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED),
	when(`invalid_api_key|authentication|^permission_error$`, spindlev1.ErrorCode_ERROR_CODE_PROVIDER_AUTH),
	when(`model_not_found|DeploymentNotFound`, spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND),
	repairWhen(`encrypted_content`, spindlev1.Repair_REPAIR_DROP_OPAQUE),
	repairWhen(`image`, spindlev1.Repair_REPAIR_DROP_IMAGES),
	when(`content_filter|_policy`, spindlev1.ErrorCode_ERROR_CODE_CONTENT_FILTERED),
	when(`^max_output_tokens$`, spindlev1.ErrorCode_ERROR_CODE_OUTPUT_LIMIT),
	when(`^(invalid_prompt|data_residency_mismatch|script_failed)$`, spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED),
	when(`overloaded`, spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE),
}

// byMessage tells refusals apart for servers that give no code.
var byMessage = []verdict{
	when(`context ?(length|window|size|limit)|(prompt|input) is too long|maximum model length|input tokens? .*exceed`, spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW),
	when(`credit balance`, spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED),
	repairWhen(`encrypted[ _]content|thinking\W{1,3}block|redacted_thinking|thinking\.signature|thought.?signature|reasoning_details|item.* of type 'reasoning'|item with id 'rs_`, spindlev1.Repair_REPAIR_DROP_OPAQUE),
	repairWhen(`\b(images?|image_url|input_image|multimodal)\b`, spindlev1.Repair_REPAIR_DROP_IMAGES),
	when(`\bmodel\b.*(not found|does not exist)|(unknown|no such|invalid) model|not a valid model|^model: \S+$`, spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND),
}

// aboutTheAddress tells a 404 for a wrong URL from one that the API itself gave for another reason.
var aboutTheAddress = regexp.MustCompile(`(?i)url|path|route|endpoint|method|implemented|not_?found`)

// Classify says what kind of failure a fault is, and what part of the history caused it.
func (f *Fault) Classify() (spindlev1.ErrorCode, spindlev1.Repair) {
	if v, ok := firstVerdict(byLabel, f.Code, f.Type); ok {
		return v.code, v.repair
	}
	code := f.codeByStatus()
	if code == spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED || f.Status == http.StatusNotFound || f.Status == 0 {
		if v, ok := firstVerdict(byMessage, f.Message); ok {
			return v.code, v.repair
		}
	}
	return code, spindlev1.Repair_REPAIR_UNSPECIFIED
}

func firstVerdict(verdicts []verdict, texts ...string) (verdict, bool) {
	for _, text := range texts {
		for _, v := range verdicts {
			if v.pattern.MatchString(text) {
				return v, true
			}
		}
	}
	return verdict{}, false
}

func (f *Fault) codeByStatus() spindlev1.ErrorCode {
	switch f.Status {
	case 0:
		// An error in mid-stream may pass, unless it blames the request.
		if strings.HasPrefix(f.Type, "invalid_") || strings.HasPrefix(f.Code, "invalid_") {
			return spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED
		}
		return spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE
	case http.StatusUnauthorized, http.StatusForbidden:
		return spindlev1.ErrorCode_ERROR_CODE_PROVIDER_AUTH
	case http.StatusPaymentRequired:
		return spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		if f.Code != "" && !aboutTheAddress.MatchString(f.Code) {
			return spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED
		}
		return spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE
	case http.StatusRequestEntityTooLarge:
		return spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW
	case http.StatusTooManyRequests:
		return spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED
	}
	if f.Status >= http.StatusInternalServerError || f.Status == http.StatusRequestTimeout || f.Status == http.StatusConflict {
		return spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE
	}
	return spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED
}
