package toolchain

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxSettingsBytes is how much of a settings file is read.
const maxSettingsBytes = 256 << 10

// within reports whether path is dir or lies below it. Both are clean, and an empty dir holds nothing.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}

// realPath returns nothing for a path that does not exist.
func realPath(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// linkTarget returns the clean, absolute path that a link names, or nothing.
func linkTarget(link string) string {
	target, err := os.Readlink(link)
	switch {
	case err != nil:
		return ""
	case filepath.IsAbs(target):
		return filepath.Clean(target)
	}
	return filepath.Join(realPath(filepath.Dir(link)), target)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// has reports whether dir has any of the names.
func has(dir string, names ...string) bool {
	return dir != "" && slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// hasPrefixed reports whether dir has an entry which starts with prefix and has inner in it.
func hasPrefixed(dir, prefix, inner string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), prefix) && has(filepath.Join(dir, e.Name()), inner)
	})
}

// head returns the start of a regular file, or nothing.
func head(path string, limit int64) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !filepath.IsAbs(path) {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, limit))
	return strings.TrimPrefix(string(content), "\uFEFF")
}

// settings reads a file whose lines have a name, the separator and a value.
func settings(path, separator string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(head(path, maxSettingsBytes)) {
		if name, value, ok := strings.Cut(strings.ReplaceAll(line, "\t", " "), separator); ok {
			values[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return values
}

func firstWord(text string) string {
	for word := range strings.FieldsSeq(text) {
		return word
	}
	return ""
}
