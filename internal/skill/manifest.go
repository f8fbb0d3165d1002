// Package skill knows what a skill is made of: a folder with a SKILL.md, whose front matter names and describes it.
package skill

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// MaxManifestBytes bounds a SKILL.md, which a mention gives to the model whole.
	MaxManifestBytes = 256 << 10

	maxFrontMatterBytes = 32 << 10
	maxNameChars        = 64
	maxDescriptionChars = 1024
	fence               = "---"
)

// pair matches a line of YAML that has a key and the start of its value.
var pair = regexp.MustCompile(`^( *)([\w-]+):[ \t]+(\S.*?)\s*$`)

// Parse describes a skill by the start of its SKILL.md. Its name is defaultName unless that gives one.
func Parse(manifest []byte, defaultName string) (*spindlev1.Skill, error) {
	content, _ := text.FromFile(manifest)
	front, err := frontMatter(content)
	if err != nil {
		return nil, err
	}
	fields, err := decode(front)
	if err != nil {
		var again error
		if fields, again = decode(asPlainText(front)); again != nil {
			return nil, fmt.Errorf("its front matter is not valid YAML: %s", complaint(err))
		}
	}
	metadata, _ := fields.Metadata.(map[string]any)
	short, _ := metadata["short-description"].(string)
	skill := &spindlev1.Skill{
		Name:        cmp.Or(oneLine(fields.Name), oneLine(defaultName)),
		Description: Shorten(oneLine(fields.Description), maxDescriptionChars), ShortDescription: Shorten(oneLine(short), maxDescriptionChars),
	}
	switch {
	case skill.GetName() == "" || utf8.RuneCountInString(skill.GetName()) > maxNameChars:
		return nil, fmt.Errorf("its front matter needs a name of 1 to %d characters", maxNameChars)
	case skill.GetDescription() == "":
		return nil, errors.New("its front matter needs a description")
	}
	return skill, nil
}

// oneLine also takes what YAML's !!binary gives.
func oneLine(value string) string { return text.OneLine(text.FromBytes([]byte(value))) }

// Shorten returns at most limit characters. The last is an ellipsis if it has left any out.
func Shorten(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	} else if limit <= 0 {
		return ""
	}
	return string([]rune(s)[:limit-1]) + "…"
}

// frontMatter keeps the file's line numbers.
func frontMatter(content string) (string, error) {
	var front strings.Builder
	begun := false
	for line := range strings.Lines(text.Head(content, maxFrontMatterBytes)) {
		switch bare := strings.TrimRight(line, " \t\n"); {
		case begun && bare == fence:
			return front.String(), nil
		case begun:
			front.WriteString(line)
		case bare == fence || bare == "":
			begun = bare == fence
			front.WriteByte('\n')
		default:
			return "", errors.New("it must start with a line of ---, a name and a description, and another line of ---")
		}
	}
	if !begun {
		return "", errors.New("it is blank")
	}
	return "", fmt.Errorf("its front matter must end with a line of ---, within %d KiB", maxFrontMatterBytes>>10)
}

type fields struct {
	Name, Description string
	Metadata          any
}

func decode(front string) (decoded fields, _ error) {
	err := yaml.Unmarshal([]byte(front), &decoded)
	return decoded, err
}

// asPlainText rewrites each value as a block of text, in which a colon, a bracket or an @ means nothing.
// It leaves alone those that are blocks already, or are quoted.
func asPlainText(front string) string {
	var out strings.Builder
	within := "" // The indentation from which a line continues a value.
	for line := range strings.Lines(front) {
		if !strings.HasPrefix(line, within) && strings.TrimSpace(line) != "" {
			within = ""
		}
		match := pair.FindStringSubmatch(line)
		if match == nil || within != "" {
			out.WriteString(line)
			continue
		}
		indent, key, value := match[1], match[2], match[3]
		within = indent + " "
		if first := value[0]; first == '#' {
			within = ""
		} else if first != '|' && first != '>' && (first != '"' && first != '\'' || first != value[len(value)-1]) {
			line = indent + key + ": |-\n" + within + value + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}

// ExplicitOnly reports whether a skill's policy keeps it out of the catalog.
func ExplicitOnly(policy []byte) (bool, error) {
	var decoded struct {
		Policy struct {
			Implicit *bool `yaml:"allow_implicit_invocation"`
		}
	}
	content, _ := text.FromFile(policy)
	if err := yaml.Unmarshal([]byte(content), &decoded); err != nil {
		return false, errors.New(complaint(err))
	}
	return decoded.Policy.Implicit != nil && !*decoded.Policy.Implicit, nil
}

// complaint makes one short line of a YAML error.
func complaint(err error) string {
	return Shorten(oneLine(strings.TrimPrefix(err.Error(), "yaml: ")), maxDescriptionChars)
}
