package gitstatus

import (
	"net/url"
	"strings"
)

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
