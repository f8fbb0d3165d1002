// Package imagetest builds images from this machine's programs, and serves them from a registry on loopback.
package imagetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An Entry is a part of a layer.
type Entry struct {
	tar.Header
	Content []byte
}

// File returns a file that anyone may run.
func File(name, content string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755}, []byte(content)}
}

// Folder returns a folder.
func Folder(name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

// Link returns a symbolic link.
func Link(name, to string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}}
}

// HardLink returns another name for a file.
func HardLink(name, to string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: to}}
}

var libraryPath = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// Programs returns some of the system's programs, for /usr/bin and /bin, with the libraries that they load.
func Programs(t testing.TB, names ...string) []Entry {
	t.Helper()
	entries, seen := []Entry{Link("bin", "usr/bin")}, map[string]bool{}
	add := func(name, source string) {
		if !seen[name] {
			content, err := os.ReadFile(source)
			check(t, err)
			entries, seen[name] = append(entries, File(name, string(content))), true
		}
	}
	var programs []string
	for _, name := range names {
		programs = append(programs, path.Join("/usr/bin", name))
		add(path.Join("usr/bin", name), path.Join("/usr/bin", name))
	}
	libraries, err := exec.CommandContext(t.Context(), "ldd", programs...).Output()
	check(t, err)
	for _, found := range libraryPath.FindAllStringSubmatch(string(libraries), -1) {
		add(found[1][1:], found[1])
	}
	return entries
}

// Tree returns all that is in a folder of the host's, under a name.
func Tree(t testing.TB, name, dir string) (entries []Entry) {
	t.Helper()
	found, err := os.ReadDir(dir)
	check(t, err)
	entries = append(entries, Folder(name, 0o755))
	for _, entry := range found {
		inner, source := path.Join(name, entry.Name()), path.Join(dir, entry.Name())
		info, err := entry.Info()
		check(t, err)
		if to, err := os.Readlink(source); err == nil {
			entries = append(entries, Link(inner, to))
		} else if entry.IsDir() {
			entries = append(entries, Tree(t, inner, source)...)
		} else {
			content, err := os.ReadFile(source)
			check(t, err)
			entries = append(entries, Entry{tar.Header{Typeflag: tar.TypeReg, Name: inner, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}, content})
		}
	}
	return entries
}

// Layer returns a gzipped layer whose files are all root's.
func Layer(t testing.TB, entries ...Entry) v1.Layer {
	t.Helper()
	return layer(t, gzip.NoCompression, entries)
}

// DenseLayer is a Layer that is as slow to build and to unpack as real ones are.
func DenseLayer(t testing.TB, entries ...Entry) v1.Layer {
	t.Helper()
	return layer(t, gzip.BestSpeed, entries)
}

func layer(t testing.TB, level int, entries []Entry) v1.Layer {
	var packed bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&packed, level)
	check(t, err)
	archive := tar.NewWriter(compressor)
	for _, entry := range entries {
		if entry.Size = int64(len(entry.Content)); entry.ModTime.IsZero() {
			entry.ModTime = time.Unix(1e9, 0)
		}
		check(t, archive.WriteHeader(&entry.Header))
		_, err := archive.Write(entry.Content)
		check(t, err)
	}
	check(t, archive.Close())
	check(t, compressor.Close())
	return static.NewLayer(packed.Bytes(), types.DockerLayer)
}

// Image returns one for this machine.
func Image(t testing.TB, config v1.Config, layers ...v1.Layer) v1.Image {
	t.Helper()
	return ImageFor(t, runtime.GOARCH, config, layers...)
}

// ImageFor returns one that says it is for an architecture.
func ImageFor(t testing.TB, architecture string, config v1.Config, layers ...v1.Layer) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config})
	check(t, err)
	image, err = mutate.AppendLayers(image, layers...)
	check(t, err)
	return image
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
