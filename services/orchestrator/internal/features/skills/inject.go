package skills

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"strings"

	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// maxMentioned bounds the skills that one input brings with it.
const maxMentioned = 16

var skillForm = extension.Form{Kind: "skill", Role: spindlev1.Role_ROLE_USER, Marker: "skill", StandsAlone: true}

// accompany gives the model each skill that an input mentions, or says why not.
func (f feature) accompany(ctx context.Context, turn *extension.Turn, input *spindlev1.Input) (companions []extension.Companion, _ error) {
	mentions := mentionsIn(input.GetParts())
	if len(mentions) == 0 {
		return nil, nil
	}
	offered, err := f.offer(ctx, turn)
	if err != nil {
		return nil, err
	}
	known, given, cwd := newIndex(offered.entries), map[entry]bool{}, "/"
	if len(turn.Sandboxes) > 0 {
		cwd = turn.Sandboxes[0].Environment().GetCwd()
	}
	for _, m := range mentions {
		var companion extension.Companion
		switch matches := known.resolve(m, cwd); {
		case len(matches) == 0 && m.bare, len(matches) == 1 && given[matches[0]]:
			continue
		case len(companions) == maxMentioned:
			return append(companions, refusal(fmt.Sprintf("an input may mention %d skills, so the rest were left out", maxMentioned))), nil
		case len(matches) != 1 || matches[0].disabled:
			companion = refusal(unresolved(m, matches))
		default:
			given[matches[0]] = true
			if companion, err = f.inject(ctx, turn, offered, matches[0]); err != nil {
				return nil, err
			}
		}
		companions = append(companions, companion)
	}
	return companions, nil
}

// refusal tells both the user and the model, which would otherwise guess at what was meant.
func refusal(reason string) extension.Companion {
	return extension.Companion{Form: skillForm, Rendering: extension.Rendering{Text: "Not included: " + reason + ".", Warnings: []string{reason}}}
}

func unresolved(m mention, matches []entry) string {
	switch len(matches) {
	case 0:
		return fmt.Sprintf("there is no skill %q", cmp.Or(m.name, m.path))
	case 1:
		return fmt.Sprintf("the skill %q is disabled by the setting skills.disabled", matches[0].GetName())
	}
	choices := make([]string, min(len(matches), maxMentioned))
	for i := range choices {
		choices[i] = fmt.Sprintf("[$%s](%s)%s", m.name, matches[i].GetPath(), matches[i].origin)
	}
	return fmt.Sprintf("$%s is ambiguous, as %d skills have that name: write %s", m.name, len(matches), strings.Join(choices, " or "))
}

// inject fails only as the turn must. A file that cannot be read is a refusal.
func (f feature) inject(ctx context.Context, turn *extension.Turn, offered *offer, e entry) (extension.Companion, error) {
	var data []byte
	var err error
	if len(turn.Sandboxes) == 0 {
		data, err = f.library.Manifest(ctx, offered.set, e.Skill)
	} else if data, err = readIn(ctx, turn, e); err != nil && !fault.Is(err, fault.KindInvalid) {
		return extension.Companion{}, err
	}
	if err != nil {
		return refusal(fmt.Sprintf("the skill %q cannot be read: %v", e.GetName(), err)), ctx.Err()
	}
	content, lossy := text.FromFile(data)
	companion := extension.Companion{Form: skillForm}
	companion.Text = fmt.Sprintf("<name>%s</name>\n<path>%s</path>\n%s", html.EscapeString(e.GetName()), html.EscapeString(e.GetPath()+e.origin), strings.TrimSpace(content))
	if lossy {
		companion.Warnings = []string{e.GetPath() + e.origin + " " + text.NotUTF8}
	}
	return companion, nil
}

func readIn(ctx context.Context, turn *extension.Turn, e entry) ([]byte, error) {
	in, err := turn.Sandboxes.Select(e.GetEnvironmentId())
	if err != nil {
		return nil, err
	}
	return in.ReadFile(ctx, e.GetPath(), skill.MaxManifestBytes)
}
