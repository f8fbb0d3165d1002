package settingsfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// ErrNoSetting reports a key that a file of settings would not act on.
var ErrNoSetting = errors.New("is not a setting")

// Override returns the settings of a file that has only one dotted key. `dir` is a Reader's Dir. Its errors start with the key.
func Override(dir, key string, value any) (*spindlev1.Settings, error) {
	settings, ignored, err := OverrideTable(dir, key, value)
	if len(ignored) > 0 {
		return nil, fmt.Errorf("%s %w", key, ErrNoSetting)
	}
	return settings, err
}

// OverrideTable is Override for a value that has keys of its own. It returns those that are no settings.
func OverrideTable(dir, key string, value any) (settings *spindlev1.Settings, ignored []string, _ error) {
	r := Reader{Dir: dir}
	if err := tomlfile.ReadKey(key, value, func(table tomlfile.Table) {
		settings = r.Settings(table)
		for _, warning := range r.Ignored(table) {
			_, remark, _ := strings.Cut(warning, ": ")
			name, _, _ := strings.Cut(remark, " is ignored")
			ignored = append(ignored, name)
		}
	}); err != nil {
		return nil, nil, err
	}
	return settings, ignored, nil
}

// ParseValue reads a value as TOML or, if it is not that, as bare text.
func ParseValue(text string) any {
	var parsed map[string]any
	if toml.Unmarshal([]byte("value = "+text), &parsed) != nil || len(parsed) != 1 {
		return text
	}
	return parsed["value"]
}
