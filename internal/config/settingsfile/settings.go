package settingsfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // So that every machine knows the same zones.

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// MaxInstructionBytes is the API's limit for each kind of instructions.
const MaxInstructionBytes = 256 << 10

// codexKeys are Codex's names for some fields.
var codexKeys = map[protoreflect.FullName]string{
	"spindle.v1.Settings.reasoning_effort":    "model_reasoning_effort",
	"spindle.v1.Settings.base_instructions":   "instructions",
	"spindle.v1.Settings.permission_profiles": "permissions",
	"spindle.v1.Approvals.policy":             "approval_policy",
	"spindle.v1.AgentRole.reasoning_effort":   "model_reasoning_effort",
}

// KeyOf returns the key that sets a field.
func KeyOf(field protoreflect.FieldDescriptor) string {
	if key, renamed := codexKeys[field.FullName()]; renamed {
		return key
	}
	return field.TextName()
}

// Settings reads one layer. The fields of its permissions are keys of the table itself.
func (r *Reader) Settings(table tomlfile.Table) *spindlev1.Settings {
	settings := &spindlev1.Settings{}
	r.message(table, settings, "permissions", "approvals", "skills", "rules", "permission_profiles", "mcp_servers", "features", "agents", "hooks", "hook_states", "plugins")
	if err := CheckZone(settings.GetTimezone()); err != nil {
		table.Fail("timezone", "%v", err)
	}
	if err := CheckTime(settings.GetCurrentTime()); err != nil {
		table.Fail("current_time", "%v", err)
	}
	r.permissions(table, settings)
	if table.Has("permissions") {
		settings.PermissionProfiles = r.permissionProfiles(table.Table("permissions"))
	}
	if table.Has("rules") {
		r.rules(table, settings)
	}
	if table.Has("approval_policy") {
		settings.Approvals = r.approvals(table)
	}
	if table.Has("skills") {
		settings.Skills = r.skills(r.enter(table, "skills"))
	}
	if table.Has("hooks") {
		r.hooks(table, settings)
	}
	if table.Has("mcp_servers") {
		settings.McpServers = r.McpServers(table.Table("mcp_servers"))
	}
	if table.Has("plugins") {
		r.plugins(table, settings)
	}
	if table.Has("agents") {
		settings.Agents = r.agents(r.enter(table, "agents"))
	}
	if table.Has("features") {
		r.features(r.enter(table, "features"), settings)
	}
	r.codexSearch(table, settings)
	if r.Dir != "" && table.Has("model_instructions_file") {
		var err error
		if settings.BaseInstructions, err = ReadInstructions(r.path(table.Text("model_instructions_file"))); err != nil {
			table.Fail("model_instructions_file", "cannot be used: %v", err)
		}
	}
	return settings
}

// path resolves a name that a file gives.
func (r *Reader) path(name string) string {
	if name = r.home(name); r.Dir == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.Dir, name)
}

// home expands a leading "~/".
func (r *Reader) home(name string) string {
	if home, err := os.UserHomeDir(); err == nil && r.Dir != "" && strings.HasPrefix(name, "~/") {
		return filepath.Join(home, name[1:])
	}
	return name
}

// approvals reads a policy's name, or { granular = { ... } }.
func (r *Reader) approvals(table tomlfile.Table) *spindlev1.Approvals {
	const key = "approval_policy"
	approvals := &spindlev1.Approvals{}
	if _, isTable := table.Values()[key].(map[string]any); isTable {
		policy := r.enter(table, key)
		if !policy.Has("granular") {
			table.Fail(key, "must be a name, or { granular = { sandbox_approval = true, request_permissions = true } }")
		}
		r.message(r.enter(policy, "granular"), approvals, "policy")
		approvals.Policy = spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR
		return approvals
	}
	if table.Text(key) == "on-failure" { // Older files have it.
		return &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST}
	}
	r.message(table, approvals, "sandbox_approval", "request_permissions", "rules", "mcp_elicitations")
	if approvals.GetPolicy() == spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR {
		approvals.SandboxApproval, approvals.RequestPermissions, approvals.Rules, approvals.McpElicitations = true, true, true, true
	}
	return approvals
}

func (r *Reader) skills(table tomlfile.Table) *spindlev1.SkillSettings {
	skills := &spindlev1.SkillSettings{}
	r.message(table, skills)
	for _, skill := range table.Tables("config") {
		r.inner = append(r.inner, skill)
		name := skill.Text("name")
		if skill.Has("path") == skill.Has("name") {
			skill.Fail("name", "or path must be set, and not both")
		} else if skill.Has("path") {
			name = r.path(skill.Text("path"))
		}
		if skill.Has("enabled") && !skill.Bool("enabled") {
			skills.Disabled = append(skills.Disabled, name)
		}
	}
	check(table, "config", skills)
	return skills
}

// CheckZone takes the name of a time zone, or none. Its error completes a sentence about the setting.
func CheckZone(name string) error {
	if _, err := time.LoadLocation(name); err != nil || name == "Local" {
		return fmt.Errorf("cannot be %q: use an IANA name such as Europe/Paris", name)
	}
	return nil
}

// CheckTime is CheckZone for a time, or none.
func CheckTime(given string) error {
	if _, err := time.Parse(time.RFC3339, given); err != nil && given != "" {
		return fmt.Errorf("cannot be %q: use a time such as 2030-01-02T15:04:05Z", given)
	}
	return nil
}

// ReadInstructions returns the text of a file in UTF-8, or in UTF-16 with a byte order mark.
func ReadInstructions(path string) (string, error) {
	data, err := readStart(path, 2*MaxInstructionBytes+4) // UTF-16 takes at most twice the bytes.
	if err != nil {
		return "", err
	}
	content, _ := text.FromFile(data)
	if len(content) > MaxInstructionBytes {
		return "", fmt.Errorf("%s is larger than the limit of %d KiB", path, MaxInstructionBytes>>10)
	}
	return content, nil
}
