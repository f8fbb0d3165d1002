package translate

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Parts reads a user's message.
func Parts(input []wire.UserInput) ([]*spindlev1.Part, error) {
	parts := make([]*spindlev1.Part, 0, len(input))
	for i, piece := range input {
		switch piece.Type {
		case "text":
			if piece.Text != "" {
				parts = append(parts, &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: piece.Text}})
			}
		case "image":
			data, err := dataOf(piece.URL)
			if err != nil {
				return nil, fmt.Errorf("input[%d]: %w", i, err)
			}
			image := &spindlev1.Attachment{Data: data, OriginalDetail: piece.Detail == "original"}
			parts = append(parts, &spindlev1.Part{Kind: &spindlev1.Part_Image{Image: image}})
		case "mention":
			parts = append(parts, &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: piece.Path}})
		case "skill":
			parts = append(parts, &spindlev1.Part{Kind: &spindlev1.Part_Skill{Skill: &spindlev1.SkillMention{Name: piece.Name, Path: piece.Path}}})
		case "localImage":
			return nil, fmt.Errorf("input[%d]: the server cannot read %q from the client's disk: send the image as a data: URL", i, piece.Path)
		default:
			return nil, fmt.Errorf("input[%d]: the type %q is not supported: send text, an image or a skill", i, piece.Type)
		}
	}
	return parts, nil
}

func dataOf(url string) ([]byte, error) {
	header, encoded, _ := strings.Cut(url, ",")
	if !strings.HasPrefix(header, "data:") || !strings.HasSuffix(header, ";base64") {
		return nil, errors.New("an image must be a data: URL in base64, as the server fetches nothing")
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, fmt.Errorf("the image's URL has %w", err)
	}
	return data, nil
}

// userInput shows an image by its path in the API, so that history stays small.
func userInput(threadID string, parts []*spindlev1.Part) []wire.UserInput {
	input := make([]wire.UserInput, 0, len(parts))
	for _, part := range parts {
		switch {
		case part.GetImage() != nil:
			input = append(input, wire.UserInput{Type: "image", URL: "/v1/threads/" + threadID + "/blobs/" + part.GetImage().GetSha256()})
		case part.GetFile() != nil:
			input = append(input, wire.UserInput{Type: "text", Text: "[file " + part.GetFile().GetPath() + "]"})
		case part.GetSkill() != nil: // A client needs both fields.
			name, path := part.GetSkill().GetName(), part.GetSkill().GetPath()
			input = append(input, wire.UserInput{Type: "skill", Name: cmp.Or(name, path, "?"), Path: cmp.Or(path, name, "?")})
		case part.GetText() != "":
			input = append(input, wire.UserInput{Type: "text", Text: part.GetText()})
		}
	}
	return input
}
