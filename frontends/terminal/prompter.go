package terminal

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spindle/spindle/internal/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Keys are what a person types.
type Keys interface {
	// ReadLine discards what has been typed so far, calls ready, and returns the next whole line.
	ReadLine(ctx context.Context, ready func() error) (string, error)
}

var decisions = map[string]spindlev1.Decision{
	"y": spindlev1.Decision_DECISION_ACCEPT, "yes": spindlev1.Decision_DECISION_ACCEPT,
	"a": spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD, "always": spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD,
	"p": spindlev1.Decision_DECISION_ACCEPT_PREFIX, "prefix": spindlev1.Decision_DECISION_ACCEPT_PREFIX,
	"n": spindlev1.Decision_DECISION_DECLINE, "no": spindlev1.Decision_DECISION_DECLINE, "": spindlev1.Decision_DECISION_DECLINE,
	"s": spindlev1.Decision_DECISION_CANCEL, "stop": spindlev1.Decision_DECISION_CANCEL,
}

// A Prompter is an Asker that puts questions to a person. One that cannot be shown or answered is declined.
type Prompter struct {
	form
	keys    Keys
	measure func() Look
}

// NewPrompter returns a prompter that writes to out. It takes the look anew for each question, as windows are resized.
func NewPrompter(keys Keys, out io.Writer, look func() Look) *Prompter {
	return &Prompter{form: form{&page{out: bufio.NewWriter(out)}}, keys: keys, measure: look}
}

// Ask shows a question and waits for the answer.
func (p *Prompter) Ask(ctx context.Context, question *spindlev1.Question, _ *spindlev1.Settings) *spindlev1.Answer {
	p.look = p.measure()
	if request := question.GetUserInput(); request != nil {
		return p.interview(ctx, request.GetPrompts())
	}
	if question.GetMcpElicitation() != nil {
		return p.elicit(ctx, question)
	}
	p.approval(question)
	once, always := scopes(question)
	keys, hint := [][2]string{{"y", once}, {"a", always}, {"n", "no, and let the agent go on"}, {"s", "no, and stop the turn"}}, "y/a/N/s"
	if call := question.GetMcpTool(); call != nil && !call.GetCanRemember() {
		keys, hint = slices.Delete(keys, 1, 2), "y/N/s"
	}
	prefix := question.GetCommand().GetPrefix()
	if len(prefix) > 0 {
		p.field("prefix", Bold, script.Quote(prefix))
		keys, hint = slices.Insert(keys, 2, [2]string{"p", "yes, and any command with that prefix for the rest of the thread"}), "y/a/p/N/s"
	}
	for _, key := range keys {
		p.line(span{Cyan, indent + key[0] + "  "}, span{Plain, key[1]})
	}
	for {
		line, err := p.read(ctx, "Allow? ["+hint+"] ")
		if err != nil {
			return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
		}
		if decision, known := decisions[strings.ToLower(line)]; known && (decision != spindlev1.Decision_DECISION_ACCEPT_PREFIX || len(prefix) > 0) {
			return &spindlev1.Answer{Decision: decision}
		}
	}
}

// Moot says why the last question needs no answer.
func (p *Prompter) Moot(why string) {
	p.line(span{Yellow, "! " + why})
	_ = p.out.Flush() // The next question is declined if the output is broken.
}

// scopes says how far each kind of yes reaches.
func scopes(question *spindlev1.Question) (once, always string) {
	const forThread = " for the rest of the thread"
	switch {
	case question.GetPermissions() != nil:
		return "yes, for this turn", "yes," + forThread
	case question.GetMcpTool() != nil:
		return "yes, this once", "yes, and any call of this tool" + forThread
	case question.GetPatch() != nil:
		return "yes, this once", "yes, and any patch of these files" + forThread
	case len(question.GetCommand().GetBlockedHosts()) > 0:
		return "yes, this once", "yes, and let any command reach these hosts" + forThread
	}
	return "yes, this once", "yes, and the same again" + forThread
}

func (p *Prompter) interview(ctx context.Context, prompts []*spindlev1.UserPrompt) *spindlev1.Answer {
	answer := &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
	for i, prompt := range prompts {
		p.userPrompt(prompt, i+1, len(prompts))
		line, err := p.read(ctx, "A number, your own words, or Enter to skip: ")
		if err != nil {
			return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
		}
		if n, err := strconv.Atoi(line); err == nil && n >= 1 && n <= len(prompt.GetOptions()) {
			line = prompt.GetOptions()[n-1].GetLabel()
		}
		if line != "" {
			answer.Decision = spindlev1.Decision_DECISION_ACCEPT
			answer.Replies = append(answer.Replies, &spindlev1.Reply{PromptId: prompt.GetId(), Values: []string{line}})
		}
	}
	return answer
}

// read leaves the cursor at the start of an empty line. A prompt that is no longer wanted is erased.
func (p *Prompter) read(ctx context.Context, prompt string) (string, error) {
	if err := p.out.Flush(); err != nil {
		return "", err
	}
	defer p.out.Flush()
	line, err := p.keys.ReadLine(ctx, func() error {
		p.write(Bold, prompt)
		return p.out.Flush()
	})
	switch {
	case err == nil: // The terminal has echoed the line's end.
	case ctx.Err() != nil && p.look.Colour:
		p.emit(eraseLine)
	default:
		p.endLine()
	}
	p.midLine = false
	return strings.TrimSpace(line), err
}
