package sampler_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// frames describes what each request sent: its format, how many items, and whether they continued a response.
func frames(recorder *scripted.Recorder) string {
	var lines []string
	for _, r := range recorder.Requests() {
		line := string(r.Format)
		if r.Frame != nil {
			line = gjson.GetBytes(r.Frame, "input.#").Raw
		}
		if r.Field("previous_response_id").Exists() {
			line = "+" + line
		}
		if r.Refusal != nil {
			line += " " + r.Refusal.Message
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " ")
}

func (h *harness) prewarm(header *samplerv1.Header) {
	h.tb.Helper()
	if _, err := h.Prewarm(h.tb.Context(), &samplerv1.PrewarmRequest{Header: header}); err != nil {
		h.tb.Fatal(err)
	}
}

func TestASocketIsSentOnlyWhatIsNew(t *testing.T) {
	for name, want := range map[string]string{"gpt-5.5": "+1 +1 +0 1 1", "gpt-6.2-sol": "+1 +1 +0 3 3"} {
		model, recorder := recorded(&scripted.Server{Respond: scripted.Sequence(
			scripted.Reply{scripted.Reasoning("hm"), scripted.Phase("commentary"), scripted.Text("so"), scripted.Patch("p")},
			scripted.Reply{scripted.Text("done"), scripted.Continue()}, nil, nil, nil,
		)})
		h := startIn(t, scripted.ResponsesSocket, model)
		header := h.header("p", name, function("t"))
		h.prewarm(header)
		items := h.sample(header, user(words("hi"))).items()
		items = h.sample(extending(0, 1), append(items, answer(items[2], words("ok")))...).items()
		h.sample(extending(1, 2), items...)
		if r := lastOf(recorder); len(r.Input()) != 6 || len(r.Tools()) != 1 || r.Instructions() == "" || r.Header.Get("Openai-Beta") == "" {
			t.Errorf("%s: the model has %s", name, history(r))
		}
		h.sample(header, user(words("another history")))
		header.TenantId = "another"
		h.sample(header, user(words("another history")))
		if got := frames(recorder); got != want || h.connections.Load() != 2 || !header.GetSetup().GetModel().GetPrewarms() {
			t.Errorf("%s: got %q over %d connections", name, got, h.connections.Load())
		}
	}
}

func TestAModelThatDrawsIsNotPrewarmed(t *testing.T) {
	model, recorder := recorded(always())
	h := startIn(t, scripted.ResponsesSocket, model, func(p *config.Provider) { p.ImageModel = "painter" })
	h.prewarm(h.header("p", "painter"))
	if got := h.ask(); got.String() != "completed" || frames(recorder) != "1" {
		t.Errorf("got %q after %q", got, frames(recorder))
	}
}

func TestAResponseWithARepeatedCallIsNotBuiltOn(t *testing.T) {
	twice := scripted.CallWithID("same", "t", "{}")
	model, recorder := recorded(&scripted.Server{Respond: scripted.Sequence(scripted.Reply{twice, twice}, nil)})
	h := startIn(t, scripted.ResponsesSocket, model)
	items := h.sample(h.header("p", "gpt-5.5", function("t")), user(words("hi"))).items()
	h.sample(extending(0, 1), append(items, answer(items[0], words("ok")))...)
	if r := lastOf(recorder); len(items) != 1 || r.Refusal != nil || len(r.Input()) != 3 {
		t.Errorf("got %s (%v)", history(r), r.Refusal)
	}
}

func TestAStaleSocketIsReplacedUnnoticed(t *testing.T) {
	for _, stale := range []scripted.Part{
		scripted.Drop(), scripted.Fail(400, "", "No tool output found."),
		scripted.Fail(400, "previous_response_not_found", ""), scripted.Fail(400, "websocket_connection_limit_reached", ""),
	} {
		model, recorder := recorded(&scripted.Server{Respond: scripted.Sequence(nil, scripted.Reply{stale}, scripted.Reply{scripted.Text("ok")})})
		h := startIn(t, scripted.ResponsesSocket, model)
		h.ask()
		if got := h.sample(extending(0, 1), user(words("more"))); got.String() != "say ok; completed" || frames(recorder) != "1 +1 2" {
			t.Errorf("got %q after %q", got, frames(recorder))
		}
	}
}

func TestARefusedSocketFallsBackToHTTP(t *testing.T) {
	model, recorder := recorded(always())
	var upgrades atomic.Int32
	h := startIn(t, scripted.ResponsesSocket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			upgrades.Add(1)
			w.WriteHeader(http.StatusUpgradeRequired)
			return
		}
		model.ServeHTTP(w, r)
	}))
	h.prewarm(h.header("p", "gpt-5.5"))
	if got := fmt.Sprint(h.ask(), h.ask()); got != "completed completed" || frames(recorder) != "responses responses" || upgrades.Load() != 1 {
		t.Errorf("got %q after %q and %d upgrades", got, frames(recorder), upgrades.Load())
	}
}

func TestSocketsThatKeepBreakingGiveWayToHTTP(t *testing.T) {
	broken := scripted.Reply{scripted.Delta("a"), scripted.Cut()}
	model, recorder := recorded(&scripted.Server{Respond: scripted.Sequence(broken, broken, nil)})
	h := startIn(t, scripted.ResponsesSocket, model)
	if got := fmt.Sprint(h.ask(), h.ask(), h.ask()); got != "STREAM_BROKEN STREAM_BROKEN completed" || frames(recorder) != "1 1 responses" {
		t.Errorf("got %q after %q", got, frames(recorder))
	}
}

func TestIdleSocketsAreBounded(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	const kept, extra = 256, 3
	model, closed := always(), make(chan struct{}, kept+extra)
	h := startIn(t, scripted.ResponsesSocket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		model.ServeHTTP(w, r)
		closed <- struct{}{}
	}))
	header := h.header("p", "gpt-5.5")
	header.GetSetup().GetModel().Instructions = ""
	for i := range kept + extra {
		header.ThreadId = strconv.Itoa(i)
		h.sample(header, user(words("hi")))
	}
	for range extra {
		<-closed
	}
	if header.ThreadId = strconv.Itoa(extra); h.sample(header, user(words("hi"))).String() != "completed" || h.connections.Load() != kept+extra {
		t.Errorf("there were %d connections", h.connections.Load())
	}
}
