package limits_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/jpeg"
	"image/png"
	"io"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// post creates a thread through REST, and returns the status and the body.
func (c *trial) post(body io.Reader) string {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://"+c.Address+"/v1/threads", body)
	c.must(err)
	request.Header.Set("Authorization", "Bearer "+c.Key)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	c.must(err)
	return response.Status + " " + string(answer)
}

func uploading(size int) *spindlev1.CreateThreadRequest {
	upload := &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: make([]byte, size)}}
	return &spindlev1.CreateThreadRequest{Environments: creating(&spindlev1.EnvironmentSpec{Source: upload})}
}

func largeRequest(c *trial) {
	_, err := c.Client.Threads.CreateThread(c.ctx, uploading(352*mib))
	c.refused(err, codes.ResourceExhausted, fmt.Sprint(352*mib))
	body := make([]byte, 352*mib+1)
	ofKnownLength, chunked := bytes.NewReader(body), io.MultiReader(bytes.NewReader(body))
	c.has(c.post(ofKnownLength), "429", fmt.Sprint(352*mib))
	c.has(c.post(chunked), "429", fmt.Sprint(352*mib))
}

func largeUpload(c *trial) { c.invalid(uploading(256*mib+1), "archive", fmt.Sprint(256*mib)) }

func withSchema(schema *structpb.Struct) *spindlev1.CreateThreadRequest {
	request := saying("Answer.")
	request.Input.OutputSchema = schema
	return request
}

func nestedSchema(depth int) *structpb.Struct {
	schema := &structpb.Struct{}
	for range depth - 1 {
		schema = &structpb.Struct{Fields: map[string]*structpb.Value{"not": structpb.NewStructValue(schema)}}
	}
	return schema
}

func nestedRequest(c *trial) {
	c.has(c.post(strings.NewReader(`{"input":{"output_schema":`+nested(`{"a":`, "1", "}", 1_000_000)+`}}`)), "400", "recursion")
	_, err := c.Client.Threads.CreateThread(c.ctx, withSchema(nestedSchema(10_001)))
	c.refused(err, codes.InvalidArgument, "cannot be read", "recursion")
}

func largeSchemas(c *trial) {
	c.invalid(withSchema(nestedSchema(101)), "100 levels")
	text := func(key, value string) *structpb.Struct {
		return &structpb.Struct{Fields: map[string]*structpb.Value{key: structpb.NewStringValue(value)}}
	}
	c.invalid(withSchema(text("description", strings.Repeat("x", 128*kib))), "128 KiB")
	c.invalid(withSchema(text("$ref", "other.json")), "not a usable")
	c.invalid(withSchema(text("$ref", "http://"+c.Address+"/other.json")), "not a usable")
}

func longInput(c *trial) {
	part := &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: "x"}}
	c.invalid(saying(strings.Repeat("x", mib), part), "over 1 MiB")
	c.invalid(saying("", slices.Repeat([]*spindlev1.Part{part}, 101)...), "100")
}

func imagePart(data []byte, originalDetail bool) *spindlev1.Part {
	return &spindlev1.Part{Kind: &spindlev1.Part_Image{Image: &spindlev1.Attachment{Data: data, OriginalDetail: originalDetail}}}
}

func largeAttachments(c *trial) {
	c.invalid(saying("Look.", imagePart(make([]byte, 64*mib+1), false)), fmt.Sprint(64*mib))
	c.invalid(saying("Look.", imagePart([]byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"), false)), "65535 by 65535", "64 megapixels")
}

// noise is a PNG of four bytes for each pixel, however it is compressed.
func (c *trial) noise(width, height int) []byte {
	picture, encoded := image.NewNRGBA(image.Rect(0, 0, width, height)), new(bytes.Buffer)
	_, _ = rand.Read(picture.Pix)
	c.must((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(encoded, picture))
	return encoded.Bytes()
}

func scaledImages(c *trial) {
	shown := func(part *spindlev1.Part) (width, size int) {
		c.told(saying("Look.", part))
		input := c.heard.Load().Input()
		_, encoded, _ := strings.Cut(strings.Join(input[len(input)-1].Images, ""), ",")
		data, err := base64.StdEncoding.DecodeString(encoded)
		c.must(err)
		config, _, err := image.DecodeConfig(bytes.NewReader(data))
		c.must(err)
		return config.Width, len(data)
	}
	for want, originalDetail := range map[int]bool{2000: false, 6000: true} {
		if width, _ := shown(imagePart(c.noise(8000, 16), originalDetail)); width != want {
			c.Errorf("the model got %d pixels, want %d", width, want)
		}
	}
	if _, size := shown(imagePart(c.noise(1000, 1000), false)); size > 3_700_000 {
		c.Errorf("the model got %d bytes", size)
	}
	c.invalid(saying("Look.", slices.Repeat([]*spindlev1.Part{imagePart(c.noise(950, 950), false)}, 10)...), "32 MiB together")
}

func largeEnvironment(c *trial) {
	value := strings.Repeat("x", 32*kib)
	spec := &spindlev1.EnvironmentSpec{Env: map[string]string{"A": value, "B": value, "C": value, "D": value}}
	c.invalid(&spindlev1.CreateThreadRequest{Environments: creating(spec)}, "128 KiB together")
}

func largeAgent(c *trial) {
	long := &spindlev1.Settings{UserInstructions: strings.Repeat("x", 256*kib)}
	profiles := map[string]*spindlev1.Settings{"a": long, "b": long, "c": long, "d": long}
	_, err := c.Client.Agents.PutAgent(c.ctx, &spindlev1.PutAgentRequest{Name: "large", Spec: &spindlev1.AgentSpec{Profiles: profiles}})
	c.refused(err, codes.InvalidArgument, "at most 1 MiB")
	_, err = c.Client.Configuration.PutConfiguration(c.ctx, &spindlev1.PutConfigurationRequest{Policy: &spindlev1.Policy{Profiles: profiles}})
	c.refused(err, codes.InvalidArgument, "at most 1 MiB")
}
