package settingsfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/rules"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// RuleFiles lists those of a folder, which need not exist.
func RuleFiles(dir string) (paths []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".rules") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// AddRuleFiles adds what some rule files say to a layer. After an error it has added nothing.
func AddRuleFiles(to *spindlev1.Settings, paths ...string) (warnings []string, _ error) {
	var files []rules.File
	for _, path := range paths {
		data, err := readStart(path, rules.MaxFileBytes+1)
		if err != nil {
			return nil, err
		}
		source, _ := text.FromFile(data)
		if len(data) > rules.MaxFileBytes {
			source = string(data) // Its text could be short enough to pass for the whole.
		}
		files = append(files, rules.File{Name: filepath.Base(path), Text: source})
	}
	set, err := rules.Compile(files...)
	if to.Rules = append(to.Rules, set.Rules...); len(set.DeniedHosts) > 0 {
		permissionsOf(to).DeniedHosts = union(to.GetPermissions().GetDeniedHosts(), set.DeniedHosts)
	}
	switch own := to.GetPermissions().GetAllowedHosts(); {
	case len(set.AllowedHosts) == 0:
	case len(own) == 0 && to.GetDefaultPermissions() != "": // They would take the place of its hosts.
		set.Warnings = append(set.Warnings, fmt.Sprintf("network_rule opens no host beside a permission profile: put %.200q in its domains", set.AllowedHosts[0]))
	default:
		permissionsOf(to).AllowedHosts = union(own, set.AllowedHosts)
	}
	return set.Warnings, err
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func readStart(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New(path + " is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func permissionsOf(settings *spindlev1.Settings) *spindlev1.Permissions {
	if settings.GetPermissions() == nil {
		settings.Permissions = &spindlev1.Permissions{}
	}
	return settings.GetPermissions()
}

// rules reads [rules], in the form of Codex's requirements, and the rule files that it names.
func (r *Reader) rules(parent tomlfile.Table, into *spindlev1.Settings) {
	table := parent.Table("rules")
	defer refuseUnread(table) // A rule that is passed over would forbid nothing.
	for _, entry := range table.Tables("prefix_rules") {
		rule := &spindlev1.CommandRule{}
		r.message(entry, rule, "pattern")
		for _, word := range entry.Tables("pattern") {
			choices := word.Texts("any_of")
			if word.Has("token") {
				choices = append(choices, word.Text("token"))
			}
			rule.Pattern = append(rule.Pattern, &spindlev1.PatternWord{AnyOf: choices})
			refuseUnread(word)
		}
		if !entry.Has("decision") {
			entry.Fail("decision", "must be allow, prompt or forbidden")
		}
		refuseUnread(entry)
		check(entry, "pattern", rule)
		into.Rules = append(into.Rules, rule)
	}
	if r.Dir != "" && table.Has("files") {
		var paths []string
		for _, name := range table.Texts("files") {
			paths = append(paths, r.path(name))
		}
		warnings, err := AddRuleFiles(into, paths...)
		if r.warnings = append(r.warnings, warnings...); err != nil {
			table.Fail("files", "cannot be used: %v", err)
		}
	}
	check(parent, "rules", into, into.ProtoReflect().Descriptor().Fields().ByName("rules"))
}
