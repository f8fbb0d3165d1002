package thread

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/gitstatus"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/remote"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	gitTimeout = 30 * time.Second
	// quietGit gives way to commands, takes no lock, fetches nothing and runs no hook or monitor.
	quietGit = `exec 2>/dev/null; export GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0
exec $(command -v nice) git -c core.fsmonitor= -c core.hooksPath=/dev/null `
)

// DescribeRepository starts git only for what the repository's files leave open.
func (r *Registry) DescribeRepository(ctx context.Context, scope *executorv1.Scope) (*executorv1.DescribeRepositoryResponse, error) {
	return inBox(ctx, r, scope, (*hold).takeFirst, func(b *box) (*executorv1.DescribeRepositoryResponse, error) {
		survey, err := b.Survey(ctx, placeOf(scope))
		if err != nil || survey.Root == "" {
			return new(executorv1.DescribeRepositoryResponse), err
		}
		git := gitRunner{r, b, survey.Root}
		if survey.Unusual {
			git.complete(ctx, &survey)
		}
		response := &executorv1.DescribeRepositoryResponse{Root: survey.Root, Head: survey.Head, RemoteUrls: publicURLs(survey.Remotes)}
		if response.HasChanges = &survey.Dirty; !survey.Dirty {
			key := gitstatus.Key{Tenant: scope.GetOwner().GetTenantId(), Tree: cmp.Or(survey.Fingerprint, scope.GetWorkspace().GetId())}
			response.HasChanges = r.statuses.HasChanges(ctx, &r.goroutines, key, survey.Settled, git.hasChanges)
		}
		return response, ctx.Err()
	})
}

// FetchRepository updates a git workspace's remote-tracking branches and tags. A remote that fails gives a warning.
func (r *Registry) FetchRepository(ctx context.Context, scope *executorv1.Scope) (warning string, err error) {
	if scope.GetWorkspace().GetEnvironment().GetSpec().GetGit() == nil {
		return "", fault.Invalid.Errorf("only a workspace that was made from a git URL can be fetched")
	}
	return serve(ctx, r, scope, takeUnlessEnded(ctx), func(v *visit) (string, error) {
		done, err := v.site.Change(ctx)
		if err != nil {
			return "", err
		}
		defer done()
		err = r.config.Workspaces.Refresh(ctx, remote.Owner{Tenant: v.key.tenant, Client: v.client}, scope.GetWorkspace(), v.site.Files(), v.site)
		if err == nil || ctx.Err() != nil || fault.KindOf(err) == fault.Departed {
			return "", err
		}
		return text.FromBytes([]byte(err.Error())), nil
	})
}

// A gitRunner runs git as it would a command, with the same limits.
type gitRunner struct {
	registry *Registry
	box      *box
	root     string
}

func (g gitRunner) run(ctx context.Context, arguments string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	output, code, err := process.Run(ctx, &g.registry.goroutines, g.box.Sandbox, wire.Command{Script: quietGit + arguments, Dir: g.root, Shell: "/bin/sh"})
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

// publicURLs leaves out an address in which credentials cannot be told from the rest.
func publicURLs(remotes map[string]string) map[string]string {
	public := map[string]string{}
	for name, address := range remotes {
		if address = withoutCredentials(address); address != "" {
			public[name] = address
		}
	}
	return public
}

func withoutCredentials(address string) string {
	if !strings.Contains(address, "://") { // A path, or ssh's user@host:path.
		if user, rest, found := strings.Cut(address, "@"); found && user != "git" && strings.Contains(rest, ":") {
			return address[strings.LastIndexByte(address, '@')+1:]
		}
		return address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" {
		return ""
	}
	if parsed.User.String() != "git" {
		parsed.User = nil
	}
	parsed.RawQuery, parsed.Fragment = "", ""
	return parsed.String()
}
