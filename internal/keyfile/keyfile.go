// Package keyfile reads and writes the small files that hold keys.
package keyfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/spindle/spindle/internal/text"
)

const maxBytes = 64 << 10

// Read returns the key in a file, less the space around it.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is larger than the limit of %d KiB", path, maxBytes>>10)
	}
	content, _ := text.FromFile(data)
	return strings.TrimSpace(content), err
}

// Write replaces a file whole, with one that only its owner can read, and returns once a power cut cannot undo that.
func Write(path, content string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // There is nothing to remove unless another error is returned.
	if _, err := draft.WriteString(content); err != nil {
		return err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
