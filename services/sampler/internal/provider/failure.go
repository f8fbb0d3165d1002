package provider

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// unanswered explains a request that got no response.
func (a *attempt) unanswered(err error) *samplerv1.Failure {
	if errors.Is(err, errSilent) {
		return wire.Failure(spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN, "%s did not answer within %v", a.label(), a.idleTimeout())
	}
	if errors.Is(err, outbound.ErrPrivate) {
		failure := wire.Failure(spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE, "cannot reach %s at %s: %v", a.label(), display(a.url), outbound.ErrPrivate)
		failure.Free = true
		return failure
	}
	reason := err
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		reason = operation.Err
	}
	failure := wire.Failure(spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE, "cannot reach %s at %s (%s): check that it is up, and check %s",
		a.label(), display(a.url), a.quote(reason.Error()), config.AddressSetting(a.id))
	// A server that is down may come back. A wrong name, scheme or certificate stays wrong.
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	failure.Retryable = !badCertificate && !notTLS && (!isLookup || !lookup.IsNotFound)
	operation, _ := errors.AsType[*net.OpError](err)
	failure.Free = badCertificate || notTLS || isLookup || operation != nil && operation.Op == "dial"
	return failure
}

// costNothing reports whether an attempt that failed is known not to have reached a model.
func (a *attempt) costNothing(failure *samplerv1.Failure) bool {
	if a.response != nil {
		return turnsAway(a.response.StatusCode)
	}
	return a.started.IsZero() || failure.GetFree() && !failure.GetMidStream()
}

// turnsAway reports whether a status says that no model worked on the request. A timeout, or a gateway's error, does not.
func turnsAway(status int) bool {
	const clientLeft, overloaded = 499, 529
	return status >= http.StatusMultipleChoices && status < clientLeft && status != http.StatusRequestTimeout ||
		status == http.StatusServiceUnavailable || status == overloaded
}

// refused explains a response whose status is not 200.
func (a *attempt) refused(body []byte) *samplerv1.Failure {
	status := a.response.StatusCode
	if location, err := a.response.Location(); err == nil && status < http.StatusBadRequest {
		return a.wrongAddress("a redirect to " + a.quote(display(location)) + ", which is not followed")
	}
	if status < http.StatusBadRequest {
		return a.wrongAddress(statusText(status))
	}
	fault := wire.BodyFault(body)
	if fault == nil {
		fault = &wire.Fault{}
		if !isMarkup(body) {
			fault.Message = string(body)
		}
	}
	fault.Status = status
	return a.explain(fault)
}

// unfinished explains a response that stopped before its final event.
func (a *attempt) unfinished(err error, stray []byte, begun bool) *samplerv1.Failure {
	if fault := wire.BodyFault(stray); fault != nil {
		failure := a.explain(fault)
		failure.MidStream = begun
		return failure
	}
	isStream := begun || strings.HasPrefix(a.response.Header.Get("Content-Type"), "text/event-stream")
	switch {
	case !begun && isMarkup(stray):
		return a.wrongAddress("a web page, not an event stream")
	case !isStream && len(stray) > 0:
		return a.wrongAddress("something other than an event stream")
	case errors.Is(err, errSilent):
		return a.silent()
	case errors.Is(err, sse.ErrTooLarge):
		return a.broken(fmt.Errorf("an event is larger than %d MiB", sse.MaxEventBytes>>20))
	case errors.Is(err, io.EOF):
		return a.broken(wire.ErrEndedEarly)
	}
	return a.broken(err)
}

// undecoded explains an event that ended the response badly.
func (a *attempt) undecoded(err error) *samplerv1.Failure {
	if fault, ok := errors.AsType[*wire.Fault](err); ok {
		failure := a.explain(fault)
		failure.MidStream, failure.Usage = true, fault.Usage
		return failure
	}
	if errors.Is(err, wire.ErrOtherAPI) {
		return a.wrongAddress("the stream of another API than its wire_api")
	}
	return a.broken(err)
}

func (a *attempt) silent() *samplerv1.Failure {
	return a.broken(fmt.Errorf("nothing came for %v", a.idleTimeout()))
}

func (a *attempt) broken(err error) *samplerv1.Failure {
	failure := wire.Failure(spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN, "the stream from %s broke: %s", a.label(), a.quote(err.Error()))
	failure.MidStream = true
	return failure
}

func (a *attempt) wrongAddress(answer string) *samplerv1.Failure {
	return wire.Failure(spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE, "%s answered at %s with %s: check %s, which usually ends in /v1",
		a.label(), display(a.url), answer, config.AddressSetting(a.id))
}

// explain words an error that the provider reported.
func (a *attempt) explain(fault *wire.Fault) *samplerv1.Failure {
	answer := "an error"
	if fault.Status != 0 {
		answer = statusText(fault.Status)
	}
	if said := a.quote(cmp.Or(fault.Message, fault.Code)); said != "" {
		answer += " (" + said + ")"
	}
	code, repair := fault.Classify()
	if code == spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE {
		return a.wrongAddress(answer)
	}
	failure := wire.Failure(code, "%s answered with %s%s", a.label(), answer, a.advice(code))
	failure.Repair, failure.Free = repair, turnsAway(fault.Status)
	switch {
	case code == spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW:
		failure.ContextWindow, failure.PromptTokens = fault.Figures()
	case failure.GetRetryable():
		failure.RetryAfter = retryAfter(a.responseHeader(), fault.Message)
	}
	return failure
}

func (a *attempt) advice(code spindlev1.ErrorCode) string {
	switch {
	case code == spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND && a.id == config.Ollama:
		return ": check the model's name, and fetch it with `ollama pull`"
	case code == spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND:
		return ": check the model's name"
	case code != spindlev1.ErrorCode_ERROR_CODE_PROVIDER_AUTH || a.script != nil:
		return ""
	case a.keySource() == "":
		return ": set its env_key to the name of the variable that holds your key"
	}
	return ": check the key in " + a.keySource()
}

func (p *Provider) label() string { return p.settings.Label(p.id) }

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

func isMarkup(body []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) }
