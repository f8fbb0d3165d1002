package sampler_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
)

// checkFailure wants the result followed by its marks, as in "RATE_LIMITED retry 2s", and a message of one safe line.
func checkFailure(t *testing.T, r result, want, says string) {
	t.Helper()
	failure, got := r.last().GetFailed(), r.String()
	if failure.GetRetryable() {
		got += " retry"
	}
	if failure.GetRetryAfter() != nil {
		got += " " + failure.GetRetryAfter().AsDuration().String()
	}
	if failure.GetMidStream() {
		got += " mid-stream"
	}
	if failure.GetRepair() != 0 {
		got += " " + failure.GetRepair().String()
	}
	message := failure.GetError().GetMessage()
	if got != want || !strings.Contains(message, says) || strings.Contains(message, testKey) || strings.ContainsAny(message, "\r\n\x1b") || len(message) > 1500 {
		t.Errorf("got  %s: %q\nwant %s: %q", got, message, want, says)
	}
}

func TestFailures(t *testing.T) {
	type reply = scripted.Reply
	fail, header, delta := scripted.Fail, scripted.Header, scripted.Delta("partial")
	body := func(status int, body string) scripted.Part { return scripted.Status(status, nil, body) }
	for name, test := range map[string]struct {
		reply      reply
		want, says string
	}{
		"wrong key":           {reply{fail(401, "invalid_api_key", "Bad key "+testKey)}, "PROVIDER_AUTH", "check the key in KEY"},
		"forbidden":           {reply{body(403, "no\n\x1b[2J\xff"+strings.Repeat("x", 1<<20))}, "PROVIDER_AUTH", "403"},
		"quota":               {reply{fail(429, "insufficient_quota", "Pay up.")}, "QUOTA_EXCEEDED", "Pay up."},
		"advice in seconds":   {reply{header("Retry-After", "2"), fail(429, "", "")}, "RATE_LIMITED retry 2s", "429"},
		"advice in ms":        {reply{header("Retry-After", "2"), header("retry-after-ms", "1500"), fail(503, "", "")}, "PROVIDER_UNAVAILABLE retry 1.5s", ""},
		"advice as past date": {reply{header("Retry-After", "Mon, 02 Jan 2006 15:04:05 GMT"), fail(429, "", "")}, "RATE_LIMITED retry 0s", ""},
		"advice in words":     {reply{fail(429, "", "Please try again in 1.2s. Visit us.")}, "RATE_LIMITED retry 1.2s", ""},
		"advice spelt out":    {reply{fail(429, "", "Please retry after 3 seconds.")}, "RATE_LIMITED retry 3s", ""},
		"advice in minutes":   {reply{scripted.StreamError("rate_limit_exceeded", "Try again in 1m2s")}, "RATE_LIMITED retry 1m2s mid-stream", ""},
		"senseless advice":    {reply{header("Retry-After", "-1"), fail(429, "", "")}, "RATE_LIMITED retry", ""},
		"a gateway's page":    {reply{body(502, "<html>image</html>")}, "PROVIDER_UNAVAILABLE retry", "502 Bad Gateway"},
		"overflow":            {reply{fail(400, "context_length_exceeded", "")}, "CONTEXT_OVERFLOW", ""},
		"overflow in words":   {reply{body(400, `{"error":"This model's maximum context length is 8"}`)}, "CONTEXT_OVERFLOW", "length is 8"},
		"unknown model":       {reply{fail(404, "", "The model `x` does not exist.")}, "MODEL_NOT_FOUND", "check the model's name"},
		"policy":              {reply{fail(400, "content_policy_violation", "")}, "CONTENT_FILTERED", ""},
		"bad request":         {reply{fail(400, "", "Unknown parameter.")}, "REQUEST_REJECTED", "Unknown parameter."},
		"foreign reasoning":   {reply{fail(400, "invalid_encrypted_content", "")}, "REQUEST_REJECTED REPAIR_DROP_OPAQUE", ""},
		"unstored reasoning":  {reply{fail(404, "", "Item with id 'rs_1' not found.")}, "REQUEST_REJECTED REPAIR_DROP_OPAQUE", ""},
		"large image":         {reply{fail(400, "image_too_large", "")}, "REQUEST_REJECTED REPAIR_DROP_IMAGES", ""},
		"image in words":      {reply{fail(400, "invalid_value", "That is not a valid image.")}, "REQUEST_REJECTED REPAIR_DROP_IMAGES", ""},
		"a tool named image":  {reply{fail(400, "", "Invalid schema for 'view_image'.")}, "REQUEST_REJECTED", ""},
		"wrong path":          {reply{body(404, "404 page not found")}, "PROVIDER_UNREACHABLE", "check its base_url"},
		"unknown URL":         {reply{fail(404, "unknown_url", "")}, "PROVIDER_UNREACHABLE", "check its base_url"},
		"the API's own 404":   {reply{fail(404, "no_fixture_match", "None.")}, "REQUEST_REJECTED", "None."},
		"a web page":          {reply{body(200, "<!doctype html>\n<p>Hello")}, "PROVIDER_UNREACHABLE", "a web page"},
		"not a stream":        {reply{body(200, `{"ok":true}`)}, "PROVIDER_UNREACHABLE", "check its base_url"},
		"a chat stream":       {reply{scripted.Raw("data: {\"choices\":[]}\n\n")}, "PROVIDER_UNREACHABLE", "another API"},
		"an error as a 200":   {reply{body(200, `{"error":{"code":429,"message":"Slow."}}`)}, "RATE_LIMITED retry", "Slow."},
		"overload in a 200":   {reply{delta, scripted.StreamError("server_is_overloaded", "Busy.")}, "PROVIDER_UNAVAILABLE retry mid-stream", "Busy."},
		"an error event":      {reply{delta, scripted.Events(`{"type":"error","code":"server_error","message":"Oops."}`)}, "PROVIDER_UNAVAILABLE retry mid-stream", "Oops."},
		"an untyped error":    {reply{scripted.Events(`{"error":{"type":"invalid_request_error","message":"No."}}`)}, "REQUEST_REJECTED mid-stream", "No."},
		"a lasting error":     {reply{scripted.StreamError("invalid_prompt", "Never.")}, "REQUEST_REJECTED mid-stream", "Never."},
		"filtered":            {reply{delta, scripted.Incomplete("content_filter")}, "CONTENT_FILTERED mid-stream", ""},
		"out of tokens":       {reply{delta, scripted.Incomplete("max_output_tokens")}, "OUTPUT_LIMIT mid-stream", ""},
		"cut in text":         {reply{delta, scripted.Cut()}, "STREAM_BROKEN retry mid-stream", "before the response was complete"},
		"cut in arguments":    {reply{scripted.Text("hi"), scripted.PartialCall("t", "{}"), scripted.Cut()}, "say hi; STREAM_BROKEN retry mid-stream", ""},
		"dropped":             {reply{delta, scripted.Drop()}, "STREAM_BROKEN retry mid-stream", ""},
		"dropped at once":     {reply{scripted.Drop()}, "PROVIDER_UNREACHABLE retry", ""},
		"an endless line":     {reply{scripted.Raw("data: " + strings.Repeat("x", 33<<20))}, "STREAM_BROKEN retry mid-stream", "larger than 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			captest.Cap(t)
			checkFailure(t, start(t, always(test.reply...)).ask(), test.want, test.says)
		})
	}
}

func TestSilence(t *testing.T) {
	t.Parallel()
	impatient := func(p *config.Provider) { p.StreamIdleTimeout = time.Second }
	checkFailure(t, start(t, always(scripted.Delta("a"), scripted.Silence()), impatient).ask(), "STREAM_BROKEN retry mid-stream", "nothing came for 1s")
	checkFailure(t, start(t, always(scripted.Hold(nil)), impatient).ask(), "STREAM_BROKEN retry", "did not answer within 1s")
}

func TestAdviceAsADate(t *testing.T) {
	date := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	failure := start(t, always(scripted.Header("Retry-After", date), scripted.Fail(429, "", ""))).ask().last().GetFailed()
	if wait := failure.GetRetryAfter().AsDuration(); wait.Round(10*time.Minute) != time.Hour {
		t.Errorf("got %v", wait)
	}
}

func TestAMissingKeySendsNothing(t *testing.T) {
	h := start(t, always(), func(p *config.Provider) { p.EnvKey = "UNSET" })
	checkFailure(t, h.ask(), "PROVIDER_AUTH", "UNSET is not set")
	if n := h.connections.Load(); n != 0 {
		t.Errorf("the model got %d connections", n)
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	got := start(t, http.RedirectHandler(elsewhere.URL+"/v2?key="+testKey, http.StatusTemporaryRedirect)).ask()
	checkFailure(t, got, "PROVIDER_UNREACHABLE", "a redirect to "+elsewhere.URL+"/v2,")
}

func TestWrongAddresses(t *testing.T) {
	at := func(url string) result { return startWith(t, map[string]config.Provider{"p": {BaseURL: url}}).ask() }
	untrusted := httptest.NewUnstartedServer(always())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	checkFailure(t, at(untrusted.URL), "PROVIDER_UNREACHABLE", "certificate")

	plain := httptest.NewServer(always())
	checkFailure(t, at(fmt.Sprintf("https://%s", plain.Listener.Addr())), "PROVIDER_UNREACHABLE", "check its base_url")
	plain.Close()
	checkFailure(t, at(plain.URL+"?key="+testKey), "PROVIDER_UNREACHABLE retry", "connection refused")
}
