package thread

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/project"
)

// chainRequest is what ReadChainRequest and ReadProjectRequest have in common.
type chainRequest interface {
	GetScope() *executorv1.Scope
	GetNames() []string
	GetMaxBytes() int64
}

func queryOf(request chainRequest) project.Query {
	return project.Query{Place: placeOf(request.GetScope()), Names: request.GetNames(), MaxBytes: readLimit(request.GetMaxBytes())}
}

// ReadChain reads the files of some names, from the project's root down to the working folder.
func (r *Registry) ReadChain(ctx context.Context, request *executorv1.ReadChainRequest) ([]*executorv1.ProjectFile, error) {
	return inBox(ctx, r, request.GetScope(), takeUnlessEnded(ctx), func(b *box) ([]*executorv1.ProjectFile, error) {
		found, err := b.Chain(ctx, queryOf(request))
		return projectFiles(found), err
	})
}

// ReadProject reads a project's instructions and skills.
func (r *Registry) ReadProject(ctx context.Context, request *executorv1.ReadProjectRequest) (*executorv1.ReadProjectResponse, error) {
	return inBox(ctx, r, request.GetScope(), takeUnlessEnded(ctx), func(b *box) (*executorv1.ReadProjectResponse, error) {
		found, err := b.Project(ctx, project.Request{Query: queryOf(request), Known: request.GetKnownDigest()})
		response := &executorv1.ReadProjectResponse{Digest: found.Digest, Instructions: projectFiles(found.Instructions), CwdError: found.CwdError}
		for _, skill := range found.Skills {
			response.Skills = append(response.Skills, &executorv1.ProjectSkill{Manifest: projectFile(&skill.Manifest), Policy: projectFile(skill.Policy)})
		}
		return response, err
	})
}

func projectFiles(found []project.File) (files []*executorv1.ProjectFile) {
	for _, file := range found {
		files = append(files, projectFile(&file))
	}
	return files
}

// projectFile takes strings that have come through JSON, and so are valid UTF-8.
func projectFile(file *project.File) *executorv1.ProjectFile {
	if file == nil {
		return nil
	}
	return &executorv1.ProjectFile{Path: file.Path, Data: file.Data, Size: file.Size, Error: file.Error}
}

// HoldSkills keeps a set of skills for a thread, and returns those of its folders that are not here.
func (r *Registry) HoldSkills(request *executorv1.HoldSkillsRequest) (missing []string, err error) {
	t, err := r.asOwner(request.GetOwner(), nil)
	if err != nil {
		return nil, err
	}
	defer t.leave()
	return r.config.Skills.Hold(t.key.tenant, t.key.thread, request.GetSetId(), request.GetFolders())
}
