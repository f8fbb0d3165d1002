package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spindle/spindle/services/executor/internal/fault"
)

const ballastBytes = 256 << 10

// WriteFile puts a file in place whole, making its folders.
func (d *Dir) WriteFile(path string, data []byte, mode fs.FileMode) error {
	return d.write(path, data, mode, false)
}

// WriteRecord is WriteFile for a small file that is worth the ballast. A synced one outlasts a power cut.
func (d *Dir) WriteRecord(path string, data []byte, synced bool) error {
	err := d.write(path, data, 0o600, synced)
	if fault.IsDiskFull(err) && os.Remove(d.ballast()) == nil {
		err = d.write(path, data, 0o600, synced)
	}
	return err
}

func (d *Dir) ballast() string { return filepath.Join(d.Path, "ballast") }

// KeepBallast sets room aside for WriteRecord, unless there is some.
func (d *Dir) KeepBallast() error {
	if _, err := os.Stat(d.ballast()); err == nil {
		return nil
	}
	return d.WriteFile(d.ballast(), make([]byte, ballastBytes), 0o600)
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
		err = syncDir(filepath.Dir(path))
	}
	return err
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
