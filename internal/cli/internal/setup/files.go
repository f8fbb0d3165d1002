package setup

import (
	"context"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
)

// readSettingsFile refuses a key that it does not know, since such a file is written for Spindle alone.
func readSettingsFile[Content any](path string, read func(*settingsfile.Reader, tomlfile.Table) Content) (content Content, _ error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return content, err
	}
	doc, err := tomlfile.Open(path)
	if err != nil {
		return content, exit.Usage.Wrap(err)
	}
	reader := &settingsfile.Reader{Dir: dir}
	content = read(reader, doc.Table)
	reader.Refuse(doc.Table)
	for _, warning := range reader.Warnings() {
		output.Warn(warning)
	}
	return content, exit.Usage.Wrap(doc.Err())
}

// printSettingsFile prints some content of an answer as a file.
func printSettingsFile(ctx context.Context, answer proto.Message, heading string, content proto.Message) error {
	encoded, err := settingsfile.Marshal(content)
	if err != nil {
		return err
	}
	return output.File(ctx, answer, heading, encoded)
}
