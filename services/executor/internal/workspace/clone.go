package workspace

import (
	"cmp"
	"context"
	"encoding/base64"
	"net"
	"net/url"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// cloneScript takes its inputs from variables, so that they stay text. A ref
// that a clone does not bring, such as a pull request's, is fetched by name.
const cloneScript = `set -e
[ -n "$REF" ] || exec git clone --quiet -- "$URL" .
git clone --quiet --no-checkout -- "$URL" .
git checkout --quiet "$REF" -- 2>/dev/null && exit
git fetch --quiet origin -- "$REF"
git checkout --quiet --detach FETCH_HEAD`

// clone runs git in a sandbox that can reach only the repository's host.
func (s *Store) clone(ctx context.Context, source *spindlev1.GitSource, files string) error {
	remote, err := url.Parse(source.GetUrl())
	if err != nil || remote.Hostname() == "" || remote.Scheme != "http" && remote.Scheme != "https" {
		// The parser's error would quote the URL, credentials and all.
		return fault.Invalid.Errorf("git.url is not an http or https URL")
	}
	if strings.HasPrefix(source.GetRef(), "-") {
		return fault.Invalid.Errorf("git.ref must be a branch, tag or commit")
	}
	shared, _ := s.Policy.readable(nil) // Only a tenant's paths can fail.
	env, secrets := cloneEnv(*remote, source.GetRef())
	port := cmp.Or(remote.Port(), map[string]string{"http": "80", "https": "443"}[remote.Scheme])
	spec := sandbox.Spec{Mounts: shared, Env: env, AllowedHosts: []string{net.JoinHostPort(remote.Hostname(), port)}}
	return s.produce(ctx, files, job{what: "clone " + env["URL"], script: cloneScript, spec: spec, secrets: secrets})
}

// cloneEnv moves a URL's credentials into a header that git is given for this
// run alone. It also returns the strings that no message may repeat.
func cloneEnv(remote url.URL, ref string) (env map[string]string, secrets []string) {
	user := remote.User
	remote.User = nil
	// Here, loopback means the executor's, for the proxy to judge.
	env = map[string]string{"URL": remote.String(), "REF": ref, "NO_PROXY": "", "no_proxy": ""}
	password, _ := user.Password()
	if secret := cmp.Or(password, user.Username()); secret != "" {
		encoded := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		env["GIT_CONFIG_COUNT"], env["GIT_CONFIG_KEY_0"] = "1", "http.extraHeader"
		env["GIT_CONFIG_VALUE_0"] = "Authorization: Basic " + encoded
		secrets = []string{encoded, secret}
	}
	return env, secrets
}
