package api_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

// callEach takes each line of the user's as a step: `[NAMESPACE/]TOOL [JSON]`. It then answers with the last output.
func callEach(r *scripted.Request) reply {
	lines := strings.Split(r.UserText(), "\n")
	if r.Step() >= len(lines) || r.UserText() == "hello" || r.Compacts() || unicode.IsUpper(rune(lines[0][0])) { // Such as the request for a summary.
		return reply{scripted.Text("> " + r.LastOutput())}
	}
	tool, arguments, _ := strings.Cut(lines[r.Step()], " ")
	if namespace, name, has := strings.Cut(tool, "/"); has {
		return reply{scripted.CallIn(namespace, name, arguments)}
	}
	return reply{scripted.Call(tool, arguments)}
}

// requestsOf returns all that the model has been sent for a thread.
func (c *cluster) requestsOf(thread chat) (requests []*scripted.Request) {
	for _, request := range c.requests.Requests() {
		if metadataOf(request).Get("thread_id").Str == thread.id {
			requests = append(requests, request)
		}
	}
	return requests
}

// toolsOf returns the flat names of those that a thread's model was shown last.
func (c *cluster) toolsOf(thread chat) string {
	requests, names := c.requestsOf(thread), " "
	for _, tool := range requests[len(requests)-1].Tools() {
		names += toolname.Flat(tool.Namespace, tool.Name) + " "
	}
	return names
}

func lacks(t testing.TB, got string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			t.Errorf("%q is in:\n%.2000s", text, got)
		}
	}
}

func textPart(text string) *spindlev1.Part {
	return &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: text}}
}

func TestClientTools(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, callEach, options{everyFormat: asIs, orchestrator: func(config *orchestrator.Config) { config.ParkAfter = 50 * time.Millisecond }})
	lookup := &spindlev1.ClientTool{Namespace: "crm", Name: "look-up", Description: "Finds a customer.", InputSchema: `{"properties":{"id":{"type":"integer"}}}`}
	with := func(tools ...*spindlev1.ClientTool) *spindlev1.Settings {
		return &spindlev1.Settings{ClientTools: tools}
	}

	t.Run("a call waits in the log through a takeover", func(t *testing.T) {
		thread := c.threadUnder(with(lookup))
		turnID := thread.send(`crm/look-up {"id":7}`)
		question := thread.question()
		equal(t, "the call", question.GetClientTool(), &spindlev1.ClientToolCall{Namespace: "crm", Name: "look-up", Arguments: `{"id":7}`})
		thread.follow(0, func(e *spindlev1.Event) bool { return e.GetTurnSuspended().GetParked() })
		c.restart(c.orchestrator, c.executor)

		var picture bytes.Buffer
		check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4))))
		attach := func(data []byte) *spindlev1.Answer {
			return &spindlev1.Answer{Decision: accept, Parts: []*spindlev1.Part{textPart("Ada"), {Kind: &spindlev1.Part_Image{Image: &spindlev1.Attachment{Data: data}}}}}
		}
		wantCode(t, thread.answer(question, attach([]byte("no image"))), codes.InvalidArgument, "answer.parts[1].image")
		long := textPart(strings.Repeat("a", 1<<20))
		wantCode(t, thread.answer(question, &spindlev1.Answer{Decision: accept, Parts: []*spindlev1.Part{long, long}}), codes.InvalidArgument, "over 1 MiB")
		check(t, thread.answer(question, attach(picture.Bytes())))
		equal(t, "the answer", thread.await(turnID, completed).GetAnswer(), "> Ada")
		equal(t, "the model's images", len(c.lastRequest().Outputs()[0].Images), 1)
		equal(t, "questions", strings.Count(strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "question_asked"), 1)
	})

	t.Run("in every format", func(t *testing.T) {
		long := &spindlev1.ClientTool{Namespace: "crm", Name: strings.Repeat("n", 128)}
		for _, format := range scripted.Formats {
			settings := with(lookup, long)
			settings.ModelProvider = string(format)
			thread := c.threadUnder(settings)
			turnID := thread.send("crm/look-up")
			code, told := thread.rest(http.MethodPost, "/v1/threads/"+thread.id+"/questions/"+thread.question().GetId()+"/answer",
				`{"answer": {"decision": "DECISION_DECLINE", "parts": [{"text": "no such customer"}]}}`)
			equal(t, told, code, http.StatusOK)
			contains(t, thread.await(turnID, completed).GetAnswer(), "the client reports a failure: no such customer")
			for _, item := range thread.items() {
				if call := item.GetToolCall(); call != nil {
					equal(t, "the logged name in "+string(format), call.GetNamespace()+"/"+call.GetName(), "crm/look-up")
				}
			}
		}
	})

	t.Run("deferred tools are found by a search", func(t *testing.T) {
		var tools []*spindlev1.ClientTool
		for i := range 100 {
			tools = append(tools, &spindlev1.ClientTool{
				Namespace: "reports", NamespaceDescription: "Sales figures.", Name: fmt.Sprint("get", i), Description: fmt.Sprintf("Reads region r%d.", i), DeferLoading: true,
			})
		}
		thread := c.threadUnder(with(tools...))
		thread.ask("hello")
		search, _ := c.lastRequest().Tool("", "tool_search")
		contains(t, search.Description, "- reports: Sales figures.")
		lacks(t, c.toolsOf(thread), "reports__")

		contains(t, thread.ask(`tool_search {"query": "region r42", "limit": 1}`).GetAnswer(), "reports__get42: Reads region r42.")
		before := c.lastRequest().Field("tools").Raw
		c.restart(c.orchestrator)
		thread.ask(`tool_search {"query": "r42"}`)
		equal(t, "the tools after a restart and the same find", c.lastRequest().Field("tools").Raw, before)
		contains(t, c.toolsOf(thread), " tool_search reports__get42 ")

		thread.ask(`tool_search {"query": "region", "limit": 32}`)
		equal(t, "the found tools", strings.Count(c.toolsOf(thread), "reports__"), 32)
		lacks(t, c.toolsOf(thread), "get42 ")
		contains(t, thread.ask(`tool_search {"query": "region", "limit": 33}`).GetAnswer(), "limit must be from 1 to 32")
		contains(t, thread.ask(`tool_search {"query": " "}`).GetAnswer(), "the query is empty")

		thread.await(thread.submit(&spindlev1.Input{Task: &spindlev1.Input_Compact{Compact: &spindlev1.Compact{}}}, 0).GetTurnId(), completed)
		thread.ask("hello")
		lacks(t, c.toolsOf(thread), "reports__")
	})

	t.Run("bad tools", func(t *testing.T) {
		large := &spindlev1.ClientTool{Name: "a", InputSchema: `{"title":"` + strings.Repeat("a", 60<<10) + `"}`}
		for want, tools := range map[string][]*spindlev1.ClientTool{
			"another tool crm__look-up": {lookup, {Name: "crm__look-up"}},
			"is reserved":               {{Namespace: "mcp__docs", Name: "read"}},
			"needs a namespace":         {{Name: "read", DeferLoading: true}},
			"not a JSON object":         {{Name: "read", InputSchema: "{"}},
			"512 KiB together":          {large, large, large, large, large, large, large, large, large},
		} {
			wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: with(tools...)})), codes.InvalidArgument, want)
		}
		thread := c.create(&spindlev1.CreateThreadRequest{Settings: with(&spindlev1.ClientTool{Name: "exec_command"}, lookup)})
		contains(t, thread.ask(`exec_command {"cmd": "echo own"}`).GetAnswer(), "own")
		contains(t, thread.warnings(), "the client's tool exec_command is left out")
		contains(t, thread.ask("crm/look-up [1]").GetAnswer(), "must be a JSON object")
	})
	equal(t, "requests that the model refused", c.refusals(), 0)
}
