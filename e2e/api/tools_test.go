package api_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestBadCallsGoBackToTheModel(t *testing.T) {
	t.Parallel()
	cases := []struct {
		call scripted.Part
		want string
	}{
		{scripted.Call("exec_command", `{"cmd": "unfinished`), "must be a JSON object"},
		{scripted.Call("exec_command", `["ls"]`), "must be a JSON object"},
		{scripted.Call("exec_command", ""), `"cmd" is required`},
		{scripted.Call("exec_command", args{"cmd": 5}), "cmd"},
		{scripted.Call("exec_command", args{"cmd": "ls", "timeout": 5}), `"timeout"`},
		{scripted.Call("exec_command", args{"cmd": "ls", "workdir": "nowhere"}), "nowhere"},
		{scripted.Call("exec_command", args{"cmd": "echo a\x00b"}), "NUL"},
		{scripted.Call("exec_command", args{"cmd": "ls", "environment_id": "other"}), `no environment "other"`},
		{scripted.Command("*** Begin Patch\n*** Add File: f\n+x\n*** End Patch"), "apply_patch tool"},
		{scripted.Call("write_stdin", args{"session_id": 4242}), "4242"},
		{scripted.Call("functions.exec command", args{"cmd": "ls"}), "the tools are exec_command, write_stdin, apply_patch"},
		{scripted.Call("update_plan", args{"plan": []args{{"step": "a", "status": "later"}}}), "in_progress"},
		{scripted.Call("view_image", args{"path": "/etc/passwd"}), "not a PNG"},
		{scripted.Patch("*** Begin Patch\n*** Update File: missing\n@@\n-a\n+b\n*** End Patch"), "missing"},
	}
	var calls reply
	for _, bad := range cases {
		calls = append(calls, bad.call)
	}
	c := newCluster(t, steps(calls))
	thread := c.newThread()
	thread.ask("go")
	for i, result := range thread.results() {
		equal(t, "the status for "+cases[i].want, result.GetStatus(), spindlev1.ToolStatus_TOOL_STATUS_FAILED)
		contains(t, c.request(1).Outputs()[i].Text, cases[i].want)
	}
	c.checkPrompts()
}

func TestCallIDsThatRepeatOrAreMissingAreReplaced(t *testing.T) {
	t.Parallel()
	call := func(id, word string) reply {
		return reply{scripted.CallWithID(id, "exec_command", args{"cmd": "echo " + word})}
	}
	c := newCluster(t, steps(call("same", "one"), call("same", "two"), call("same", "three"), call("", "four"), call("not legal!", "five")))
	thread := c.newThread()
	thread.ask("go")
	outputs := c.lastRequest().Outputs()
	equal(t, "the first id", outputs[0].CallID, "same")
	for i, word := range []string{"one", "two", "three", "four", "five"} {
		contains(t, outputs[i].Text, "Output:\n"+word)
	}
	c.restart(c.orchestrator, c.sampler)
	thread.ask("again")
	c.checkPrompts()
}

func TestATerminalSessionCanBeAnswered(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.Step() == 0 {
			return reply{scripted.Call("exec_command", args{"cmd": `read -p "name? " n; echo "hello $n"`, "tty": true, "yield_time_ms": 250})}
		}
		running := regexp.MustCompile(`Process running with session ID (\d+)`).FindStringSubmatch(r.LastOutput())
		if running == nil {
			return reply{scripted.Text(r.LastOutput())}
		}
		id, _ := strconv.Atoi(running[1])
		return reply{scripted.Call("write_stdin", args{"session_id": id, "chars": "Ada\n", "yield_time_ms": 30000})}
	})
	contains(t, c.newThread().ask("go").GetAnswer(), "Process exited with code 0", "hello Ada")
}

func TestAPatchInAHeredocIsAppliedAsWritten(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	dir := c.folder()
	thread := c.threadIn(dir)
	thread.ask("mkdir sub")
	contains(t, thread.ask("cd sub && apply_patch <<EOF\n*** Begin Patch\n*** Add File: f\n+echo $HOME `id` \\n\n*** End Patch\nEOF\n").GetAnswer(), "A f")
	equal(t, "the file", readFile(t, dir, "sub/f"), "echo $HOME `id` \\n\n")
}

func TestThePlanReachesFollowers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Call("update_plan", args{"plan": []args{{"step": "read", "status": "in_progress"}}})}))
	thread := c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
	thread.ask("go")
	equal(t, "plan", thread.results()[0].GetPlan(), &spindlev1.Plan{Steps: []*spindlev1.PlanStep{{Step: "read", Status: "in_progress"}}})
	equal(t, "tools without an environment", slices.Sorted(slices.Values(toolNames(c.request(0)))), []string{"sleep", "update_plan", "wait_for_signal"})
}

func TestAModelOutsideTheCatalogPatchesWithJSON(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Patch("*** Begin Patch\n*** Add File: f\n+x\n*** End Patch")}))
	turn := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Model: "someone-elses"}}).ask("go")
	contains(t, turn.GetDiffs()[0].GetPatch(), "+x")
	for _, tool := range c.request(0).Tools() {
		equal(t, tool.Name, tool.Type, "function")
	}
}

func TestOutputIsTextWhateverTheCommandPrints(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	thread := c.newThread()
	contains(t, thread.ask(`printf '\377\376h\0i\0'`).GetAnswer(), "\uFFFDh\x00i\x00")

	flood := thread.ask(`echo start; yes € | head -c 100000000; echo; echo end`).GetAnswer()
	contains(t, flood, "Original token count: 25000003\n", "Warning: truncated output", "Total output lines: 25000003\n", "\nstart\n", " tokens truncated…", "\nend\n")
	if len(flood) > 41_000 || !utf8.ValidString(flood) || strings.Contains(flood, "\uFFFD") {
		t.Errorf("a flood gave %d bytes, or half a character", len(flood))
	}
	c.restart(c.orchestrator)
	thread.ask("true")
	c.checkPrompts()
}

// noise returns a PNG that does not compress.
func noise(t *testing.T, width, height int) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	var encoded bytes.Buffer
	check(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&encoded, picture))
	return encoded.Bytes()
}

func withImage(data []byte) *spindlev1.Input {
	return &spindlev1.Input{Text: "look", Parts: []*spindlev1.Part{{Kind: &spindlev1.Part_Image{Image: &spindlev1.Attachment{Data: data}}}}}
}

func imagesIn(request *scripted.Request) (urls []string) {
	for _, item := range request.Input() {
		urls = append(urls, item.Images...)
	}
	return urls
}

func TestImagesAreCheckedBeforeTheyAreStored(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Sequence(reply{scripted.Call("view_image", args{"path": "big.png"})}, done, done))
	big, small := noise(t, 1300, 1200), noise(t, 8, 8)
	if len(big) < 6e6 {
		t.Fatalf("the large image has only %d bytes", len(big))
	}
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(c.folder("big.png", string(big))), Settings: &spindlev1.Settings{ModelContextWindow: 10_000_000}}) // The script counts an image by its bytes.
	for _, bad := range [][]byte{[]byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic"), small[:len(small)/2]} {
		wantCode(t, second(c.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: withImage(bad)})),
			codes.InvalidArgument, "input.parts[0].image")
	}
	thread.await(thread.submit(withImage(small), 0).GetTurnId(), completed)
	c.restart(c.orchestrator)
	thread.ask("plain text")

	images := imagesIn(c.lastRequest())
	if len(images) != 2 || images[0] != "data:image/png;base64,"+base64.StdEncoding.EncodeToString(small) {
		t.Errorf("the model got %d images, or the small one changed", len(images))
	}
	if size := c.sql("SELECT max(length(payload)) FROM orchestrator.events"); size > 10_000 {
		t.Errorf("an event has %d bytes", size)
	}
	c.checkPrompts()
}

func TestHistoryThatAProviderRefusesIsSetAsideForGood(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if len(imagesIn(r)) > 0 {
			return reply{scripted.Fail(http.StatusBadRequest, "invalid_image", "The image data you provided does not represent a valid image.")}
		}
		if strings.Contains(r.Field("input").Raw, "encrypted_content") {
			return reply{scripted.Fail(http.StatusBadRequest, "invalid_encrypted_content", "The encrypted content could not be verified.")}
		}
		if r.UserText() == "think" {
			return reply{scripted.Reasoning("hm"), scripted.Text("thought")}
		}
		return done
	})
	thread := c.newThread()
	thread.ask("think")
	equal(t, "retries", thread.await(thread.submit(withImage(noise(t, 8, 8)), 0).GetTurnId(), completed).GetProfile().GetSamplingRetryCount(), 2)
	c.restart(c.orchestrator)
	equal(t, "retries after a restart", thread.ask("next").GetProfile().GetSamplingRetryCount(), 0)
	contains(t, string(c.lastRequest().Body), "An image stood here")
}

func TestAttachedFilesLandOutsideTheDiff(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.Step() == 0 {
			return reply{scripted.Command("cat " + regexp.MustCompile(`"/inputs/.*"`).FindString(r.UserText()))}
		}
		return reply{scripted.Text(r.LastOutput())}
	})
	withFile := func(name string) *spindlev1.Input {
		return &spindlev1.Input{Parts: []*spindlev1.Part{{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: name, Data: []byte("from CI")}}}}}
	}
	created := must(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: withFile("build log.txt")}))(t)
	turn := chat{c.caller, created.GetThread().GetId()}.await(created.GetRouting().GetTurnId(), completed)
	contains(t, turn.GetAnswer(), "Output:\nfrom CI")
	equal(t, "diffs", len(turn.GetDiffs()), 0)
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: withFile("../x")})), codes.InvalidArgument, "input.parts[0].file.name")
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: withFile("x"), NoEnvironment: true})), codes.InvalidArgument, "no environment")
}
