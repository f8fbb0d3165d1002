package scripted_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

func serve(t *testing.T, source string) *scripted.Server {
	t.Helper()
	script, err := scripted.ParseScript("s.toml", source)
	if err != nil {
		t.Fatal(err)
	}
	return &scripted.Server{Respond: script.Respond}
}

func TestAScriptFindsItsPlaceInTheHistory(t *testing.T) {
	server := serve(t, `[[turn]]
match = "go"
step = [
  { say = "first" },
  { run = "a" },
  { expect = "yes", call = [{ tool = "t" }] },
]`)
	ran := func(text string) []string {
		return []string{user("go"), assistant, call("a", "t", "{}"), output("a", text)}
	}
	for want, history := range map[string][]string{
		`"end_turn":false`:      {user("go")},
		`"name":"exec_command"`: {user("go"), assistant},
		`"arguments":"{}"`:      ran("oh yes"),
		"The script has ended":  append(ran("yes"), call("b", "t", "{}"), output("b", "")),
		`"text":"first"`:        append(ran("yes"), user("go again")),
		`s.toml:6: turn[1].step[3].expect did not find \"yes\" in the tool's output, which was \"no\"`: ran("no"),
		`s.toml has no turn that matches \"stop\"`:                                                     {user("stop")},
	} {
		if got := post(server, history...).Body.String(); !strings.Contains(got, want) {
			t.Errorf("want %s in %s", want, got)
		}
	}
}

func TestCRLFDoesNotChangeACommand(t *testing.T) {
	response := post(serve(t, "[[turn]]\r\n[[turn.step]]\r\nrun = '''\r\na\r\nb'''\r\n"), user("hi"))
	if got := completed(response).Get("output.0.arguments.@fromstr.cmd").Str; response.Code != http.StatusOK || got != "a\nb" {
		t.Errorf("got %d %q", response.Code, got)
	}
}

func TestMistakesInAScript(t *testing.T) {
	const step = "[[turn]]\n[[turn.step]]\n"
	for source, want := range map[string]string{
		"":                               "s.toml: turn is missing",
		"[turn]":                         "s.toml:1: turn must be a list of tables",
		"[[turn]]":                       "s.toml:1: turn[1].step is missing",
		step + "sya = 'x'":               "s.toml:3: turn[1].step[1].sya does not belong here",
		step + "think = 'x'":             "s.toml:2: turn[1].step[1].say is missing",
		step + "say = 'x'\nexpect = 'y'": "s.toml:4: turn[1].step[1].expect has no output",
		step + "fail = 'x'\nsay = 'y'":   "s.toml:4: turn[1].step[1].say does not belong here",
		step + "fail = 'x'\nstatus = 2":  "s.toml:4: turn[1].step[1].status must be from 400",
		step + "call = [{ input = '' }]": "s.toml:3: turn[1].step[1].call[1].tool is missing",
		step + "say = 'x'\n" + step + "run = ['ls']": "s.toml:6: turn[2].step[1].run must be text",
	} {
		if _, err := scripted.ParseScript("s.toml", source); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
