package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/rules"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var allowKey = rules.DecisionName(rules.Allow)

// ruleEntries gives each decision an entry, so that a layer's lenient rules can be set aside without its strict ones.
func ruleEntries(by author, all []*spindlev1.CommandRule) (entries []*entry) {
	for _, decision := range []spindlev1.RuleDecision{rules.Allow, rules.Prompt, rules.Forbidden} {
		some := slices.DeleteFunc(slices.Clone(all), func(rule *spindlev1.CommandRule) bool { return rule.GetDecision() != decision })
		if value, has := rulesField.in(&spindlev1.Settings{Rules: some}); has {
			entries = append(entries, &entry{author: by, field: rulesField, key: rules.DecisionName(decision), value: value})
		}
	}
	return entries
}

func showMessage(message protoreflect.Message) string {
	switch held := message.Interface().(type) {
	case *spindlev1.CommandRule:
		return rules.Pattern(held)
	case *spindlev1.Hook:
		return hook.Name(held)
	case *spindlev1.Check:
		return cmp.Or(held.GetName(), held.GetCommand())
	case *spindlev1.HookState:
		return fmt.Sprintf("enabled = %t %s", !hook.Disabled(held), held.GetTrustedHash())
	case *spindlev1.PermissionProfile:
		return strings.TrimSpace("defined " + held.GetDescription())
	case *spindlev1.McpServer:
		return cmp.Or(held.GetUrl(), held.GetCommand(), "amended")
	case *spindlev1.ClientTool:
		return toolname.Of(held)
	default:
		return fmt.Sprint(held)
	}
}

// requireAsking keeps a later layer's rules from excusing commands that a requirement has a person see.
func (c *composition) requireAsking() {
	broken, is := firstBroken(c.requirements, demandsAsking)
	if !is {
		return
	}
	by, why := c.blame(broken)
	for _, e := range c.entries {
		if e.field == rulesField && e.key == allowKey && e.layer > by.layer && e.setAside == "" {
			e.setAside, c.objections = why, append(c.objections, objection{e, why})
		}
	}
	c.gather(rulesField)
}

func parseRuleFile(file *executorv1.ProjectFile) (projectFile, error) {
	source, _ := text.FromFile(file.GetData())
	set, err := rules.CompileUntrusted(rules.File{Name: file.GetPath(), Text: source})
	settings := &spindlev1.Settings{Rules: set.Rules, Permissions: &spindlev1.Permissions{DeniedHosts: set.DeniedHosts}}
	if len(set.AllowedHosts) > 0 {
		set.Warnings = append(set.Warnings, file.GetPath()+": a project's network_rule opens no host")
	}
	return projectFile{settings: settings, warnings: set.Warnings}, err
}
