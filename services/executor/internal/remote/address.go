package remote

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/spindle/spindle/services/executor/internal/fault"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// An address is a repository's URL, with its credentials set apart.
type address struct {
	public *url.URL
	// credentials is "user:password", or empty.
	credentials string
}

func parseAddress(raw string) (address, error) {
	parsed, err := url.Parse(raw)
	if err != nil || parsed.Hostname() == "" || defaultPorts[parsed.Scheme] == "" {
		// The parser's error would quote the URL, credentials and all.
		return address{}, fault.Invalid.Errorf("git.url is not an http or https URL")
	}
	a := address{public: parsed}
	if password, _ := parsed.User.Password(); password+parsed.User.Username() != "" {
		a.credentials = parsed.User.Username() + ":" + password
	}
	parsed.User = nil
	return a, nil
}

func (a address) String() string { return a.public.String() }

func (a address) hostPort() string {
	return net.JoinHostPort(strings.ToLower(a.public.Hostname()), cmp.Or(a.public.Port(), defaultPorts[a.public.Scheme]))
}

func (a address) origin() string { return a.public.Scheme + "://" + a.hostPort() }

// sshURL matches the host and path of ssh://user@host:port/path or user@host:path.
var sshURL = regexp.MustCompile(`^(?:ssh://(?:[^@/]+@)?([^:/]+)(?::\d+)?/|[^@/]+@([^:/]+):/?)(.*)$`)

// submodule returns the address of a submodule, which has the credentials of a if it has
// its origin. Sandboxes have no ssh, so such a URL is taken to have a twin on the web.
func (a address) submodule(raw string) (address, error) {
	if parts := sshURL.FindStringSubmatch(raw); parts != nil {
		site := "https://" + parts[1] + parts[2]
		if strings.EqualFold(parts[1]+parts[2], a.public.Hostname()) {
			site = a.public.Scheme + "://" + a.public.Host
		}
		raw = site + "/" + parts[3]
	}
	sub, err := parseAddress(raw)
	if err == nil && sub.credentials == "" && sub.origin() == a.origin() {
		sub.credentials = a.credentials
	}
	return sub, err
}

// variables give git the credentials for one run. It also returns the strings that no message may repeat.
func (a address) variables() (env map[string]string, secrets []string) {
	// Here, loopback means the executor's, for the proxy to judge.
	env = map[string]string{"URL": a.String(), "NO_PROXY": "", "no_proxy": ""}
	if a.credentials == "" {
		return env, nil
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(a.credentials))
	env["GIT_CONFIG_COUNT"], env["GIT_CONFIG_KEY_0"] = "1", "http.extraHeader"
	env["GIT_CONFIG_VALUE_0"] = "Authorization: Basic " + encoded
	user, password, _ := strings.Cut(a.credentials, ":")
	return env, []string{encoded, cmp.Or(password, user)}
}

// A Sealer keeps credentials from all who lack the cluster's token, and from any other tenant or origin.
type Sealer struct{ aead cipher.AEAD }

// NewSealer derives its key from the token.
func NewSealer(token string) (Sealer, error) {
	key, err := hkdf.Key(sha256.New, []byte(token), nil, "spindle sealed remote", 32)
	if err != nil {
		return Sealer{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return Sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return Sealer{aead}, err
}

// Seal returns a URL's credentials, or nothing if it has none.
func (s Sealer) Seal(tenant, rawURL string) []byte {
	a, err := parseAddress(rawURL)
	if err != nil || a.credentials == "" {
		return nil
	}
	return s.aead.Seal(nil, nil, []byte(a.credentials), []byte(tenant+" "+a.origin())) //nolint:gosec // This AEAD draws its own nonce.
}

func (s Sealer) open(tenant, rawURL string, sealed []byte) (address, error) {
	a, err := parseAddress(rawURL)
	if err != nil || len(sealed) == 0 {
		return a, err
	}
	credentials, err := s.aead.Open(nil, nil, sealed, []byte(tenant+" "+a.origin()))
	if err != nil {
		return a, errors.New("cannot read the remote's credentials: they were sealed under another service token")
	}
	a.credentials = string(credentials)
	return a, nil
}
