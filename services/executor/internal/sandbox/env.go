package sandbox

import (
	"maps"
	"slices"
	"strconv"

	"github.com/spindle/spindle/services/executor/internal/egress"
)

const (
	// DefaultPath is the PATH of commands, unless the operator or the environment sets one.
	// The home comes last, so that no earlier command can change what an approved one means.
	DefaultPath = "/usr/local/go/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" + Home + "/.local/bin:" + Home + "/go/bin"

	hostname = "sandbox"
	locale   = "C.UTF-8"
)

// systemEnv returns the variables that go with a sandbox's programs. The network's win over an image's, which knows no mirror or authority of ours.
func (h *Host) systemEnv(spec Spec) map[string]string {
	system := h.config.Env
	if spec.Root != nil {
		system = spec.Root.variables(h.config.Env)
	}
	env := map[string]string{}
	maps.Copy(env, system)
	maps.Copy(env, h.config.Exit.Env)
	return env
}

// environ builds the commands' environment. Later layers win, except over the
// variables that keep output plain, which models rely on.
func environ(spec Spec, layers ...map[string]string) []string {
	const local = "localhost,127.0.0.1,::1," + hostname
	proxy := "http://127.0.0.1:" + strconv.Itoa(egress.Port)
	env := map[string]string{
		"PATH": DefaultPath, "HOME": Home, "USER": userName(spec.User), "LOGNAME": userName(spec.User), "SHELL": "/bin/bash", "LANG": locale,

		"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": local,
		"http_proxy": proxy, "https_proxy": proxy, "no_proxy": local,

		"EDITOR": "true", "VISUAL": "true", "GIT_EDITOR": "true", "MANPAGER": "cat",
		"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_SYSTEM": "/etc/gitconfig", "GH_PROMPT_DISABLED": "1", "PIP_NO_INPUT": "1",
	}
	for _, layer := range layers {
		maps.Copy(env, layer)
	}
	maps.Copy(env, map[string]string{
		"NO_COLOR": "1", "TERM": "dumb", "COLORTERM": "", "CODEX_CI": "1",
		"PAGER": "cat", "GIT_PAGER": "cat", "GH_PAGER": "cat",
	})
	if spec.Root == nil { // An image may lack this locale, and bash would then complain of it at every command.
		env["LANG"], env["LC_CTYPE"], env["LC_ALL"] = locale, locale, locale
	}
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
