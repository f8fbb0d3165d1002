// Package remote fills and refreshes workspaces from git repositories, through a cache.
//
// Each takes two sandboxes. The first has the credentials and the network, and fetches into the tenant's
// mirror. The second has the workspace, and can only read the mirror. So nothing in a workspace can
// reach the credentials or change the cache.
package remote

import (
	"context"
	"errors"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// maxSubmodules bounds those of one workspace at all depths, and so also a cycle of them.
const maxSubmodules = 256

// A Client reaches repositories for tenants.
type Client struct {
	Jobs   job.Runner
	Cache  *Cache
	Sealer Sealer
	// Surround adds to a job's mounts the operator's, which may hold git or its certificates.
	Surround func(...sandbox.Mount) []sandbox.Mount
}

// An Owner is whom a repository is reached for.
type Owner struct {
	Tenant string
	// Client may have a secret for the repository's host, which is used unless the URL has credentials.
	Client egress.Client
}

// admit says what git could not: why the proxy will refuse an address, or have no secret for it.
func (o Owner) admit(ctx context.Context, f fetch) error {
	route, _ := o.Client.Tenant.Route()
	target, err := outbound.TargetOf(f.address.public)
	if err == nil {
		err = route.Check(ctx, target)
	}
	if err != nil && !errors.As(err, new(*net.DNSError)) {
		return fault.Invalid.Errorf("cannot %s: %w", f.what, err)
	}
	if _, err := o.Client.Secrets(ctx); err != nil {
		return fault.Unavailable.Errorf("cannot %s: %w", f.what, err)
	}
	return nil
}

// A checkout is one repository of a workspace.
type checkout struct {
	address address
	// dir is relative to the workspace's root.
	dir, ref string
}

// Clone fills an empty workspace, and returns the commit that is checked out.
func (c *Client) Clone(ctx context.Context, owner Owner, source *spindlev1.GitSource, root sandbox.Mount) (string, error) {
	top, err := parseAddress(source.GetUrl())
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(source.GetRef(), "-") {
		return "", fault.Invalid.Errorf("git.ref must be a branch, tag or commit")
	}
	var commits []string
	for queue := []checkout{{top, ".", source.GetRef()}}; len(queue) > 0; queue = queue[1:] {
		if len(commits)+len(queue) > maxSubmodules+1 {
			return "", fault.Invalid.Errorf("cannot clone %s: it has more than %d submodules", top, maxSubmodules)
		}
		fields, err := c.checkOut(ctx, owner, queue[0], source, root)
		if err != nil {
			return "", err
		}
		nested, err := submodules(top, queue[0].dir, fields[1:])
		if err != nil {
			return "", err
		}
		commits, queue = append(commits, fields[0]), append(queue, nested...)
	}
	if len(commits) > 1 {
		_, err = c.Jobs.Output(ctx, c.job("clone "+top.String(), absorbScript, nil, root))
	}
	return commits[0], err
}

func submodules(top address, dir string, fields []string) (found []checkout, err error) {
	for fields := range slices.Chunk(fields[:len(fields)/3*3], 3) {
		sub := checkout{dir: path.Join(dir, fields[0]), ref: fields[1]}
		if sub.address, err = top.submodule(fields[2]); err != nil {
			return nil, fault.Invalid.Errorf("cannot clone the submodule %q: its URL is not for http, https or ssh", sub.dir)
		}
		found = append(found, sub)
	}
	return found, nil
}

// checkOut returns the fields that checkoutScript prints.
func (c *Client) checkOut(ctx context.Context, owner Owner, repo checkout, source *spindlev1.GitSource, root sandbox.Mount) ([]string, error) {
	what := "clone " + repo.address.String()
	env := map[string]string{
		"URL": repo.address.String(), "DIR": root.Target + "/" + repo.dir, "BRANCH": strings.TrimPrefix(repo.ref, "refs/heads/"),
		"AUTHOR_NAME": source.GetAuthor().GetName(), "AUTHOR_EMAIL": source.GetAuthor().GetEmail(), "SUBMODULES": flag(source.GetSubmodules()),
		"MAX_SUBMODULES": strconv.Itoa(maxSubmodules),
	}
	var output string
	query := fetch{what: what, address: repo.address, ref: repo.ref, followHead: repo.dir == "."}
	copyOut := func(mirror sandbox.Mount, commit string) (err error) {
		env["COMMIT"] = commit
		output, err = c.Jobs.Output(ctx, c.job(what, checkoutScript, env, root, mirror))
		query.suspect = fault.KindOf(err) == fault.Invalid
		return err
	}
	err := c.throughMirror(ctx, owner, query, copyOut)
	if query.suspect {
		err = c.throughMirror(ctx, owner, query, copyOut)
	}
	return strings.Split(output, "\x00"), err
}

// Refresh updates a workspace's remote-tracking branches and tags. The sandbox that has the workspace comes from within.
func (c *Client) Refresh(ctx context.Context, owner Owner, url string, sealed []byte, root sandbox.Mount, within job.Starter) error {
	a, err := c.Sealer.open(owner.Tenant, url, sealed)
	if err != nil {
		return err
	}
	what := "fetch " + a.String()
	return c.throughMirror(ctx, owner, fetch{what: what, address: a}, func(mirror sandbox.Mount, _ string) error {
		_, err := job.Runner{Data: c.Jobs.Data, Sandboxes: within}.Output(ctx, c.job(what, refreshScript, nil, root, mirror))
		return err
	})
}

// A fetch is what to ask of a remote, besides its branches and tags.
type fetch struct {
	what    string
	address address
	ref     string
	// followHead asks for its default branch, and suspect for a check of the mirror.
	followHead, suspect bool
}

// throughMirror always asks the remote, so that only those with access get what the mirror has.
func (c *Client) throughMirror(ctx context.Context, owner Owner, f fetch, read func(mirror sandbox.Mount, commit string) error) error {
	if err := owner.admit(ctx, f); err != nil {
		return err
	}
	return c.Cache.use(owner.Tenant, f.address, func(m *mirror) error {
		env, secrets := f.address.variables()
		env["REF"], env["FOLLOW_HEAD"], env["SUSPECT"] = f.ref, flag(f.followHead), flag(f.suspect)
		update := c.job(f.what, fetchScript, env, sandbox.Mount{Source: m.dir, Target: mirrorPath, Writable: true})
		// With one host alone in reach, no redirect can carry the credentials away.
		update.Secrets, update.Spec.AllowedHosts = secrets, []string{f.address.hostPort()}
		update.Spec.Client, update.Spec.Client.Mirrors = owner.Client, false
		var commit string
		err := m.holding(ctx, maxReaders, func() (err error) {
			commit, err = c.Jobs.Output(ctx, update)
			return err
		})
		if err != nil {
			return err
		}
		return m.holding(ctx, 1, func() error { return read(sandbox.Mount{Source: m.dir, Target: mirrorPath}, commit) })
	})
}

// job works in its first mount.
func (c *Client) job(what, script string, env map[string]string, mounts ...sandbox.Mount) job.Job {
	spec := sandbox.Spec{User: idmap.Unprivileged(), Env: env, Mounts: c.Surround(mounts...)}
	return job.Job{What: what, Script: script, Dir: mounts[0].Target, Spec: spec}
}

func flag(set bool) string {
	if set {
		return "yes"
	}
	return ""
}
