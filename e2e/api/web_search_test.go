package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

// calling is a model that gives each message to a tool as its arguments, and answers with the result.
func calling(namespace, name string) func(*scripted.Request) reply {
	return func(r *scripted.Request) reply {
		if _, offered := r.Tool(namespace, name); !offered {
			return reply{scripted.Text("I have no such tool.")}
		} else if r.Step() == 0 {
			return reply{scripted.CallIn(namespace, name, r.UserText())}
		}
		return reply{scripted.Text("Heard: " + r.LastOutput())}
	}
}

func searchFor(words string) string { return fmt.Sprintf(`{"search_query": [{"q": %q}]}`, words) }

// hostedSearch plays a response in which the provider has searched, with the events that each maker documents.
func hostedSearch(format scripted.Format) reply {
	if format != scripted.Messages {
		return reply{scripted.Events(
			`{"type":"response.output_item.done","output_index":0,"item":{"type":"web_search_call","id":"ws_1","status":"completed","action":{"type":"search","query":"go"}}}`,
			`{"type":"response.output_item.added","output_index":1,"item":{"type":"message","id":"m","role":"assistant","content":[]}}`,
			`{"type":"response.output_item.done","output_index":1,"item":{"type":"message","id":"m","role":"assistant","content":[{"type":"output_text","text":"Go is fast.",`+
				`"annotations":[{"type":"url_citation","url":"https://go.test/doc","title":"Go"},{"type":"url_citation","url":"javascript:1","title":"No"}]}]}}`,
			`{"type":"response.completed","response":{"usage":{"input_tokens":9000,"output_tokens":100}}}`)}
	}
	return reply{scripted.Events(
		`{"type":"message_start","message":{"usage":{"input_tokens":9000}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"server_tool_use","id":"s","name":"web_search"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{\"query\":\"go\"}"}}`, `{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"web_search_tool_result","tool_use_id":"s","content":[]}}`, `{"type":"content_block_stop","index":1}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":"Go is "}}`, `{"type":"content_block_stop","index":2}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"citations_delta","citation":{"type":"web_search_result_location","url":"https://go.test/doc","title":"Go"}}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"text_delta","text":"fast."}}`, `{"type":"content_block_stop","index":3}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":100}}`, `{"type":"message_stop"}`)}
}

func TestAProvidersOwnSearch(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if jobOf(r) == "web_search" || strings.HasPrefix(r.Instructions(), "You search the web") {
			return hostedSearch(r.Format)
		} else if r.UserText() == "thrice" && r.Step() == 0 {
			return reply{scripted.CallIn("web", "run", searchFor("a")), scripted.CallIn("web", "run", searchFor("b")), scripted.CallIn("web", "run", searchFor("c"))}
		}
		return calling("web", "run")(r)
	}, options{everyFormat: func(format scripted.Format, p *config.Provider) { p.WebSearch = format != scripted.Chat }})
	options := &spindlev1.WebSearchOptions{AllowedDomains: []string{"go.test"}, ContextSize: "low", Location: &spindlev1.SearchLocation{Country: "FR"}}
	const place = `"user_location":{"type":"approximate","country":"FR"}}]`
	const openAI = `[{"type":"web_search","external_web_access":true,"search_context_size":"low","filters":{"allowed_domains":["go.test"]},` + place
	for format, tools := range map[scripted.Format]string{
		scripted.Responses: openAI, scripted.ResponsesLite: openAI,
		scripted.Messages: `[{"type":"web_search_20250305","name":"web_search","max_uses":4,"allowed_domains":["go.test"],` + place,
	} {
		thread := c.talk(&spindlev1.Settings{ModelProvider: string(format), WebSearch: spindlev1.WebSearchMode_WEB_SEARCH_MODE_LIVE, WebSearchOptions: options})
		equal(t, string(format), thread.ask(searchFor("go")).GetAnswer(), "Heard: Go is fast.\n\nSource: Go (https://go.test/doc)")
		requests := c.requests.Requests()
		equal(t, "the provider's tool", requests[len(requests)-2].Field("tools").Raw, tools)
		_, tokens := thread.reviews()
		equal(t, "what the search cost", tokens, 9100)
	}
	c.talk(&spindlev1.Settings{ModelProvider: "responses"}).ask(searchFor("go"))
	requests := c.requests.Requests()
	equal(t, "the default tool", requests[len(requests)-2].Field("tools").Raw, `[{"type":"web_search","external_web_access":false}]`)

	// The pages that a provider may add count before they are fetched.
	poor := c.talk(&spindlev1.Settings{ModelProvider: "responses", Limits: &spindlev1.Limits{TurnTokens: 60_000}})
	contains(t, poor.ask(searchFor("go")).GetAnswer(), "the search failed: the turn's budget")
	// Searches side by side share what is left, which has room for one's pages only.
	eager := c.talk(&spindlev1.Settings{ModelProvider: "responses", Limits: &spindlev1.Limits{TurnTokens: 74_000}})
	eager.ask("thrice")
	_, tokens := eager.reviews()
	equal(t, "what three searches cost", tokens, 9100)
	for _, settings := range []*spindlev1.Settings{{ModelProvider: "chat"}, {ModelProvider: "responses", WebSearch: spindlev1.WebSearchMode_WEB_SEARCH_MODE_DISABLED}} {
		equal(t, settings.String(), c.talk(settings).ask(searchFor("go")).GetAnswer(), "I have no such tool.")
	}
}

func TestSearchesThroughTheOperatorsSearXNG(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	asked := make(chan url.Values, 16)
	searx := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.Query()
		switch _, password, _ := r.BasicAuth(); {
		case password != "hidden" || r.URL.Path != "/searx/search" || r.FormValue("q") == "forbidden":
			w.WriteHeader(http.StatusForbidden)
		case r.FormValue("q") == "moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case r.FormValue("q") == "flood":
			_, _ = io.WriteString(w, `{"results": [`+strings.Repeat(" ", 4<<20)+"]}")
		default:
			pages := []string{`{"url": "https://notgo.test/", "title": "Other"}`, `{"url": "file:///etc/passwd"}`}
			for i := range 20 {
				pages = append(pages, fmt.Sprintf(`{"url": "https://pkg.go.test/%d", "title": "Page\n%[1]d", "content": "About %[1]d"}`, i))
			}
			fmt.Fprintf(w, `{"results": [%s]}`, strings.Join(pages, ","))
		}
	}))
	t.Cleanup(searx.Close)
	c := newCluster(t, calling("web", "run"), options{orchestrator: func(config *orchestrator.Config) {
		config.SearXNG = strings.Replace(searx.URL, "//", "//spindle:hidden@", 1) + "/searx"
	}})
	team := c.team(nil)
	thread := team.talk(&spindlev1.Settings{WebSearchOptions: &spindlev1.WebSearchOptions{AllowedDomains: []string{"go.test"}, ContextSize: "low"}})
	answer := thread.ask(`{"search_query": [{"q": "!!g a&b=c", "recency": 7}]}`).GetAnswer()
	equal(t, "the query", <-asked, url.Values{"q": {"g a&b=c site:go.test"}, "format": {"json"}, "time_range": {"month"}})
	contains(t, answer, "- Page 0 (https://pkg.go.test/0)\n  About 0")
	sources := thread.results()[0].GetWebSearch().GetSources()
	if len(sources) != 3 || slices.ContainsFunc(sources, func(s *spindlev1.WebSource) bool { return !strings.Contains(s.GetUrl(), "pkg.go.test") }) {
		t.Errorf("the sources are %v", sources)
	}
	thread = team.talk(nil)
	for arguments, want := range map[string]string{
		searchFor("forbidden"): "search.formats", searchFor("moved"): "answered 302", searchFor("flood"): "4 MiB", searchFor(" "): "is empty",
		searchFor(strings.Repeat("x", 1025)): "1024 bytes", `{"search_query": [{"q":"1"},{"q":"2"},{"q":"3"},{"q":"4"},{"q":"5"}]}`: "1 to 4 queries",
	} {
		contains(t, thread.ask(arguments).GetAnswer(), want)
	}
	searx.Close()
	equal(t, "what a tenant learns of an outage", thread.ask(searchFor("go")).GetAnswer(), "Heard: the search failed: SearXNG cannot be reached")
	check(t, team.putPolicy(&spindlev1.Policy{Requirements: &spindlev1.Requirements{AllowedWebSearchModes: []spindlev1.WebSearchMode{spindlev1.WebSearchMode_WEB_SEARCH_MODE_DISABLED}}}))
	equal(t, "under a requirement", thread.ask(searchFor("go")).GetAnswer(), "I have no such tool.")
	_, err := team.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{WebSearch: spindlev1.WebSearchMode_WEB_SEARCH_MODE_LIVE}})
	wantCode(t, err, codes.InvalidArgument, "allowed_web_search_modes")
}
