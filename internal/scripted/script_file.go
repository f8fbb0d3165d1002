package scripted

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/config/tomlfile"
)

const maxDelay = time.Hour

// LoadScript reads a script from a file.
func LoadScript(path string) (*Script, error) {
	doc, err := tomlfile.Open(path)
	if err != nil {
		return nil, err
	}
	return readScript(path, doc)
}

// ParseScript reads a script from its text. Messages call it name.
func ParseScript(name, source string) (*Script, error) {
	doc, err := tomlfile.Parse(name, strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	return readScript(name, doc)
}

func readScript(name string, doc *tomlfile.Document) (*Script, error) {
	script := &Script{name: name}
	for _, table := range doc.Tables("turn") {
		script.turns = append(script.turns, readTurn(table))
	}
	refuseUnread(doc.Table, "[[turn]]")
	if len(script.turns) == 0 {
		doc.Fail("turn", "is missing: a script needs at least one [[turn]]")
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return script, nil
}

func readTurn(table tomlfile.Table) turn {
	t := turn{match: readText(table, "match")}
	tables := table.Tables("step")
	refuseUnread(table, "match or [[turn.step]]")
	if len(tables) == 0 {
		table.Fail("step", "is missing: a turn needs at least one [[turn.step]]")
	}
	for i, table := range tables {
		step := readStep(table, i == len(tables)-1)
		if step.expect != "" && (i == 0 || t.steps[i-1].calls == 0) {
			table.Fail("expect", "has no output to look at: the step before it must call a tool")
		}
		t.steps = append(t.steps, step)
	}
	return t
}

func readStep(table tomlfile.Table, last bool) step {
	s := step{expect: readText(table, "expect")}
	s.missed = table.Remark("expect", "did not find %q in the tool's output", s.expect)
	if ms := table.Int("delay_ms", 0, int(maxDelay.Milliseconds())); ms > 0 {
		s.reply = append(s.reply, Delay(time.Duration(ms)*time.Millisecond))
	}
	if failure := readText(table, "fail"); failure != "" {
		status := cmp.Or(table.Int("status", http.StatusBadRequest, 599), http.StatusBadRequest)
		s.reply = append(s.reply, Fail(status, table.Text("code"), failure))
		refuseUnread(table, "status, code, expect or delay_ms beside fail")
		return s
	}
	if thought := readText(table, "think"); thought != "" {
		s.reply = append(s.reply, Reasoning(thought))
	}
	calls := readCalls(table)
	if words := readText(table, "say"); strings.TrimSpace(words) != "" {
		s.messages = 1
		s.reply = append(s.reply, say(words, last && len(calls) == 0)...)
	}
	s.calls, s.reply = len(calls), append(s.reply, calls...)
	if !last && s.calls == 0 {
		s.reply = append(s.reply, Continue())
	}
	refuseUnread(table, "say, think, patch, run, call, expect, delay_ms or fail")
	if s.messages+s.calls == 0 {
		table.Fail("say", "is missing: a step needs say, patch, run, call or fail")
	}
	return s
}

// say streams a message at about a word to a delta.
func say(words string, final bool) Reply {
	phase := "commentary"
	if final {
		phase = "final_answer"
	}
	return Reply{Phase(phase), TextIn(len(strings.Fields(words)), words)}
}

func readCalls(table tomlfile.Table) Reply {
	var calls Reply
	if patch := readText(table, "patch"); patch != "" {
		calls = append(calls, Patch(patch))
	}
	if command := readText(table, "run"); command != "" {
		calls = append(calls, Command(command))
	}
	for _, call := range table.Tables("call") {
		calls = append(calls, readCall(call))
	}
	return calls
}

func readCall(table tomlfile.Table) Part {
	tool := table.Text("tool")
	if tool == "" {
		table.Fail("tool", "is missing: name the tool to call")
	}
	defer refuseUnread(table, "tool, with either input, or arguments and a namespace")
	if table.Has("input") {
		return CustomCall(tool, readText(table, "input"))
	}
	namespace, values := table.Text("namespace"), table.Table("arguments").Values()
	if values == nil {
		return CallIn(namespace, tool, "{}")
	}
	arguments, err := json.Marshal(values)
	if err != nil {
		table.Fail("arguments", "cannot be written as JSON: %v", err)
	}
	return CallIn(namespace, tool, string(arguments))
}

// readText makes a script that was saved with CRLF say the same as one with LF.
func readText(table tomlfile.Table, key string) string {
	return strings.ReplaceAll(table.Text(key), "\r\n", "\n")
}

// refuseUnread keeps a misspelt key from changing what a script tests.
func refuseUnread(table tomlfile.Table, allowed string) {
	for _, key := range table.Unread() {
		table.Fail(key, "does not belong here: use %s", allowed)
	}
}
