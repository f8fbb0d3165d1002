// Package images speaks OpenAI's Images API, as if its models answered the prompt's last message with a picture.
package images

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// MostOutputTokens is what one picture is taken to cost at most. The API has no limit that a request could set.
const MostOutputTokens = 16_384

// Format implements wire.Format.
type Format struct{}

// Path implements wire.Format.
func (Format) Path() string { return "images/generations" }

// Header implements wire.Format.
func (Format) Header(*samplerv1.Model) http.Header { return http.Header{} }

// KeyHeader implements wire.Format.
func (Format) KeyHeader(key string) (name, value string) { return wire.Bearer(key) }

type encoder struct {
	body *wire.Body
	last wire.Entry
}

type head struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
}

type reference struct {
	ImageURL string `json:"image_url"`
}

type order struct {
	Prompt       string      `json:"prompt"`
	Images       []reference `json:"images,omitempty"`
	OutputFormat string      `json:"output_format"`
}

// NewEncoder implements wire.Format.
func (Format) NewEncoder(setup *samplerv1.Setup, body *wire.Body) wire.Encoder {
	body.Open(head{Model: setup.GetModel().GetName(), Stream: true})
	return &encoder{body: body}
}

func (e *encoder) Add(item wire.Entry) {
	if item.GetMessage().GetRole() == spindlev1.Role_ROLE_USER {
		e.last = item
	}
}

func (e *encoder) Finish(*samplerv1.Header) wire.Encoded {
	prompt, images := wire.Split(e.last.GetMessage().GetContent())
	encoded, asked := wire.Encoded{Body: e.body.Fork(), Path: Format{}.Path()}, order{Prompt: prompt, OutputFormat: "png"}
	for _, image := range images {
		encoded.Path, asked.Images = "images/edits", append(asked.Images, reference{wire.DataURL(image)})
	}
	encoded.Body.Close(asked)
	return encoded
}

type decoder struct{ out *wire.Batch }

// NewDecoder implements wire.Format.
func (Format) NewDecoder(_ string, out *wire.Batch) wire.Decoder { return decoder{out} }

func (d decoder) Decode(event sse.Event) (*wire.End, error) {
	data, err := wire.Payload(event)
	if data == "" {
		return nil, err
	}
	payload := gjson.Parse(data)
	switch kind := payload.Get("type").Str; {
	case kind == "error" || payload.Get("error").Type != gjson.Null:
		return nil, wire.ReadFault(payload)
	case !strings.HasSuffix(kind, ".completed"):
		return nil, nil
	}
	picture, err := base64.StdEncoding.DecodeString(payload.Get("b64_json").Str)
	if err != nil || len(picture) == 0 {
		return nil, wire.ErrOtherAPI
	}
	image := &samplerv1.Content{Kind: &samplerv1.Content_Image{Image: &spindlev1.Attachment{Data: picture, MediaType: "image/png"}}}
	item := &samplerv1.Item{Kind: &samplerv1.Item_Message{Message: &samplerv1.Message{Role: spindlev1.Role_ROLE_ASSISTANT, Content: []*samplerv1.Content{image}}}}
	d.out.Added(0, wire.Message(spindlev1.Role_ROLE_ASSISTANT, ""))
	d.out.Done(0, item)
	return &wire.End{Usage: wire.ReadUsage(payload.Get("usage"), "input_tokens", "output_tokens")}, nil
}
