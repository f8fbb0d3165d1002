package codex_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

func TestTheDoor(t *testing.T) {
	w := newWorld(t)
	for _, key := range []string{"", "wrong"} {
		_, code, _ := dial(t.Context(), w.dev.Address, key)
		equal(t, "the status for the key "+key, code, http.StatusUnauthorized)
	}
	response, err := http.Get("http://" + w.dev.Address)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	contains(t, "the page", string(page), "codex --remote ws://"+w.dev.Address)

	w.stranger().refused("thread/start", object{}, "Not initialized")
	p := w.connect()
	p.refused("initialize", object{}, "Already initialized")
	equal(t, "requiresOpenaiAuth", p.call("account/read", object{}).Get("requiresOpenaiAuth").Raw, "false")
	equal(t, "the default models", len(p.call("model/list", object{"includeHidden": true}).Get("data.#(isDefault==true)#").Array()), 1)
	equal(t, "the trust", p.call("config/read", object{"cwd": "/src"}).Get("config.projects./src.trust_level").Str, "trusted")
	for _, method := range []string{
		"configRequirements/read", "collaborationMode/list", "hooks/list", "skills/list",
		"mcpServerStatus/list", "experimentalFeature/list", "permissionProfile/list", "thread/loaded/list", "thread/list",
	} {
		p.call(method, object{})
	}
	p.refused("config/batchWrite", object{"edits": []object{}}, "current thread only")

	// A connection that is open does not hold up a shutdown, and is closed by it.
	p.startThread(object{})
	w.dev.Signal(syscall.SIGTERM)
	equal(t, "the exit code", w.dev.Wait().Code, 0)
	for err == nil {
		_, _, err = p.socket.Read(t.Context())
	}
}

func TestBadMessagesHarmNoThread(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	w.script("wait", scripted.Reply{scripted.Delta("Half "), scripted.Hold(release), scripted.Text("and whole.")})
	p := w.connect()
	thread := p.startThread(object{})
	turn := p.startTurn(thread, "wait")
	p.await("item/agentMessage/delta")

	for _, bad := range []struct {
		frame, id string
		code      int64
	}{
		{`{"id":1,`, `""`, -32700},
		{"", `""`, -32700},
		{`[]`, `""`, -32600},
		{`null`, `""`, -32600},
		{`{"id":{},"method":"thread/list"}`, `""`, -32600},
		{`{"id":"a"}`, `"a"`, -32600},
		{`{"id":"b","method":7}`, `"b"`, -32600},
		{`{"id":"c","method":"no/such"}`, `"c"`, -32601},
		{`{"id":"d","method":"turn/start","params":[]}`, `"d"`, -32602},
		{`{"id":"e","method":"turn/start","params":{"threadId":7}}`, `"e"`, -32602},
		{`{"id":"f","method":"turn/start"}`, `"f"`, -32602},
		{`{"id":"g","method":"turn/start","params":{"threadId":"` + thread + `","input":[]}}`, `"g"`, -32602},
		{`{"id":"h","method":"thread/read","params":{"threadId":"00000000-0000-4000-8000-000000000000"}}`, `"h"`, -32600},
		{`{"id":"i","method":"turn/start","params":"` + strings.Repeat("x", 64<<20) + `"}`, `"i"`, -32600},
	} {
		p.sendRaw(bad.frame)
		equal(t, fmt.Sprintf("the code for %.80s", bad.frame), p.response(bad.id).Get("error.code").Int(), bad.code)
	}
	p.sendRaw(`{"id":"nobody/asked","result":{"decision":"accept"}}`)
	p.sendRaw(`{"method":"no/such"}`)
	close(release)
	equal(t, "the answer", p.answer(turn), "Half and whole.")
	equal(t, "the next answer", p.ask(thread, "again"), "Heard: again")
}

func TestRequestsKeepTheirOrder(t *testing.T) {
	w := newWorld(t)
	p := w.connect("thread/status/changed")
	thread := p.startThread(object{})
	var ids []string
	for i := range 30 {
		ids = append(ids, p.request("thread/name/set", object{"threadId": thread, "name": fmt.Sprint("name ", i)}), p.request("thread/read", object{"threadId": thread}))
	}
	for i := range 30 {
		equal(t, "the name", p.response(ids[2*i+1]).Get("result.thread.name").Str, fmt.Sprint("name ", i))
	}
	p.ask(thread, "hello")
	equal(t, "whether a muted notification came", strings.Contains(p.story(0), "thread/status/changed"), false)
}

func TestASlowClientBlocksNobody(t *testing.T) {
	w := newWorld(t)
	flood := scripted.Reply{}
	for range 24 {
		flood = append(flood, scripted.TextIn(100, strings.Repeat("flood ", 40_000)))
	}
	w.script("flood", flood)
	slow, brisk := w.connect(), w.connect()
	thread := slow.startThread(object{})
	brisk.call("thread/resume", object{"threadId": thread})

	// The slow client reads nothing while far more is sent to it than its socket holds.
	turn := brisk.startTurn(thread, "flood")
	whole := brisk.answer(turn)
	equal(t, "another thread's answer", brisk.ask(brisk.startThread(object{}), "hello"), "Heard: hello")
	equal(t, "the length of the slow client's answer", len(slow.answer(turn)), len(whole))
}
