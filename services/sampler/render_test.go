package sampler_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// render returns all responses as one.
func (h *harness) render(header *samplerv1.Header, items ...*samplerv1.Item) *samplerv1.RenderResponse {
	h.tb.Helper()
	s, err := h.Render(h.tb.Context())
	if err == nil {
		err = errors.Join(s.Send(&samplerv1.RenderRequest{Header: header}), s.Send(&samplerv1.RenderRequest{Items: items}), s.CloseSend())
	}
	whole := &samplerv1.RenderResponse{}
	for err == nil {
		var next *samplerv1.RenderResponse
		if next, err = s.Recv(); err == nil {
			whole.Url, whole.Body, whole.Parts = whole.GetUrl()+next.GetUrl(), append(whole.GetBody(), next.GetBody()...), append(whole.GetParts(), next.GetParts()...)
			proto.Merge(whole, &samplerv1.RenderResponse{HttpHeaders: next.GetHttpHeaders()})
		}
	}
	if !errors.Is(err, io.EOF) {
		h.tb.Fatal(err)
	}
	return whole
}

func TestRenderShowsWhereEachPartWent(t *testing.T) {
	inEveryFormat(t, func(t *testing.T, format scripted.Format) {
		h := startIn(t, format, always())
		header := h.header("p", "gpt-5.5", function("TOOL0"), function("TOOL1"))
		header.GetSetup().GetModel().Instructions, header.OutputSchema = "INSTRUCTIONS0", []byte(`{"type":"array"}`)
		call := calling("a", `{"ITEM3":1}`, false)
		foreign := &samplerv1.Item{Kind: &samplerv1.Item_Reasoning{Reasoning: &spindlev1.Reasoning{}}}
		got := h.render(header, user(words("ITEM0"+strings.Repeat("x", 2<<20))), foreign, saying(spindlev1.Role_ROLE_ASSISTANT, "ITEM2"),
			call, user(words("ITEM4")), answer(call, words("ITEM5")))
		var names []string
		end := int64(0)
		for _, part := range got.GetParts() {
			name := fmt.Sprint(strings.TrimPrefix(part.GetKind().String(), "BODY_PART_KIND_"), part.GetIndex())
			piece := got.GetBody()[part.GetOffset():][:part.GetSize()]
			if part.GetOffset() < end || !bytes.Contains(piece, []byte(name)) || !json.Valid(piece) && string(piece) != name {
				t.Errorf("%s is %.80s", name, piece)
			}
			names, end = append(names, name), part.GetOffset()+part.GetSize()
		}
		slices.Sort(names)
		if fmt.Sprint(names) != "[INSTRUCTIONS0 ITEM0 ITEM2 ITEM3 ITEM4 ITEM5 TOOL0 TOOL1]" || !json.Valid(got.GetBody()) || h.connections.Load() != 0 {
			t.Errorf("got the parts %s, after %d connections", names, h.connections.Load())
		}
	})
}

func TestRenderShowsNoSecret(t *testing.T) {
	h := startWith(t, map[string]config.Provider{"p": { //nolint:gosec // The secrets are made up.
		BaseURL: "https://me:secret@model.invalid/v1?a=secret", KeyCommand: []string{"false"}, KeyHeader: "api-key",
		QueryParams: map[string]string{"api-version": "1"}, HTTPHeaders: map[string]string{"X-A": "secret"}, EnvHTTPHeaders: map[string]string{"X-B": "KEY"},
	}})
	header := h.header("p", "m")
	header.HttpHeaders = map[string]string{"Thread-Id": "t"}
	got := h.render(header)
	const want = "https://model.invalid/v1/responses?a=[redacted]&api-version=1 map[Accept:text/event-stream Api-Key:[redacted] Authorization:Basic [redacted] " +
		"Content-Type:application/json Thread-Id:t User-Agent:spindle X-A:[redacted] X-B:[redacted]]"
	if shown := fmt.Sprint(got.GetUrl(), " ", got.GetHttpHeaders()); shown != want {
		t.Errorf("got %s", shown)
	}
}
