package api_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestAPictureReachesTheModelTheUserAndTheWorkspace(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var picture bytes.Buffer
	check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	encoded := base64.StdEncoding.EncodeToString(picture.Bytes())
	held, release := gate()
	orders, requests, provider := make(chan string, 16), &scripted.Recorder{}, http.NewServeMux()
	provider.Handle("/", &scripted.Server{Recorder: requests, Respond: func(r *scripted.Request) reply {
		if script, isScript := strings.CutPrefix(r.UserText(), "//"); isScript {
			return steps(reply{scripted.CustomCall("exec", script)})(r)
		}
		return calling("image_gen", "imagegen")(r)
	}})
	provider.HandleFunc("POST /v1/images/{kind}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		orders <- r.PathValue("kind") + " " + string(body)
		drawn := encoded
		switch gjson.GetBytes(body, "prompt").Str {
		case "refused":
			http.Error(w, `{"error": {"code": "moderation_blocked", "message": "Not that."}}`, http.StatusBadRequest)
			return
		case "junk":
			drawn = "anVuaw=="
		case "held":
			<-held
		}
		fmt.Fprintf(w, "data: {\"type\": \"image_generation.completed\", \"b64_json\": %q, \"usage\": {\"input_tokens\": 10, \"output_tokens\": 4000}}\n\n", drawn)
	})
	server := httptest.NewServer(provider)
	t.Cleanup(server.Close)
	c := newCluster(t, nil, options{provider: func(p *config.Provider) {
		p.BaseURL, p.ImageModel = server.URL+"/v1", "gpt-image-2"
		p.Models = map[string]config.Model{"gpt-image-2": {Prices: &config.Prices{Input: 5, Output: 40}}}
	}})
	draw := func(prompt string) string { return fmt.Sprintf(`{"prompt": %q}`, prompt) }
	shown := func() []string {
		all := requests.Requests()
		return all[len(all)-1].Outputs()[0].Images
	}

	dir := c.folder("old.png", picture.String(), "notes.txt", "text")
	thread := c.threadIn(dir)
	turn := thread.ask(draw("a cat"))
	equal(t, "the order", <-orders, `generations {"model":"gpt-image-2","stream":true,"prompt":"a cat","output_format":"png"}`)
	made := thread.results()[0].GetGeneratedImage()
	equal(t, "the file", readFile(t, filepath.Join(dir, "generated_images"), filepath.Base(made.GetPath())), picture.String())
	contains(t, turn.GetDiffs()[0].GetPatch(), "generated_images/")
	contains(t, turn.GetAnswer(), made.GetPath())
	equal(t, "what the model is shown", shown(), []string{"data:image/png;base64," + encoded})
	blob := must(c.threads.GetBlob(t.Context(), &spindlev1.GetBlobRequest{ThreadId: thread.id, Sha256: made.GetImage().GetSha256()}))(t)
	equal(t, "what the user gets", blob.GetData(), picture.Bytes())
	equal(t, "the charge", thread.budget().GetSpent(), &spindlev1.Spend{Tokens: turn.GetSpend().GetTokens() + 4010, NanoUsd: 10*5000 + 4000*40_000})

	thread.ask(`{"prompt": "a hat", "referenced_image_paths": ["old.png"], "num_last_images_to_include": 1}`)
	order := <-orders
	equal(t, "the edit", fmt.Sprint(order[:5], strings.Count(order, encoded)), "edits2")
	for arguments, want := range map[string]string{
		draw("refused"): "Not that.", draw("junk"): "not a PNG", draw(strings.Repeat("x", 32_001)): "32000 bytes",
		`{"prompt": "x", "referenced_image_paths": ["notes.txt"]}`: "notes.txt: it is not a PNG", `{"prompt": "x", "num_last_images_to_include": 2}`: "only 1 recent",
		`{"prompt": "x", "referenced_image_paths": ["old.png"], "num_last_images_to_include": 5}`: "at most 5",
	} {
		contains(t, thread.ask(arguments).GetAnswer(), want)
	}
	contains(t, c.guarded(dir, readOnly, never).ask(draw("a cat")).GetAnswer(), "not saved in the workspace: that is read-only")
	contains(t, c.talk(limited(&spindlev1.Limits{TurnTokens: 16_000})).ask(draw("too dear")).GetAnswer(), "no picture was made: the turn's budget")
	equal(t, "switched off", c.talk(&spindlev1.Settings{Features: &spindlev1.Features{ImageGeneration: new(false)}}).ask(draw("a cat")).GetAnswer(), "I have no such tool.")
	c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Model: config.DefaultModel}}).ask(`//generatedImage(await tools.image_gen__imagegen({prompt: "a cat"}))`)
	equal(t, "what a script passes on", shown(), []string{"data:image/png;base64," + encoded})
	for len(orders) > 0 {
		if order := <-orders; strings.Contains(order, "too dear") {
			t.Error("a picture was ordered that no budget could pay for")
		}
	}

	// A new owner collects the picture that the last one ordered, and one whose thread is gone is still paid for.
	id, doomed := thread.send(draw("held")), c.talk(nil)
	doomed.send(draw("held"))
	_, _ = <-orders, <-orders
	c.fence(thread)
	must(c.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: doomed.id}))(t)
	release()
	contains(t, thread.await(id, completed).GetAnswer(), "saved as")
	equal(t, "further orders", len(orders), 0)
	eventually(t, "every errand to end", func() bool { return c.sql("SELECT count(*) FROM orchestrator.threads WHERE busy") == 0 })
}
