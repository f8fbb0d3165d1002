// Package prompt projects a thread's log onto what the model is shown.
//
// The projection is pure and append-only: the same events give the same items on
// any node, and each prompt extends the one before, except after a repair or a compaction.
// It lets through nothing that a provider would refuse.
package prompt

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxIdentifierBytes = 64

var (
	illegalInIdentifier = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	closingTag          = regexp.MustCompile(`<\s*/\s*\w+`)
)

// A Prompt is a snapshot that later events do not change. Images in it have a
// hash and no data.
type Prompt struct {
	Items []*samplerv1.Item
	// Revision counts repairs and compactions. Of two prompts of one revision, the longer extends the shorter.
	Revision int
	// kept counts the items at the start that a compaction put there.
	kept  int
	bound bound
}

// A Projection folds events into a prompt. Its zero value is an empty one.
type Projection struct {
	prompt Prompt
	// held is reasoning that waits for the message or call it led to:
	// providers refuse it without one.
	held      []*samplerv1.Item
	usedIDs   map[string]bool
	openCalls map[string]*samplerv1.ToolCall // By item id.
	// userCommand is the script of a user's own command, which the model is told of with its result.
	userCommand, userCommandID string
	// userTexts has the text of each of the user's messages, and userImages the images of the last.
	userTexts  []string
	userImages []*samplerv1.Content
	// spoken has the items that a sub-agent inherits.
	spoken []*samplerv1.Item
	// joinable is whether the last item is context that no model has seen, and that more can join.
	joinable bool
	// awaiting is whether the model has been asked, and has added nothing yet.
	awaiting bool

	// estimate is of all the items.
	estimate int64
	measured measurement
	// bound is of all the items too, and asked is what it was when the newest step began.
	bound, asked bound
	// grown is whether there is more than context and what a compaction kept, and compacting whether the newest step is one.
	grown, compacting bool
}

// Prompt returns the projection of the events so far.
func (p *Projection) Prompt() Prompt {
	return Prompt{Items: slices.Clip(p.prompt.Items), Revision: p.prompt.Revision, kept: p.prompt.kept, bound: p.bound}
}

// Apply folds in the next event of the log.
func (p *Projection) Apply(event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_ItemCompleted:
		p.addItem(kind.ItemCompleted)
	case *spindlev1.Event_HistoryRepaired:
		p.prompt, _ = p.prompt.Repaired(kind.HistoryRepaired.GetRepair())
		p.held, p.estimate, p.measured = nil, Tokens(p.prompt.Items...), measurement{}
		p.bound, p.asked = bound{all: mostTokens(p.prompt.Items...)}, bound{}
	case *spindlev1.Event_StepStarted:
		p.held, p.joinable, p.awaiting, p.compacting = nil, false, true, kind.StepStarted.GetCompaction() != 0
		p.asked = bound{all: p.bound.all, setup: kind.StepStarted.GetSetupSha256()}
	case *spindlev1.Event_TurnStarted: // A turn that has been imported has no steps.
		p.held = nil
	case *spindlev1.Event_StepRetried:
		p.held, p.awaiting = nil, true
	case *spindlev1.Event_StepCompleted:
		if usage := kind.StepCompleted.GetUsage(); usage.GetInputTokens() > 0 && !p.compacting {
			p.measured = measurement{usage.GetInputTokens() + usage.GetOutputTokens(), p.estimate}
			p.boundBy(p.measured)
		}
		p.compacting = false
	}
}

func (p *Projection) addItem(item *spindlev1.Item) {
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_ContextMessage:
		p.addContext(kind.ContextMessage)
	case *spindlev1.Item_UserMessage:
		p.addUserMessage(partsContent(kind.UserMessage.GetParts()))
	case *spindlev1.Item_Compaction:
		p.compact(kind.Compaction)
	case *spindlev1.Item_Reasoning:
		p.held = append(p.held, &samplerv1.Item{Kind: &samplerv1.Item_Reasoning{Reasoning: kind.Reasoning}})
	case *spindlev1.Item_AgentMessage:
		p.addMessage(spindlev1.Role_ROLE_ASSISTANT, kind.AgentMessage.GetPhase(), textContent(kind.AgentMessage.GetText()))
	case *spindlev1.Item_ToolCall:
		p.addCall(item.GetId(), kind.ToolCall)
	case *spindlev1.Item_ToolResult:
		p.addOutput(kind.ToolResult)
	}
}

func (p *Projection) add(items ...*samplerv1.Item) {
	p.prompt.Items, p.estimate = append(p.prompt.Items, items...), p.estimate+Tokens(items...)
	p.joinable, p.grown, p.bound.all = false, true, p.bound.all+mostTokens(items...)
}

func (p *Projection) addContext(context *spindlev1.ContextMessage) {
	content, last, grown := textContent(context.GetText()), len(p.prompt.Items)-1, p.grown
	if len(content) == 0 {
		return
	}
	if p.joinable && !context.GetStandsAlone() && p.prompt.Items[last].GetMessage().GetRole() == context.GetRole() {
		content = slices.Concat(Content(p.prompt.Items[last]), content)
		p.bound.all -= mostTokens(p.prompt.Items[last])
		p.prompt.Items, p.estimate = p.prompt.Items[:last], p.estimate-Tokens(p.prompt.Items[last])
	}
	p.add(message(context.GetRole(), "", content))
	p.joinable, p.grown = !context.GetStandsAlone(), grown
}

func (p *Projection) addUserMessage(content []*samplerv1.Content) {
	p.addMessage(spindlev1.Role_ROLE_USER, "", content)
	var texts []string
	p.userImages = nil
	for _, piece := range content {
		if piece.GetImage() != nil {
			p.userImages = append(p.userImages, piece)
		} else {
			texts = append(texts, piece.GetText())
		}
	}
	p.userTexts = append(p.userTexts, strings.Join(texts, "\n\n"))
}

func (p *Projection) addMessage(role spindlev1.Role, phase string, content []*samplerv1.Content) {
	if len(content) == 0 {
		return
	}
	if role == spindlev1.Role_ROLE_ASSISTANT {
		p.addFromModel(message(role, phase, content))
	} else {
		p.add(message(role, phase, content))
	}
	if phase != "commentary" {
		p.spoken = append(p.spoken, p.prompt.Items[len(p.prompt.Items)-1])
	}
}

func message(role spindlev1.Role, phase string, content []*samplerv1.Content) *samplerv1.Item {
	return &samplerv1.Item{Kind: &samplerv1.Item_Message{Message: &samplerv1.Message{Role: role, Phase: phase, Content: content}}}
}

// addFromModel adds a message or a call, after the reasoning that led to it.
func (p *Projection) addFromModel(item *samplerv1.Item) {
	p.held = append(p.held, item)
	if n := len(p.prompt.Items); n > 0 && p.awaiting {
		p.held[0].Resumes = p.prompt.Items[n-1].GetMessage().GetRole() == spindlev1.Role_ROLE_ASSISTANT
	}
	p.add(p.held...)
	p.held, p.awaiting = nil, false
}

func (p *Projection) addCall(itemID string, call *spindlev1.ToolCall) {
	if call.GetByUser() {
		p.userCommand, p.userCommandID = call.GetArguments(), itemID
	}
	if call.GetByUser() || call.GetParentCallId() != "" {
		return
	}
	if p.usedIDs == nil {
		p.usedIDs, p.openCalls = map[string]bool{}, map[string]*samplerv1.ToolCall{}
	}
	id := call.GetProviderCallId()
	if id != legalIdentifier(id) || p.usedIDs[id] {
		id = "call_" + strings.ReplaceAll(itemID, "-", "")
	}
	shown := &samplerv1.ToolCall{
		CallId:    id,
		Name:      legalIdentifier(call.GetName()),
		Arguments: call.GetArguments(),
		Freeform:  call.GetFreeform(),
	}
	if call.GetNamespace() != "" {
		shown.Namespace = legalIdentifier(call.GetNamespace())
	}
	if !call.GetFreeform() && !isJSONObject(call.GetArguments()) {
		shown.Arguments = "{}"
	}
	p.usedIDs[id], p.openCalls[itemID] = true, shown
	p.addFromModel(&samplerv1.Item{Kind: &samplerv1.Item_ToolCall{ToolCall: shown}})
}

func (p *Projection) addOutput(result *spindlev1.ToolResult) {
	call, open := p.openCalls[result.GetCallId()]
	if result.GetCallId() == p.userCommandID {
		p.addUserCommand(result)
	}
	if !open {
		return
	}
	delete(p.openCalls, result.GetCallId())
	output := &samplerv1.ToolOutput{CallId: call.GetCallId(), Freeform: call.GetFreeform(), Content: partsContent(result.GetParts())}
	if len(output.GetContent()) == 0 {
		output.Content = textContent("(no output)")
	}
	p.add(&samplerv1.Item{Kind: &samplerv1.Item_ToolOutput{ToolOutput: output}})
}

func (p *Projection) addUserCommand(result *spindlev1.ToolResult) {
	report := []string{Enclose("command", p.userCommand)}
	for _, part := range result.GetParts() {
		report = append(report, Enclose("result", part.GetText()))
	}
	p.addMessage(spindlev1.Role_ROLE_USER, "", textContent(Enclose("user_shell_command", strings.Join(report, "\n"))))
}

// Enclose puts text between markers, which nothing in it can close.
func Enclose(marker, body string) string {
	body = closingTag.ReplaceAllStringFunc(body, func(tag string) string {
		if name, _, _ := strings.Cut(marker, " "); strings.HasSuffix(strings.ToLower(tag), strings.ToLower(name)) {
			return "&lt;" + tag[1:]
		}
		return tag
	})
	return "<" + marker + ">\n" + body + "\n</" + marker + ">"
}

func partsContent(parts []*spindlev1.Part) (content []*samplerv1.Content) {
	for _, part := range parts {
		switch kind := part.GetKind().(type) {
		case *spindlev1.Part_Text:
			content = append(content, textContent(kind.Text)...)
		case *spindlev1.Part_Image:
			content = append(content, &samplerv1.Content{Kind: &samplerv1.Content_Image{Image: kind.Image}})
		case *spindlev1.Part_File:
			note := fmt.Sprintf("[A file of %d bytes is attached. Read it at %q.]", kind.File.GetSize(), kind.File.GetPath())
			content = append(content, textContent(note)...)
		}
	}
	return content
}

// textContent returns nothing for blank text.
func textContent(s string) []*samplerv1.Content {
	if strings.TrimSpace(s) == "" {
		return nil
	}
	return []*samplerv1.Content{{Kind: &samplerv1.Content_Text{Text: s}}}
}

// legalIdentifier returns s if every provider takes it as a name or an id, and otherwise a likeness that they do.
func legalIdentifier(s string) string {
	if s == "" {
		return "unnamed"
	}
	return illegalInIdentifier.ReplaceAllLiteralString(text.Head(s, maxIdentifierBytes), "_")
}

func isJSONObject(s string) bool {
	return strings.HasPrefix(strings.TrimSpace(s), "{") && json.Valid([]byte(s))
}
