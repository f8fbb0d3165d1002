package sampler_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

func facts(m *samplerv1.Model) string {
	p := m.GetPrices()
	return fmt.Sprint(m.GetKnown(), m.GetContextWindow(), m.GetAutoCompactTokens(), m.GetMaxOutputTokens(), m.GetAcceptsImages(), m.GetReasoningEfforts(),
		[]int64{p.GetInput(), p.GetCachedInput(), p.GetCacheWriteInput(), p.GetOutput()})
}

func (h *harness) model(name string) *samplerv1.Model {
	return h.header("p", name).GetSetup().GetModel()
}

func (h *harness) list() []*samplerv1.Model {
	h.tb.Helper()
	list, err := h.ListModels(h.tb.Context(), &samplerv1.ListModelsRequest{Provider: "p"})
	if err != nil {
		h.tb.Fatal(err)
	}
	return list.GetModels()
}

func refreshing(p *config.Provider) { p.RefreshModels = true }

func TestProvidersOwnLists(t *testing.T) {
	for _, test := range []struct {
		format     scripted.Format
		list, want string
	}{
		{scripted.Chat, `{'data':[{'id':'m','max_model_len':40000},5,{'id':null}]}`, "true 40000 36000 0 true [low medium high] [0 0 0 0]"},
		{scripted.Chat, `{'data':[{'id':'m','context_length':-1,'pricing':{'prompt':'-1','completion':'-1'}}]}`, "false 128000 115200 0 true [] [0 0 0 0]"},
		{
			scripted.Chat, `{'data':[{'id':'m','context_length':10000,'architecture':{'input_modalities':['text']},'pricing':{'prompt':'0.000003','completion':'0.000015','input_cache_read':'0.0000003'}}]}`,
			"true 10000 9000 0 false [low medium high] [3000000 300000 3000000 15000000]",
		},
		{
			scripted.Messages, `{'data':[{'id':'m','max_input_tokens':200000,'max_tokens':32000,'capabilities':{'thinking':{'types':{'adaptive':{'supported':true}}},'effort':{'max':{'supported':true}}}}]}`,
			"true 200000 168000 32000 true [max] [0 0 0 0]",
		},
		{scripted.Responses, `{'models':[{'slug':'m','context_window':50000,'input_modalities':['text','image']}]}`, "true 50000 45000 0 true [low medium high] [0 0 0 0]"},
	} {
		h := startIn(t, test.format, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, quoted(test.list)) }), refreshing)
		// The model is asked for first, as by a thread that comes to a fresh sampler.
		if got, list := facts(h.model("m")), h.list(); got != test.want || list[len(list)-1].GetName() != "m" {
			t.Errorf("%s: got %s", test.list, got)
		}
	}
}

func TestTheListIsRefreshedBesideTheSteps(t *testing.T) {
	t.Parallel()
	asked, answers, steps := make(chan string), make(chan string), new(atomic.Int32)
	h := startIn(t, scripted.Chat, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.Header().Set("X-Models-Etag", fmt.Sprint(steps.Add(1)))
			always().ServeHTTP(w, r)
			return
		}
		select {
		case asked <- r.URL.Path + " " + r.Header.Get("Authorization") + " " + r.Header.Get("If-None-Match"):
		case <-r.Context().Done():
			return
		}
		if list := <-answers; list == "" {
			w.WriteHeader(http.StatusNotModified)
		} else {
			w.Header().Set("Etag", `"tag"`)
			fmt.Fprint(w, list)
		}
	}), refreshing)
	// Each step says that the list has changed, and completes while the refresh waits.
	stepUntilAsked := func() string {
		for {
			if got := h.ask(); got.String() != "completed" {
				t.Fatal(got.last())
			}
			select {
			case request := <-asked:
				return request
			default:
			}
		}
	}
	want, tag := int64(128_000), ""
	for _, list := range []string{`{"data":[{"id":"m","max_model_len":5000}]}`, "", "<html>", ""} {
		if got := stepUntilAsked(); got != "/v1/models Bearer "+testKey+" "+tag || h.model("m").GetContextWindow() != want {
			t.Errorf("asked %q, with a window of %d", got, h.model("m").GetContextWindow())
		}
		answers <- list
		want, tag = 5000, `"tag"`
	}
}

func TestTheOperatorHasTheLastWord(t *testing.T) {
	list := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"m","max_model_len":5000}]}`)
	})
	h := startIn(t, scripted.Chat, list, refreshing, func(p *config.Provider) {
		p.Models = map[string]config.Model{"m": {
			ContextWindow: 32_000, AutoCompactTokens: 20_000, ReasoningEfforts: []string{}, AcceptsImages: new(false),
			Prices: &config.Prices{Input: 1.25, Output: 10}, FallbackModel: "n",
		}}
	})
	if n, m := len(h.list()), h.model("m"); n != 1 || facts(m) != "true 32000 20000 0 false [] [1250000 1250000 1250000 10000000]" ||
		m.GetFallback().GetProvider() != "p" || m.GetFallback().GetModel() != "n" {
		t.Errorf("got %s among %d, with the fallback %v", facts(m), n, m.GetFallback())
	}
}

func TestEachModelCanEdit(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		h := startIn(t, format, always())
		for _, name := range []string{"gpt-5.5", config.DefaultClaudeModel, "qwen3"} {
			m := h.model(name)
			if freeform := m.GetAcceptsFreeformTools(); freeform != (format.IsResponses() && name == "gpt-5.5") || freeform == strings.Contains(m.GetInstructions(), "*** Begin Patch") {
				t.Errorf("%s: freeform tools are %v", name, freeform)
			}
		}
	})
}

func TestANameChoosesItsProvider(t *testing.T) {
	if m := start(t, always()).model("other/a/b"); m.GetProvider() != "other" || m.GetName() != "a/b" {
		t.Errorf("got %s of %s", m.GetName(), m.GetProvider())
	}
}

func TestAnExactNameChoosesNoProvider(t *testing.T) {
	m, err := start(t, always()).GetModel(t.Context(), &samplerv1.GetModelRequest{Provider: "p", Model: "other/a", Exact: true})
	if err != nil || m.GetProvider() != "p" || m.GetName() != "other/a" {
		t.Errorf("got %s of %s (%v)", m.GetName(), m.GetProvider(), err)
	}
}
