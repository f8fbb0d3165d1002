package api_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
)

// newClusterIn is newCluster for a provider that speaks a format.
func newClusterIn(t *testing.T, format scripted.Format, respond func(*scripted.Request) reply) *cluster {
	t.Helper()
	return newCluster(t, respond, options{provider: func(p *config.Provider) { *p = format.Provider(strings.TrimSuffix(p.BaseURL, "/v1")) }})
}

func TestASloppyModelGetsItsWorkDoneInEveryFormat(t *testing.T) {
	t.Parallel()
	note := func(id, word string) scripted.Part {
		return scripted.CallWithID(id, "exec_command", args{"cmd": "echo " + word + " >> notes", "login": false})
	}
	for _, format := range scripted.Formats {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			c := newClusterIn(t, format, scripted.Sequence(
				reply{scripted.Reasoning("hm"), scripted.Text(" \n"), note("same", "one"), note("same", "one")},
				reply{scripted.Delta("lost"), scripted.StreamError("server_is_overloaded", "Busy.")},
				reply{note("same", "two")},
				reply{scripted.PartialCall("exec_command", `{"cmd":"echo half >> notes"}`), scripted.Cut()},
				reply{note("", "three"), scripted.CallWithID("a b", "no.such tool", `{"x`)},
				reply{scripted.Patch("*** Begin Patch\n*** Update File: a.txt\n@@\n-old\n+new\n*** End Patch")},
				reply{scripted.TextIn(2, "done")},
				reply{scripted.Text("still here")},
			))
			dir := c.folder("a.txt", "old\n")
			thread := c.threadIn(dir)
			equal(t, "the answer", thread.ask("work").GetAnswer(), "done")
			equal(t, "the files", readFile(t, dir, "notes")+readFile(t, dir, "a.txt"), "one\ntwo\nthree\nnew\n")
			c.restart(c.sampler, c.orchestrator)
			equal(t, "the answer after a restart", thread.ask("more").GetAnswer(), "still here")

			var before []string
			for i, request := range c.requests.Requests() {
				var shown []string
				for _, item := range request.Input() {
					shown = append(shown, fmt.Sprint(item.Type, item.Role, item.CallID, item.Name, item.Arguments, item.Text, item.Encrypted))
				}
				if request.Refusal != nil || len(shown) < len(before) || !slices.Equal(shown[:len(before)], before) || bytes.Contains(request.Body, []byte(`"lost`)) {
					t.Fatalf("request %d was refused (%v), or does not extend the one before: %q", i, request.Refusal, shown)
				}
				before = shown
			}
		})
	}
}

func TestRefusedReasoningIsDroppedInEveryFormat(t *testing.T) {
	t.Parallel()
	for _, format := range scripted.Formats {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			c := newClusterIn(t, format, func(r *scripted.Request) reply {
				if slices.ContainsFunc(r.Input(), func(item scripted.Item) bool { return item.Type == "reasoning" }) {
					return reply{scripted.Fail(400, "invalid_encrypted_content", "")}
				}
				if r.UserText() == "think" {
					return reply{scripted.Reasoning("hm"), scripted.Text("so")}
				}
				return done
			})
			thread := c.newThread()
			for _, text := range []string{"think", "go on", "and on"} {
				thread.ask(text)
			}
			equal(t, "requests, one of them refused", len(c.requests.Requests()), 4)
		})
	}
}

func TestAModelIsToldToContinueOnlyWhereItWas(t *testing.T) {
	t.Parallel()
	c := newClusterIn(t, scripted.Messages, scripted.Sequence(
		reply{scripted.Text("first"), scripted.Reasoning("hm"), scripted.Text("second"), scripted.Continue()},
		reply{scripted.Command("true")},
		reply{scripted.Text("done")},
	))
	equal(t, "the answer", c.threadIn(c.folder()).ask("work").GetAnswer(), "done")
	var blocks []string
	for _, message := range c.lastRequest().Field("messages").Array()[1:] {
		blocks = append(blocks, message.Get("content.#.type").Raw)
	}
	equal(t, "the blocks of each message", blocks, []string{`["text","thinking","text"]`, `["text"]`, `["tool_use"]`, `["tool_result"]`})
}
