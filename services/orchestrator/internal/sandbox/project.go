package sandbox

import (
	"context"
	"sync"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

// A Project is what a workspace has to tell the model, at one moment.
type Project struct {
	*executorv1.ReadProjectResponse
	// Derived is for what callers have made of it, under keys of their own types.
	Derived sync.Map
}

// ReadProject returns the skills, and at most maxBytes of each instruction file of these names, from the
// project's root down to the working folder. While none of that changes it returns the very same Project.
func (s Sandbox) ReadProject(ctx context.Context, maxBytes int64, names ...string) (*Project, error) {
	known, request := s.link.project.Load(), &executorv1.ReadProjectRequest{Names: names, MaxBytes: maxBytes}
	if known != nil {
		request.KnownDigest = known.GetDigest()
	}
	read, err := send(ctx, s, controlTimeout, func(ctx context.Context, on session) (*executorv1.ReadProjectResponse, error) {
		request.Scope = on.scope
		return on.ReadProject(ctx, request)
	})
	if err != nil || known != nil && read.GetDigest() == known.GetDigest() {
		return known, err
	}
	project := &Project{ReadProjectResponse: read}
	s.link.project.Store(project)
	return project, nil
}

// ReadChain returns the files of these relative names in each folder from the project's root down to the
// working folder, the outermost first, with at most maxBytes of each. One that cannot be read has an error.
func (s Sandbox) ReadChain(ctx context.Context, maxBytes int64, names ...string) ([]*executorv1.ProjectFile, error) {
	read, err := send(ctx, s, controlTimeout, func(ctx context.Context, on session) (*executorv1.ReadChainResponse, error) {
		return on.ReadChain(ctx, &executorv1.ReadChainRequest{Scope: on.scope, Names: names, MaxBytes: maxBytes})
	})
	return read.GetFiles(), err
}
