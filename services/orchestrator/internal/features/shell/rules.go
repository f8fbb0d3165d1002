package shell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/rules"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

// maxListedBytes bounds each list of rules that the model is shown.
const maxListedBytes = 2048

var rulesFragment = extension.Fragment{
	Form:       extension.Form{Kind: "command_rules", Role: spindlev1.Role_ROLE_DEVELOPER, Marker: "command_rules"},
	Render:     extension.Plain(listRules),
	Revocation: "The earlier rules about commands no longer hold.",
}

func listRules(turn *extension.Turn) string {
	headings := []string{
		rules.Allow:     "These are approved already, also with the sandbox_permissions that they need, if a script has only them and no redirection, variable or wildcard",
		rules.Prompt:    "These need the user's approval",
		rules.Forbidden: "These are refused",
	}
	patterns := make([][]string, len(headings))
	for _, rule := range turn.Settings.GetRules() {
		if decision := rule.GetDecision(); len(turn.Sandboxes) > 0 && int(decision) < len(patterns) {
			patterns[decision] = append(patterns[decision], "`"+rules.Pattern(rule)+"`")
		}
	}
	var lines []string
	for decision, some := range patterns {
		if list := strings.Join(slices.Compact(some), ", "); len(list) > maxListedBytes {
			lines = append(lines, headings[decision]+": "+text.Head(list, maxListedBytes)+"… and more.")
		} else if list != "" {
			lines = append(lines, headings[decision]+": "+list+".")
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "Rules go by the words that a command starts with.\n" + strings.Join(lines, "\n")
}

type bookKey struct{ of *spindlev1.Settings }

// book arranges the rules once in a turn.
func (s shell) book() rules.Book {
	key := bookKey{s.turn.Settings}
	if len(key.of.GetRules()) == 0 {
		return rules.Book{}
	}
	book, noted := s.turn.Notes.Load(key)
	if !noted {
		book, _ = s.turn.Notes.LoadOrStore(key, rules.NewBook(key.of.GetRules()))
	}
	return book.(rules.Book)
}

// judge returns what the turn's rules say of a script, and extension.ErrDeclined if they forbid it.
func (s shell) judge(source string) (rules.Verdict, error) {
	verdict := s.book().Judge(source)
	return verdict, forbidden(verdict)
}

func forbidden(verdict rules.Verdict) error {
	if verdict.Decision < rules.Forbidden {
		return nil
	}
	return fmt.Errorf("%w: the command is forbidden, because %s. Do not try to reach the same effect another way", extension.ErrDeclined, verdict.Reason)
}

// askByRule makes a question one that a rule has put.
func askByRule(question *spindlev1.Question, verdict rules.Verdict) (need string) {
	question.GetCommand().ByRule, question.GetCommand().Prefix = true, nil
	question.Reason = strings.TrimSpace("It needs approval, because " + verdict.Reason + ". " + question.GetReason())
	return "the command needs approval, because " + verdict.Reason
}
