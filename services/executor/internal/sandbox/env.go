package sandbox

import (
	"maps"
	"slices"
	"strconv"
)

const (
	// DefaultPath is the PATH of commands, unless the operator or the environment sets one.
	// The home comes last, so that no earlier command can change what an approved one means.
	DefaultPath = "/usr/local/go/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" + Home + "/.local/bin:" + Home + "/go/bin"

	hostname = "sandbox"
	// proxyPort lies above the ports that the kernel hands out and that servers tend to pick.
	proxyPort = 61080
)

// systemEnv returns the variables that go with a sandbox's programs.
func (h *Host) systemEnv(spec Spec) map[string]string {
	if spec.Root != nil {
		return spec.Root.variables(h.config.Env)
	}
	return h.config.Env
}

// environ builds the commands' environment. Later layers win, except over the
// variables that keep output plain, which models rely on.
func environ(user User, layers ...map[string]string) []string {
	const local = "localhost,127.0.0.1,::1," + hostname
	proxy := "http://127.0.0.1:" + strconv.Itoa(proxyPort)
	env := map[string]string{
		"PATH": DefaultPath, "HOME": Home, "USER": user.name(), "LOGNAME": user.name(), "SHELL": "/bin/bash",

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
		"LANG": "C.UTF-8", "LC_CTYPE": "C.UTF-8", "LC_ALL": "C.UTF-8",
		"PAGER": "cat", "GIT_PAGER": "cat", "GH_PAGER": "cat",
	})
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
