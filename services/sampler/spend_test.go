package sampler_test

import (
	"cmp"
	"testing"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
)

func TestEachRequestHasItsOwnBoundOnOutput(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		model, recorder := recorded(always(scripted.Text("ok")))
		h := startIn(t, format, model)
		first, second := h.header("p", "gpt-5.5"), extending(0, 1)
		first.MaxOutputTokens, second.MaxOutputTokens = 5000, 300
		check := func(want int64) {
			r := lastOf(recorder)
			if got := cmp.Or(r.Field("max_output_tokens").Int(), r.Field("max_tokens").Int(), r.Field("max_completion_tokens").Int()); got != want || r.Refusal != nil {
				t.Errorf("the bound is %d, want %d; refusal %v", got, want, r.Refusal)
			}
		}
		got := h.sample(first, user(words("hi")))
		check(5000)
		h.sample(second, append(got.items(), user(words("more")))...)
		check(300)
	})
}

func TestOnlyARequestThatNoModelWorkedOnIsFree(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		for status, free := range map[int]bool{400: true, 401: true, 408: false, 429: true, 500: false, 503: true, 504: false, 529: true} {
			if got := startIn(t, format, always(scripted.Fail(status, "", "No."))).ask().last().GetFailed(); got.GetFree() != free {
				t.Errorf("status %d: %v", status, got)
			}
		}
		if got := startIn(t, format, always(scripted.Delta("so far"), scripted.Cut())).ask().last().GetFailed(); got == nil || got.GetFree() {
			t.Errorf("a broken stream: %v", got)
		}
	})
	closed := listen(t)
	closed.Close()
	down := start(t, always(), func(p *config.Provider) { p.BaseURL = "http://" + closed.Addr().String() + "/v1" })
	if got := down.ask().last().GetFailed(); !got.GetFree() {
		t.Errorf("a provider that is down: %v", got)
	}
}
