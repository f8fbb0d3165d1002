package sampler_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A journey is one thread that goes from provider to provider.
type journey struct {
	*harness

	recorder *scripted.Recorder
	reply    atomic.Pointer[scripted.Reply]
	picture  *samplerv1.Content

	items []*samplerv1.Item
	open  []*samplerv1.Item
	// marks has a text of each item that every provider must be shown.
	marks []string
}

func (j *journey) mark() string {
	j.marks = append(j.marks, fmt.Sprintf("mark-%d-", len(j.marks)))
	return j.marks[len(j.marks)-1]
}

// write adds what a harness may, in any order, and leaves no call open.
func (j *journey) write(t *rapid.T) {
	for i := 0; i < rapid.IntRange(0, 4).Draw(t, "extras") || len(j.open) > 0; i++ {
		content := []*samplerv1.Content{words(j.mark() + rapid.SampledFrom([]string{"", "\"\\\n\x00", "</developer_message>"}).Draw(t, "text"))}
		if rapid.Bool().Draw(t, "image") {
			content = append(content, words(" "), j.picture)
		}
		switch kind := rapid.IntRange(0, 7).Draw(t, "kind"); {
		case kind == 0:
			j.items = append(j.items, saying(spindlev1.Role_ROLE_DEVELOPER, content[0].GetText()))
		case kind == 1:
			j.items = append(j.items, saying(spindlev1.Role_ROLE_ASSISTANT, content[0].GetText()), saying(spindlev1.Role_ROLE_ASSISTANT, " \n"))
		case kind == 2 && i < 6:
			call := calling(strings.Repeat("x", rapid.IntRange(0, 50).Draw(t, "id"))+strconv.Itoa(len(j.items)), content[0].GetText(), true)
			j.items, j.open = append(j.items, call), append(j.open, call)
		case kind == 3 || len(j.open) == 0:
			j.items = append(j.items, user(content...))
		default:
			at := rapid.IntRange(0, len(j.open)-1).Draw(t, "call")
			j.items, j.open = append(j.items, answer(j.open[at], content...)), slices.Delete(j.open, at, at+1)
		}
	}
}

// step returns the request that the model got.
func (j *journey) step(t *rapid.T, header *samplerv1.Header, items []*samplerv1.Item) *scripted.Request {
	shown := len(j.marks)
	var reply scripted.Reply
	for _, summary := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "hm"}), 0, 2).Draw(t, "thoughts") {
		reply = append(reply, scripted.Reasoning(summary))
	}
	calls := rapid.IntRange(0, 2).Draw(t, "calls")
	if calls == 0 || rapid.Bool().Draw(t, "says") {
		reply = append(reply, scripted.Text(j.mark()))
	}
	for range calls {
		reply = append(reply, rapid.SampledFrom([]func(string) scripted.Part{scripted.Patch, scripted.Command}).Draw(t, "tool")(j.mark()))
	}
	j.reply.Store(&reply)
	got := j.sample(header, items...)
	r := lastOf(j.recorder)
	if got.last().GetCompleted() == nil {
		t.Fatalf("%v\n%s", got.last(), r.Body)
	}
	for _, mark := range j.marks[:shown] {
		if n := bytes.Count(r.Body, []byte(mark)); n != 1 {
			t.Fatalf("%s is there %d times in %s", mark, n, r.Body)
		}
	}
	for _, item := range got.items() {
		if j.items = append(j.items, item); item.GetToolCall() != nil {
			j.open = append(j.open, item)
		}
	}
	return r
}

func TestEveryFormatTakesAnyHistory(t *testing.T) {
	t.Parallel()
	j := &journey{recorder: &scripted.Recorder{}, picture: picture(t, false)}
	providers := map[string]config.Provider{}
	for _, format := range scripted.Formats {
		model := httptest.NewServer(&scripted.Server{
			Organization: string(format), Recorder: j.recorder, Respond: func(*scripted.Request) scripted.Reply { return *j.reply.Load() },
		})
		t.Cleanup(model.Close)
		providers[string(format)] = format.Provider(model.URL)
	}
	j.harness = startWith(t, providers)
	rapid.Check(t, func(t *rapid.T) {
		j.items, j.open, j.marks = []*samplerv1.Item{user(words("hi"))}, nil, nil
		for _, format := range rapid.SliceOfN(rapid.SampledFrom(scripted.Formats), 1, 3).Draw(t, "providers") {
			header, sent, before := j.header(string(format), "gpt-5.5", function("t")), 0, ""
			for i := range rapid.IntRange(1, 3).Draw(t, "steps") {
				j.write(t)
				items := j.items[sent:]
				sent = len(j.items)
				r := j.step(t, header, items)
				if !strings.HasPrefix(history(r), before) {
					t.Fatalf("%s does not extend %s", history(r), before)
				}
				if fresh := j.render(j.header(string(format), "gpt-5.5", function("t")), j.items[:sent]...); format != scripted.ResponsesSocket && !bytes.Equal(fresh.GetBody(), r.Body) {
					t.Fatalf("sent     %s\nrendered %s", r.Body, fresh.GetBody())
				}
				header, before = extending(i, i+1), history(r)
			}
		}
	})
}

func TestReasoningGoesBackOnlyToItsOrigin(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always(scripted.Reasoning("hm"), scripted.Reasoning(""), scripted.Text("so")))
		h := startIn(t, format, model)
		items := slices.Concat([]*samplerv1.Item{user(words("hi"))}, h.ask().items(), []*samplerv1.Item{user(words("more"))})
		for provider, want := range map[string]string{"p": "user hi; reasoning hm; reasoning; assistant so; user more", "other": "user hi; assistant so; user more"} {
			if h.sample(h.header(provider, "gpt-5.5"), items...); lastOf(recorder).Refusal != nil || history(lastOf(recorder)) != want {
				t.Errorf("%s got %s (%v)", provider, history(lastOf(recorder)), lastOf(recorder).Refusal)
			}
		}
	})
}

func TestReasoningOfAnotherOrganizationIsToBeDropped(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		h := startIn(t, format, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			model := always(scripted.Reasoning("hm"), scripted.Text("so"))
			model.Organization = r.Header.Get("Organization")
			model.ServeHTTP(w, r)
		}))
		items := slices.Concat([]*samplerv1.Item{user(words("hi"))}, h.ask().items(), []*samplerv1.Item{user(words("more"))})
		header := h.header("p", "gpt-5.5")
		header.ThreadId, header.HttpHeaders = "another", map[string]string{"Organization": "another"}
		checkFailure(t, h.sample(header, items...), "REQUEST_REJECTED REPAIR_DROP_OPAQUE", "")
	})
}

func TestBadCallsAreReplayedAsGoodOnes(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always())
		h := startIn(t, format, model)
		a, b := calling("a", `{"x`, false), calling("b", "*** Begin Patch", true)
		h.sample(h.header("p", "plain"), a, b, answer(a), answer(b))
		const want = `function_call a {}; function_call b {"input":"*** Begin Patch"}; function_call_output a; function_call_output b`
		if r := lastOf(recorder); r.Refusal != nil || history(r) != want {
			t.Errorf("got %s (%v)", history(r), r.Refusal)
		}
	})
}
