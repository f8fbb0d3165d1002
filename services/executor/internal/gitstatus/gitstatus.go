// Package gitstatus tells how a repository in a sandbox stands. It shares runs of `git status` between callers, and remembers their answers.
package gitstatus

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/project"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	gitTimeout = 30 * time.Second
	// quietGit gives way to commands, takes no lock, fetches nothing and runs no hook or monitor.
	quietGit = `exec 2>/dev/null; export GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0
exec $(command -v nice) git -c core.fsmonitor= -c core.hooksPath=/dev/null `
)

// A Site is where to look for a repository.
type Site struct {
	Tenant, Workspace string
	Sandbox           *sandbox.Sandbox
	Place             project.Place
}

// Describe starts git only for what the repository's files leave open. The goroutines that it adds to owner end, at the latest, with the sandbox.
func (c *Cache) Describe(ctx context.Context, owner *sync.WaitGroup, site Site) (*executorv1.DescribeRepositoryResponse, error) {
	survey, err := site.Sandbox.Survey(ctx, site.Place)
	if err != nil || survey.Root == "" {
		return new(executorv1.DescribeRepositoryResponse), err
	}
	git := gitRunner{owner, site.Sandbox, survey.Root}
	if survey.Unusual {
		git.complete(ctx, &survey)
	}
	response := &executorv1.DescribeRepositoryResponse{Root: survey.Root, Head: survey.Head, RemoteUrls: publicURLs(survey.Remotes)}
	if response.HasChanges = &survey.Dirty; !survey.Dirty {
		key := treeKey{site.Tenant, cmp.Or(survey.Fingerprint, site.Workspace)}
		response.HasChanges = c.hasChanges(ctx, owner, key, survey.Settled, git.hasChanges)
	}
	return response, ctx.Err()
}

// A gitRunner runs git as it would a command, with the same limits.
type gitRunner struct {
	owner *sync.WaitGroup
	box   *sandbox.Sandbox
	root  string
}

func (g gitRunner) run(ctx context.Context, arguments string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	output, code, err := process.Run(ctx, g.owner, g.box, wire.Command{Script: quietGit + arguments, Dir: g.root, Shell: "/bin/sh"})
	if err != nil || code != 0 {
		return "", cmp.Or(err, fmt.Errorf("git %s: exit code %d", arguments, code))
	}
	return text.FromBytes(output), nil
}

func (g gitRunner) hasChanges(ctx context.Context) (bool, error) {
	output, err := g.run(ctx, "status --porcelain --no-renames --untracked-files=normal")
	return output != "", err
}

// complete asks for the head and the remotes. What git cannot tell stays unset.
func (g gitRunner) complete(ctx context.Context, survey *changes.Survey) {
	head, _ := g.run(ctx, "rev-parse --verify --quiet HEAD")
	survey.Head, survey.Remotes = strings.TrimSpace(head), map[string]string{}
	remotes, _ := g.run(ctx, "remote --verbose")
	for line := range strings.Lines(remotes) {
		name, rest, _ := strings.Cut(line, "\t")
		if address, _, fetched := strings.Cut(rest, " (fetch)"); fetched {
			survey.Remotes[name] = address
		}
	}
}
