package sampler_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// canned serves a reply's bytes, so that the model costs next to nothing.
func canned(format scripted.Format, parts ...scripted.Part) http.Handler {
	played := format.Render(append(scripted.Reply{scripted.NoUsage()}, parts...))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Length", strconv.Itoa(len(played)))
		_, _ = w.Write(played)
	})
}

// measure times steps on a cached prompt, from the gRPC client to the model and back.
func measure(b *testing.B, reply scripted.Part, history ...*samplerv1.Item) {
	for _, format := range []scripted.Format{scripted.Responses, scripted.Chat, scripted.Messages} {
		b.Run(string(format), func(b *testing.B) {
			h := startIn(b, format, canned(format, reply))
			h.sample(h.header("p", "gpt-5.5"), history...)
			b.ReportAllocs()
			for b.Loop() {
				if got := h.sample(extending(0, 0)); got.last().GetCompleted() == nil {
					b.Fatal(got.last())
				}
			}
		})
	}
}

func BenchmarkShortResponse(b *testing.B) {
	measure(b, scripted.Command("echo >> count"), user(words("hi")))
}

func Benchmark10000Deltas(b *testing.B) {
	measure(b, scripted.TextIn(10_000, strings.Repeat("word ", 10_000)), user(words("hi")))
}

func BenchmarkLongHistory(b *testing.B) {
	for _, kilobytes := range []int{800, 8000} {
		history := []*samplerv1.Item{user(words("hi"))}
		for i := range kilobytes / 4 {
			call := calling(fmt.Sprint("c", i), "{}", false)
			history = append(history, call, answer(call, words(strings.Repeat("x", 4000))))
		}
		b.Run(fmt.Sprint(kilobytes, "KB"), func(b *testing.B) { measure(b, scripted.Command("echo >> count"), history...) })
	}
}
