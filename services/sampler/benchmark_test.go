package sampler_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// canned plays a reply once and serves its bytes, so that the model costs next to nothing.
func canned(parts ...scripted.Part) http.Handler {
	model, played := always(parts...), httptest.NewRecorder()
	model.Lax = true
	model.ServeHTTP(played, httptest.NewRequest(http.MethodPost, "/responses", new(bytes.Buffer)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Length", strconv.Itoa(played.Body.Len()))
		_, _ = w.Write(played.Body.Bytes())
	})
}

// measure times steps on a cached prompt, from the gRPC client to the model and back.
func measure(b *testing.B, model http.Handler, history ...*samplerv1.Item) {
	h := start(b, model)
	h.sample(h.header("p", "gpt-5.5"), history...)
	b.ReportAllocs()
	for b.Loop() {
		if got := h.sample(extending(0, 0)); got.last().GetCompleted() == nil {
			b.Fatal(got.last())
		}
	}
}

func BenchmarkShortResponse(b *testing.B) {
	measure(b, canned(scripted.Command("echo >> count")), user(words("hi")))
}

func BenchmarkDeltas(b *testing.B) {
	const deltas = 10_000
	measure(b, canned(scripted.TextIn(deltas, strings.Repeat("word ", deltas))), user(words("hi")))
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*deltas), "ns/delta")
}

func BenchmarkLongHistory(b *testing.B) {
	history := make([]*samplerv1.Item, 400)
	for i := range history {
		history[i] = user(words(strings.Repeat("x", 2000)))
	}
	measure(b, canned(scripted.Command("echo >> count")), history...)
}
