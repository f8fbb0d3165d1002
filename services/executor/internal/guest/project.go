package guest

import (
	"context"
	"encoding/json"
	"os"
	pathpkg "path"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// instructionNames are in order of precedence.
var instructionNames = []string{"AGENTS.override.md", "AGENTS.md"}

// projectFolders lead down to the working folder, from the nearest that has a .git or else from the workspace's root.
func projectFolders(place wire.Place) []string {
	folders := []string{place.Cwd}
	for dir := place.Cwd; len(dir) > max(len(place.Root), 1) && !exists(dir+"/.git"); {
		dir = pathpkg.Dir(dir)
		folders = append(folders, dir)
	}
	slices.Reverse(folders)
	return folders
}

func readChain(query wire.ChainQuery) (files []wire.Instruction, _ error) {
	for _, dir := range projectFolders(query.Place) {
		for _, name := range query.Names {
			file := wire.Instruction{Path: pathpkg.Join(dir, name)}
			if !exists(file.Path) {
				continue
			}
			var err error
			if file.Data, file.Size, err = readStart(file.Path, query.MaxBytes); err != nil {
				file.Data, file.Error = nil, err.Error()
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// exists is true also of a link that leads nowhere.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func readInstructions(query wire.InstructionQuery) ([]wire.Instruction, error) {
	var files []wire.Instruction
	for _, dir := range projectFolders(query.Place) {
		at := slices.IndexFunc(instructionNames, func(name string) bool { return exists(dir + "/" + name) })
		if at < 0 {
			continue
		}
		file := wire.Instruction{Path: pathpkg.Join(dir, instructionNames[at])}
		var err error
		if file.Data, file.Size, err = readStart(file.Path, query.MaxBytes); err != nil {
			file.Data, file.Error = nil, err.Error()
		}
		files = append(files, file)
	}
	return files, nil
}

// startSurvey registers a survey before the next request, which may abandon it, is read.
func (g *guest) startSurvey(request wire.Frame) {
	ctx, cancel := context.WithTimeout(context.Background(), changesTimeout)
	g.surveys.Store(request.ID, cancel)
	go serve(g, request, wire.Survey, func(place wire.Place) (changes.Survey, error) {
		defer g.surveys.Delete(request.ID)
		defer cancel()
		return changes.Inspect(ctx, projectFolders(place)[0], g.env), nil
	})
}

func (g *guest) abandon(request wire.Frame) {
	var id uint32
	_ = json.Unmarshal(request.Body, &id) // No survey has the id zero.
	if cancel, running := g.surveys.Load(id); running {
		cancel.(context.CancelFunc)()
	}
}
