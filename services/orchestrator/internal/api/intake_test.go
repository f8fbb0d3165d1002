package api

import (
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

func TestLargeRequestsInProgressAreBounded(t *testing.T) {
	post := func(body string, length int64, header, value string) *http.Request {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
		r.ContentLength = length
		r.Header.Set(header, value)
		return r
	}
	const asJSON, size = "application/json", 300 << 20
	for name, large := range map[string]func() *http.Request{
		"REST":       func() *http.Request { return post("", size, "Content-Type", asJSON) },
		"chunked":    func() *http.Request { return post(strings.Repeat(" ", 1<<20), -1, "Content-Type", asJSON) },
		"compressed": func() *http.Request { return post("x", 1, "Content-Encoding", "gzip") },
		"compressed gRPC": func() *http.Request {
			r := post("", -1, "Content-Type", "application/grpc")
			r.Header.Set("Grpc-Encoding", "gzip")
			return r
		},
		"gRPC": func() *http.Request {
			return post(string(binary.BigEndian.AppendUint32([]byte{0}, size)), -1, "Content-Type", "application/grpc")
		},
	} {
		var in intake
		admits := func(tenant uuid.UUID, r *http.Request, want bool) func() {
			done, err := in.admit(tenant, r)
			if (err == nil) != want || !want && !fault.Is(err, fault.KindLimit) {
				t.Fatalf("%s: got %v", name, err)
			}
			return done
		}
		first := uuid.New()
		done := admits(first, large(), true)
		admits(first, large(), false)
		admits(uuid.New(), large(), true)
		_, _ = in.admit(uuid.New(), large()) // Three of the smaller kinds fit.
		admits(uuid.New(), large(), false)

		small := post("{}", -1, "Content-Type", asJSON)
		admits(first, small, true)
		if body, err := io.ReadAll(small.Body); err != nil || string(body) != "{}" {
			t.Errorf("%s: a small request has become %q (%v)", name, body, err)
		}
		done()
		admits(first, large(), true)
	}
}
