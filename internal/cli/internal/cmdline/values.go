// Package cmdline reads what a command is given: in arguments, flags, variables and standard input.
package cmdline

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/config/recordfile"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// ExistingPaths makes a flag's paths absolute, and refuses one that is not there.
func ExistingPaths(flag string, paths []string) ([]string, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return nil, exit.BadPath(flag, err)
		}
	}
	return AbsolutePaths(paths)
}

// AbsolutePaths starts each relative one at the current folder.
func AbsolutePaths(paths []string) (absolute []string, _ error) {
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		absolute = append(absolute, path)
	}
	return absolute, nil
}

// Agent reads NAME or NAME@VERSION.
func Agent(given string) (*spindlev1.AgentChoice, error) {
	name, suffix, pinned := strings.Cut(given, "@")
	version, err := strconv.ParseInt(suffix, 10, 64)
	if name == "" || pinned && (err != nil || version < 1) {
		return nil, exit.Usage.Errorf("the agent is %q: use NAME or NAME@VERSION, such as reviewer@2", given)
	}
	return &spindlev1.AgentChoice{Name: name, Version: version}, nil
}

// Time reads a flag's date, time or duration ago. One that is empty gives nil.
func Time(flag, given string) (*timestamppb.Timestamp, error) {
	if given == "" {
		return nil, nil
	}
	if ago, err := recordfile.ParseDuration(given); err == nil {
		return timestamppb.New(time.Now().Add(-ago)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, given); err == nil {
			return timestamppb.New(at), nil
		}
	}
	return nil, exit.Usage.Errorf("%s is %q: use a date, an RFC 3339 time, or a duration such as 2h or 7d", flag, given)
}

// Enum reads a flag's value. One that is empty gives zero.
func Enum[Value enum.Type](flag, given string) (none Value, _ error) {
	number, err := recordfile.ParseEnum(none.Descriptor(), given)
	if err != nil && given != "" {
		return none, exit.Usage.Errorf("%s %w", flag, err)
	}
	return Value(number), nil
}

// AddRuleFiles adds what some rule files say to settings, and prints their warnings.
func AddRuleFiles(to *spindlev1.Settings, paths []string) error {
	warnings, err := settingsfile.AddRuleFiles(to, paths...)
	for _, warning := range warnings {
		output.Warn(warning)
	}
	return exit.Usage.Wrap(err)
}

// Arg returns the argument at an index, or nothing if there are fewer.
func Arg(args []string, index int) string {
	if index < len(args) {
		return args[index]
	}
	return ""
}
