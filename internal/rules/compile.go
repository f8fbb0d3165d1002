package rules

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"buf.build/go/protovalidate"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/spindle/spindle/internal/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// MaxFileBytes bounds a rule file.
	MaxFileBytes = 1 << 20
	// MaxRules bounds one layer's rules.
	MaxRules = 4096
	maxSteps = 1_000_000
	// maxWordBytes bounds what all the rules and examples come to, and maxWords one list of them.
	maxWordBytes, maxWords = 4 << 20, 256
)

// A File is a rule file's name and text.
type File struct{ Name, Text string }

// A Set is what some rule files say.
type Set struct {
	Rules                     []*spindlev1.CommandRule
	AllowedHosts, DeniedHosts []string
	// Warnings name what has no effect.
	Warnings []string
}

// Compile runs the files of somebody who may use this machine. Its error names the file and the line.
func Compile(files ...File) (Set, error) { return compile(files, starlark.FileProgram, maxSteps) }

type translator func(*syntax.File, func(string) bool) (*starlark.Program, error)

type compiler struct {
	Set
	programPaths map[string][]string
	// examples are tried last, since a later host_executable can bear on them.
	examples  []example
	wordBytes int
}

type example struct {
	rule    *spindlev1.CommandRule
	words   []string
	matches bool
}

func compile(files []File, translate translator, steps uint64) (Set, error) {
	c := &compiler{programPaths: map[string][]string{}}
	predeclared := starlark.StringDict{
		"prefix_rule": builtin("prefix_rule", c.prefixRule), "host_executable": builtin("host_executable", c.hostExecutable),
		"network_rule": builtin("network_rule", c.networkRule), operand: meter(),
	}
	thread := &starlark.Thread{Print: func(*starlark.Thread, string) {}}
	thread.SetMaxExecutionSteps(steps)
	for _, file := range files {
		if err := run(thread, file, translate, predeclared); err != nil {
			return Set{}, err
		}
	}
	for _, rule := range c.Rules {
		if err := c.complete(rule); err != nil {
			return Set{}, fmt.Errorf("%s: %w", rule.GetOrigin(), err)
		}
	}
	for _, e := range c.examples {
		if allows(e.rule, e.words) != e.matches {
			return Set{}, fmt.Errorf("%s: the example `%.200s` is in %s", e.rule.GetOrigin(), script.Quote(e.words),
				map[bool]string{true: "match, and does not match", false: "not_match, and does match"}[e.matches])
		}
	}
	return c.Set, nil
}

// complete gives a rule its programs' paths, and holds it to the API's limits.
func (c *compiler) complete(rule *spindlev1.CommandRule) error {
	for _, name := range rule.GetPattern()[0].GetAnyOf() {
		rule.ProgramPaths = append(rule.ProgramPaths, c.programPaths[name]...)
	}
	if err := c.count(append([]string{rule.GetOrigin(), rule.GetJustification()}, rule.GetProgramPaths()...)); err != nil {
		return err
	}
	if invalid, is := errors.AsType[*protovalidate.ValidationError](protovalidate.Validate(rule, protovalidate.WithFailFast())); is {
		violation := invalid.Violations[0].Proto
		return fmt.Errorf("%s: %s", protovalidate.FieldPathString(violation.GetField()), violation.GetMessage())
	}
	return nil
}

func (c *compiler) count(words []string) error {
	const overhead = 16
	for _, word := range words {
		if c.wordBytes += len(word) + overhead; c.wordBytes > maxWordBytes {
			return fmt.Errorf("the rules come to more than %d MiB", maxWordBytes>>20)
		}
	}
	return nil
}

func run(thread *starlark.Thread, file File, translate translator, predeclared starlark.StringDict) error {
	if len(file.Text) > MaxFileBytes {
		return fmt.Errorf("%s is larger than the limit of %d KiB", file.Name, MaxFileBytes>>10)
	}
	parsed, err := (&syntax.FileOptions{TopLevelControl: true, GlobalReassign: true}).Parse(file.Name, file.Text, 0)
	if err != nil {
		return err
	}
	program, err := translate(parsed, predeclared.Has)
	if err != nil {
		return err
	}
	_, err = program.Init(thread, predeclared)
	if failure, is := errors.AsType[*starlark.EvalError](err); is {
		for _, frame := range slices.Backward(failure.CallStack) {
			if frame.Pos.Line > 0 {
				return fmt.Errorf("%s: %w", frame.Pos, err)
			}
		}
	}
	return err
}

// A call is one of a rule file's to a function of ours.
type call struct {
	name, origin string
	args         starlark.Tuple
	keywords     []starlark.Tuple
}

func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.keywords, pairs...)
}

func builtin(name string, do func(call) error) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, keywords []starlark.Tuple) (starlark.Value, error) {
		at := thread.CallFrame(1).Pos
		return starlark.None, do(call{name, fmt.Sprintf("%s:%d", at.Filename(), at.Line), args, keywords})
	})
}

func (c *compiler) prefixRule(called call) error {
	var pattern *starlark.List
	match, notMatch := starlark.NewList(nil), starlark.NewList(nil)
	rule, decision := &spindlev1.CommandRule{Origin: called.origin}, "allow"
	err := called.unpack("pattern", &pattern, "decision??", &decision, "match??", &match, "not_match??", &notMatch, "justification??", &rule.Justification)
	if err != nil {
		return err
	}
	switch rule.Decision = spindlev1.RuleDecision(spindlev1.RuleDecision_value["RULE_DECISION_"+strings.ToUpper(decision)]); {
	case rule.GetDecision() == Undecided:
		return fmt.Errorf("the decision cannot be %.40q: use allow, prompt or forbidden", decision)
	case pattern.Len() == 0:
		return errors.New("the pattern is empty")
	case len(c.Rules) == MaxRules:
		return fmt.Errorf("there are more than %d rules", MaxRules)
	}
	for element := range pattern.Elements() {
		choices, err := c.words(element)
		if err != nil {
			return fmt.Errorf("in the pattern: %w", err)
		}
		rule.Pattern = append(rule.Pattern, &spindlev1.PatternWord{AnyOf: choices})
	}
	c.Rules = append(c.Rules, rule)
	return errors.Join(c.addExamples(rule, match, true), c.addExamples(rule, notMatch, false))
}

func (c *compiler) addExamples(rule *spindlev1.CommandRule, examples *starlark.List, matches bool) error {
	for element := range examples.Elements() {
		words, err := c.words(element)
		if line, isLine := starlark.AsString(element); isLine && err == nil {
			var commands []script.Command
			if commands, err = script.Commands(line); len(commands) > 0 {
				words = commands[0].Texts()
			}
		}
		if err != nil {
			return fmt.Errorf("in an example: %w", err)
		}
		c.examples = append(c.examples, example{rule, words, matches})
	}
	return nil
}

// words reads a string, or a list of them.
func (c *compiler) words(value starlark.Value) (words []string, _ error) {
	list, isList := value.(*starlark.List)
	switch {
	case !isList:
		list = starlark.NewList([]starlark.Value{value})
	case list.Len() == 0:
		return nil, errors.New("a list is empty")
	case list.Len() > maxWords:
		return nil, fmt.Errorf("a list has more than %d words", maxWords)
	}
	for element := range list.Elements() {
		word, isText := starlark.AsString(element)
		if !isText {
			return nil, fmt.Errorf("got a %s, want a string", element.Type())
		}
		words = append(words, word)
	}
	return words, c.count(words)
}

func (c *compiler) hostExecutable(called call) error {
	var name string
	var list *starlark.List
	if err := called.unpack("name", &name, "paths", &list); err != nil {
		return err
	}
	paths, err := c.words(list)
	for _, program := range paths {
		if !path.IsAbs(program) || path.Base(program) != name {
			return fmt.Errorf("%.200q is not an absolute path of %.200q", program, name)
		}
	}
	c.programPaths[name] = paths
	return err
}

func (c *compiler) networkRule(called call) error {
	var host starlark.String
	var protocol, decision, justification string
	if err := called.unpack("host", &host, "protocol", &protocol, "decision", &decision, "justification??", &justification); err != nil {
		return err
	}
	hosts, err := c.words(host)
	switch decision {
	case "deny", "forbidden":
		c.DeniedHosts = append(c.DeniedHosts, hosts...)
	case "allow":
		c.AllowedHosts = append(c.AllowedHosts, hosts...)
	case "prompt":
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s: network_rule with prompt has no effect: any host that is not allowed can be put to an approver", called.origin))
	default:
		return fmt.Errorf("the decision cannot be %.40q: use allow or deny", decision)
	}
	return err
}
