package settings

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const (
	projectFileName  = ".codex/config.toml"
	projectRuleNames = ".codex/rules/*.rules"
	projectRoleNames = ".codex/agents/*.toml"
	// maxProjectBytes bounds each of a project's files, and its config and rules together. A model can write them, and parsing takes the orchestrator's time.
	maxProjectBytes     = 64 << 10
	maxProjectRoleBytes = 256 << 10
	maxParsedBytes      = 512 << 10
	maxProjectWarnings  = 8
	maxComplaintBytes   = 1024
)

// A Project reads the files of a turn's first environment.
type Project interface {
	Environment() *spindlev1.Environment
	ReadChain(ctx context.Context, maxBytes int64, names ...string) ([]*executorv1.ProjectFile, error)
}

// A project is the project's layer.
type project struct {
	files []projectFile
	// without are the settings that the turn would have with no project.
	without *spindlev1.Settings
	// pinProvider keeps out the files' models, one of which has been found to choose a provider.
	pinProvider bool
}

type projectFile struct {
	source   *spindlev1.InstructionSource
	settings *spindlev1.Settings
	warnings []string
}

// projectsOwn are the settings that a project may choose freely. One that is not named here or in vet is not its to set.
var projectsOwn = []string{
	"reasoning_effort", "base_instructions", "developer_instructions", "user_instructions", "timezone", "project_doc_max_bytes",
	"project_doc_fallback_filenames", "skills", "model_context_window", "model_auto_compact_token_limit", "tool_output_token_limit", "compact_prompt",
}

func failTurn(format string, args ...any) error {
	return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION, format, args...)
}

// An allowance is the room that a project's files of one kind have together.
type allowance struct {
	of         string
	most, used int64
	// loss says what goes with a broken file. If it is empty, the turn cannot do without the file.
	loss string
}

// admit parses a file if there is room for it. A broken one takes its room too, since it has taken its time.
func (a *allowance) admit(file *executorv1.ProjectFile, parse projectParser) (projectFile, error) {
	switch {
	case file.GetError() != "":
		return projectFile{}, fmt.Errorf("%s cannot be read: %s", file.GetPath(), file.GetError())
	case a.used+file.GetSize() > a.most:
		return projectFile{}, fmt.Errorf("%s is too large: a project's %s may have %d KiB together", file.GetPath(), a.of, a.most>>10)
	case file.GetSize() > maxProjectBytes:
		return projectFile{}, fmt.Errorf("%s is too large: a project's file may have %d KiB", file.GetPath(), maxProjectBytes>>10)
	}
	a.used += file.GetSize()
	return parseProjectFile(file, parse)
}

type projectParser func(*executorv1.ProjectFile) (projectFile, error)

func parseProject(environmentID string, read []*executorv1.ProjectFile) (files []projectFile, _ error) {
	var (
		config     = &allowance{of: "config and rule files", most: maxProjectBytes}
		hooks      = &allowance{of: "hook files", most: maxProjectBytes, loss: "a project's hooks are not run"}
		roles      = &allowance{of: "role files", most: maxProjectRoleBytes, loss: "a project's role is left out"}
		parsedSize int
	)
	for _, file := range read {
		room, parse := config, parseRuleFile
		switch name, roleFolder := file.GetPath(), path.Dir(projectRoleNames); {
		case strings.HasSuffix(path.Dir(name), roleFolder), strings.HasSuffix(name, roleFolder): // A folder stands for files that it cannot give.
			room, parse = roles, parseRoleFile
		case strings.HasSuffix(name, projectHooksName):
			room, parse = hooks, parseHooksFile
		case strings.HasSuffix(name, ".toml"):
			parse = parseConfigFile
		}
		source := &spindlev1.InstructionSource{
			Path: file.GetPath(), EnvironmentId: environmentID, Kind: "config",
			Use: spindlev1.InstructionUse_INSTRUCTION_USE_USED, Size: file.GetSize(), UsedBytes: file.GetSize(),
		}
		parsed, err := room.admit(file, parse)
		switch {
		case err != nil && room.loss == "":
			return nil, failTurn("%s", complaint(err.Error()))
		case err != nil:
			source.Use, source.Reason, source.UsedBytes = spindlev1.InstructionUse_INSTRUCTION_USE_SKIPPED, complaint(err.Error()), 0
			parsed = projectFile{settings: &spindlev1.Settings{}, warnings: []string{room.loss + ": " + source.GetReason()}}
		case room == config:
			if parsedSize += proto.Size(parsed.settings); parsedSize > maxParsedBytes {
				return nil, failTurn("%s: a project's rules may come to %d KiB together", file.GetPath(), maxParsedBytes>>10)
			}
		}
		describeRoles(parsed, files)
		parsed.source = source
		files = append(files, parsed)
	}
	return files, nil
}

func parseProjectFile(file *executorv1.ProjectFile, parse projectParser) (projectFile, error) {
	parsed, err := parse(file)
	if err != nil {
		return parsed, err
	}
	parsed.warnings = parsed.warnings[:min(len(parsed.warnings), maxProjectWarnings)]
	for i, warning := range parsed.warnings {
		parsed.warnings[i] = complaint(warning)
	}
	if err := cmp.Or(protovalidate.Validate(parsed.settings, protovalidate.WithFailFast()), checkPatterns(parsed.settings)); err != nil {
		return parsed, fmt.Errorf("%s: %w", file.GetPath(), err)
	}
	return parsed, nil
}

func parseConfigFile(file *executorv1.ProjectFile) (projectFile, error) {
	doc, err := tomlfile.Parse(file.GetPath(), bytes.NewReader(file.GetData()))
	if err != nil {
		return projectFile{}, err
	}
	var reader settingsfile.Reader // It has no folder, and so opens no file.
	settings := reader.Settings(doc.Table)
	return projectFile{settings: settings, warnings: reader.Ignored(doc.Table)}, doc.Err()
}

// complaint makes text that quotes a file fit for the log.
func complaint(about string) string {
	return text.Head(text.FromBytes([]byte(about)), maxComplaintBytes)
}

// layProject vets a permission profile's values like the file's own, so it narrows what earlier layers permit and replaces nothing.
func (c *composition) layProject(file projectFile) error {
	by := author{spindlev1.Layer_LAYER_PROJECT, file.source.GetPath()}
	profile, err := c.profileOf(layer{by, file.settings})
	if err != nil {
		return fault.New(fault.KindInvalid, "%s: %s", by.origin, err)
	}
	if profile.settings != nil {
		c.apply(profile.author, nil, c.vetted(profile))
	}
	entries := c.vetted(layer{by, file.settings})
	// To clear most settings could widen them, back to their defaults.
	cleared := slices.DeleteFunc(slices.Clone(file.settings.GetClear()), func(path string) bool {
		narrows := path == hostsField.path || path == writablePathsField.path || path == readablePathsField.path
		if !narrows && len(c.warnings) < maxProjectWarnings {
			c.warnings = append(c.warnings, fmt.Sprintf("%s cannot clear %q", by, path))
		}
		return !narrows
	})
	c.warnings = append(c.warnings, file.warnings...)
	c.lay(by, cleared, entries)
	return nil
}

func (c *composition) vetted(l layer) []*entry {
	// Its permission profiles are not for later layers, which would take them unvetted.
	entries := slices.DeleteFunc(entriesOf(l.author, l.settings), func(e *entry) bool { return e.field == profileField || e.field.path == "permission_profiles" })
	for _, e := range entries {
		if e.setAside = c.vet(e, l.settings); e.setAside != "" {
			c.objections = append(c.objections, objection{e, e.setAside})
		}
	}
	return entries
}

// vet says why a project may not have its value for a field, if it may not.
func (c *composition) vet(e *entry, wanted *spindlev1.Settings) string {
	const widens = "a project can only narrow its permissions and approvals"
	f, held, asked := e.field, c.merged.GetPermissions(), wanted.GetPermissions()
	// A path below one that is held could be a link to anywhere.
	among := func(paths []string, held ...[]string) bool {
		return !slices.ContainsFunc(paths, func(path string) bool { return !slices.Contains(slices.Concat(held...), path) })
	}
	switch {
	case f == providerField, f == modelField:
		return unless(f == modelField && !c.project.pinProvider, "a project cannot choose a provider")
	case f == checksField: // They would run commands that nobody has trusted.
		return "it is not a project's to set"
	case f.addsUp():
		return unless(e.key != allowKey, widens)
	case f == sandboxModeField:
		return unless(asked.GetSandboxMode() <= permission.Mode(held), widens)
	case f == hostsField:
		return unless(permission.HostsCover(held.GetAllowedHosts(), asked.GetAllowedHosts()), widens)
	case f == writablePathsField:
		return unless(among(asked.GetWritablePaths(), held.GetWritablePaths()), widens)
	case f == readablePathsField:
		return unless(among(asked.GetReadablePaths(), held.GetReadablePaths()), widens)
	case f.within("approvals"):
		if broken, is := againstApprovals(c.requirements, wanted.GetApprovals()); is {
			_, why := c.blame(broken)
			return why
		}
		return unless(permission.NarrowsApprovals(wanted.GetApprovals(), c.project.without.GetApprovals()), widens)
	case f.path == "allow_login_shell":
		return unless(!wanted.GetAllowLoginShell(), widens)
	case f.within(limitsGroup):
		return unless(!e.lifts(c.project.without), "a project can only lower its limits")
	case f == hookSwitchField:
		return unless(e.value.Bool() && !HooksOff(c.project.without), "it is not a project's to set")
	case f == pluginSwitchField, f == pluginsField: // Their hooks may be guards.
		return "it is not a project's to set"
	case f.within("features"):
		return unless(!e.value.Bool(), "a project can only switch features off")
	case f.within("agents"):
		return vetAgents(e, c.project.without)
	case f == mcpServersField:
		return c.vetMcpServer(e)
	case f == webSearchField, f.within("web_search_options"):
		return vetSearch(f, wanted, c.project.without)
	case f.path == "ask_user":
		return unless(!wanted.GetAskUser(), "a project cannot make a turn wait for a person")
	}
	return unless(slices.ContainsFunc(projectsOwn, f.within), "it is not a project's to set")
}
