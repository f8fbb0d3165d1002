// Package rules reads Codex's rule files, and says what rules decide about a shell script.
package rules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/script"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The decisions, from the most lenient to the strictest.
const (
	Undecided = spindlev1.RuleDecision_RULE_DECISION_UNSPECIFIED
	Allow     = spindlev1.RuleDecision_RULE_DECISION_ALLOW
	Prompt    = spindlev1.RuleDecision_RULE_DECISION_PROMPT
	Forbidden = spindlev1.RuleDecision_RULE_DECISION_FORBIDDEN
)

const maxShownBytes = 200

// systemFolders have programs that no command can replace.
var systemFolders = []string{"/usr/local/bin", "/usr/bin", "/bin"}

// A Verdict is what rules decide about a script.
type Verdict struct {
	Decision spindlev1.RuleDecision
	// Reason is a clause for a person or a model. It is empty if there is no decision.
	Reason string
}

// A Book is rules, arranged to judge many scripts. It is safe for concurrent use.
type Book struct {
	rules []*spindlev1.CommandRule
	// restricting has those that prompt or forbid, by their programs' names.
	restricting map[string][]*spindlev1.CommandRule
}

// NewBook shares the rules, which must not change.
func NewBook(rules []*spindlev1.CommandRule) Book {
	b := Book{rules, map[string][]*spindlev1.CommandRule{}}
	for _, rule := range rules {
		if rule.GetDecision() > Allow {
			for _, program := range rule.GetPattern()[0].GetAnyOf() {
				b.restricting[path.Base(program)] = append(b.restricting[path.Base(program)], rule)
			}
		}
	}
	return b
}

// Judge returns the strictest decision about any command that a script may run. A script
// is allowed only if it is a plain sequence of commands, and each of them is allowed.
func (b Book) Judge(source string) Verdict {
	if verdict := b.restriction(source); verdict.Decision != Undecided || len(b.rules) == 0 {
		return verdict
	}
	var verdict Verdict
	for _, words := range script.Sequence(source) {
		at := slices.IndexFunc(b.rules, func(rule *spindlev1.CommandRule) bool { return rule.GetDecision() == Allow && allows(rule, words) })
		if at < 0 {
			return Verdict{}
		}
		verdict = Verdict{Allow, "it is allowed by " + describe(b.rules[at])}
	}
	return verdict
}

// JudgeTyped is Judge for what is typed into a process. Most of that is not for a shell, so
// a text that is no script counts only if it has the name of a program that the rules restrict.
func (b Book) JudgeTyped(typed string) Verdict {
	typed = strings.ReplaceAll(typed, "\r", "\n")
	for word := range strings.FieldsFuncSeq(typed, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()`'\"", r) }) {
		if b.restricting[path.Base(word)] != nil {
			return b.restriction(typed)
		}
	}
	return Verdict{}
}

func (b Book) restriction(source string) (verdict Verdict) {
	if len(b.restricting) == 0 {
		return verdict
	}
	commands, err := script.Commands(source)
	if err != nil {
		verdict = Verdict{Prompt, "the script cannot be checked against the rules: " + text.Head(err.Error(), maxShownBytes)}
	}
	for _, command := range commands {
		for _, rule := range b.restricting[command.Program()] {
			switch matches, certain := restricts(rule, command); {
			case matches && certain && rule.GetDecision() > verdict.Decision:
				verdict = Verdict{rule.GetDecision(), "it matches " + describe(rule)}
			case matches && verdict.Decision < Prompt:
				verdict = uncertain(rule)
			}
		}
		if verdict.Decision < Prompt && !command[0].Known {
			verdict = byArguments(b.rules, command)
		}
	}
	return verdict
}

// byArguments judges a command whose program only the shell will know. A rule of one word would match every such command, and is left out.
func byArguments(rules []*spindlev1.CommandRule, command script.Command) Verdict {
	for _, rule := range rules {
		if matches, certain := restricts(rule, command); matches && certain && rule.GetDecision() > Allow && len(rule.GetPattern()) > 1 {
			return uncertain(rule)
		}
	}
	return Verdict{}
}

func uncertain(rule *spindlev1.CommandRule) Verdict {
	return Verdict{Prompt, "once the shell has expanded its words, it may match " + describe(rule)}
}

// restricts does not look at the program.
func restricts(rule *spindlev1.CommandRule, command script.Command) (matches, certain bool) {
	for i := 1; i < len(rule.GetPattern()); i++ {
		switch {
		case i == len(command):
			return false, true
		case slices.Contains(rule.GetPattern()[i].GetAnyOf(), command[i].Text):
		default:
			return !command[i].Known, command[i].Known
		}
	}
	return true, true
}

func allows(rule *spindlev1.CommandRule, words []string) bool {
	if len(words) < len(rule.GetPattern()) {
		return false
	}
	for i, wanted := range rule.GetPattern() {
		if !slices.Contains(wanted.GetAnyOf(), words[i]) && (i > 0 || !standsFor(rule, words[0])) {
			return false
		}
	}
	return true
}

// standsFor reports whether a path is a program that a rule names, and not one that a command could have put there.
func standsFor(rule *spindlev1.CommandRule, program string) bool {
	folder, name := path.Split(program)
	trusted := slices.Contains(rule.GetProgramPaths(), program) ||
		len(rule.GetProgramPaths()) == 0 && slices.Contains(systemFolders, strings.TrimSuffix(folder, "/"))
	return trusted && slices.Contains(rule.GetPattern()[0].GetAnyOf(), name)
}

// Pattern returns a rule's, such as "git push|fetch".
func Pattern(rule *spindlev1.CommandRule) string {
	words := make([]string, len(rule.GetPattern()))
	for i, word := range rule.GetPattern() {
		choices := make([]string, len(word.GetAnyOf()))
		for j, choice := range word.GetAnyOf() {
			choices[j] = script.Quote([]string{choice})
		}
		words[i] = strings.Join(choices, "|")
	}
	return text.Head(strings.Join(words, " "), maxShownBytes)
}

// DecisionName returns a decision as a rule file spells it.
func DecisionName(decision spindlev1.RuleDecision) string {
	return strings.ToLower(strings.TrimPrefix(decision.String(), "RULE_DECISION_"))
}

func describe(rule *spindlev1.CommandRule) string {
	described := fmt.Sprintf("the rule for `%s`", Pattern(rule))
	if rule.GetOrigin() != "" {
		described += " in " + rule.GetOrigin()
	}
	if rule.GetJustification() != "" {
		described += " (" + rule.GetJustification() + ")"
	}
	return described
}
