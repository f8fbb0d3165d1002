package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spindle/spindle/services/executor/internal/durable"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

// WriteFile puts a file in place whole, making its folders.
func (d *Dir) WriteFile(path string, data []byte, mode fs.FileMode) error {
	return d.write(path, data, mode, false)
}

// WriteRecord is WriteFile for JSON. A synced record outlasts a power cut. On a full disk it overwrites
// the old one in place, which needs no room as long as it stays within that one's blocks.
func (d *Dir) WriteRecord(path string, record any, synced bool) error {
	data, err := json.Marshal(record)
	if err == nil {
		err = d.write(path, data, 0o600, synced)
	}
	if fault.IsDiskFull(err) && overwrite(path, data) == nil {
		return nil
	}
	return err
}

// overwrite pads with spaces, so that one write does it all.
func overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_SYNC, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		_, err = file.Write(append(data, bytes.Repeat([]byte(" "), max(int(info.Size())-len(data), 0))...))
	}
	return err
}

func (d *Dir) write(path string, data []byte, mode fs.FileMode, synced bool) error {
	file, err := os.CreateTemp(d.scratch(), "")
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && synced {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Chmod(mode), file.Close(), os.MkdirAll(filepath.Dir(path), 0o700)); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // The next start would remove it too.
	} else if synced {
		err = durable.Sync(filepath.Dir(path))
	}
	return err
}
