package changes

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	pathpkg "path"
	"strconv"
)

// missing is the size of a blob that its repository does not have.
const missing = -1

// A lender asks git about blobs. The files of one call all have the same entry.lender.
type lender struct {
	tree  Tree
	state *state
}

func (l lender) sizes(ctx context.Context, files []*entry) ([]int64, error) {
	out, err := l.catFile(ctx, "--batch-check", files)
	sizes := make([]int64, len(files))
	for i := range sizes {
		sizes[i], out = cutSize(out)
	}
	return sizes, err
}

// contents returns the blobs that are still there, by id.
func (l lender) contents(ctx context.Context, files []*entry) (map[string][]byte, error) {
	out, err := l.catFile(ctx, "--batch", files)
	blobs := map[string][]byte{}
	for _, e := range files {
		var size int64
		if size, out = cutSize(out); size >= 0 && size < int64(len(out)) {
			blobs[e.id], out = out[:size], out[size+1:]
		}
	}
	return blobs, err
}

func cutSize(out []byte) (int64, []byte) {
	line, rest, _ := bytes.Cut(out, []byte("\n"))
	size, err := strconv.ParseInt(string(line), 10, 64)
	if err != nil {
		return missing, rest
	}
	return size, rest
}

// catFile runs git in an empty repository that sees only the lender's objects.
func (l lender) catFile(ctx context.Context, option string, files []*entry) ([]byte, error) {
	idBytes := len(files[0].id)
	gitDir, err := l.emptyRepository(idBytes)
	if err != nil {
		return nil, err
	}
	ids := make([]byte, 0, len(files)*(2*idBytes+1))
	for _, e := range files {
		ids = append(hex.AppendEncode(ids, []byte(e.id)), '\n')
	}
	out, err := l.tree.Run(ctx, Command{
		Argv: []string{"git", "cat-file", "--buffer", option + "=%(objectsize)"},
		Env: []string{
			"PATH=/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1",
			"GIT_DIR=" + gitDir, "GIT_OBJECT_DIRECTORY=" + files[0].lender,
		},
		Dir:   gitDir,
		Stdin: ids,
	})
	if err == nil && out.ExitCode != 0 {
		err = fmt.Errorf("git cat-file: %s", bytes.TrimSpace(out.Stderr))
	}
	return out.Stdout, err
}

func (l lender) emptyRepository(idBytes int) (string, error) {
	name := "git-" + strconv.Itoa(idBytes)
	dir := pathpkg.Join(l.state.dir, name)
	if readSetting(pathpkg.Join(dir, "HEAD")) != "" {
		return dir, nil
	}
	config := "[core]\n\tbare = true\n"
	if idBytes == longID {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	return dir, errors.Join(
		l.state.files.MkdirAll(name+"/refs", 0o700),
		l.state.write(name+"/config", []byte(config)),
		l.state.write(name+"/HEAD", []byte("ref: refs/heads/main\n")),
	)
}
