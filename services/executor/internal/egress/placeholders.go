package egress

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
)

const (
	// anyLogin stands for the name and password of whichever secret is the login of the host that it is sent to.
	anyLogin = "spindle-login:spindle-login-placeholder"
	// gitHelper has git answer with that. It comes after any helper of the repository's own.
	gitHelper = `'credential.helper=!f() { echo username=spindle-login; echo password=spindle-login-placeholder; }; f'`
	// maxReplacements bounds how much a request's header can grow.
	maxReplacements = 16
)

var placeholders = regexp.MustCompile(secret.Placeholder(`\w+`))

// secrets returns those that the sandbox has now. Without the ones that cannot be had, its placeholders are only words.
func (p *Proxy) secrets(ctx context.Context) secret.Set {
	set, err := p.client.Secrets(ctx)
	if err != nil && !p.complained.Swap(true) {
		p.exit.config.Logger.Warn("a sandbox goes on without some of its secrets", "thread", p.client.Thread, "error", err)
	}
	return set
}

// Variables returns what a command that starts now needs, as NAME=VALUE, in order to use the sandbox's secrets.
func (p *Proxy) Variables(ctx context.Context) (env []string) {
	set := p.secrets(ctx)
	if len(set) == 0 {
		return nil
	}
	for _, s := range set {
		env = append(env, s.GetName()+"="+secret.Placeholder(s.GetName()))
	}
	for name, value := range trustVariables {
		env = append(env, name+"="+value)
	}
	return append(env, "GIT_CONFIG_PARAMETERS="+gitHelper)
}

// A filler puts values in one request. It leaves the URL and the body alone, which servers store and show.
type filler struct {
	// secrets are those that name the target.
	secrets secret.Set
	scheme  string
	target  outbound.Target

	replaced int
	err      error
}

// fill changes a header in place. After an error, that must not be sent.
func (f *filler) fill(header http.Header) error {
	for name, values := range header {
		for i, value := range values {
			if login, isBasic := basicLogin(name, value); !isBasic {
				values[i] = f.replace(name, value)
			} else if filled := f.login(login); filled != login {
				values[i] = "Basic " + base64.StdEncoding.EncodeToString([]byte(filled))
			}
		}
	}
	if f.replaced > 0 && header.Get("Upgrade") != "" {
		return blocked("a secret is not put in a request for an upgrade, such as to a WebSocket, since what comes back cannot be checked")
	}
	return f.err
}

func basicLogin(name, value string) (login string, ok bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") || name != "Authorization" {
		return "", false
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	return string(decoded), err == nil
}

func (f *filler) login(given string) string {
	if given != anyLogin {
		return f.replace("Authorization", given)
	}
	for _, scheme := range []string{f.scheme, "https"} { // One that needs TLS is at least named in the refusal.
		if s := f.secrets.Login(scheme, f.target); s != nil {
			return s.Username() + ":" + f.value(s)
		}
	}
	return given
}

func (f *filler) replace(header, text string) string {
	return placeholders.ReplaceAllStringFunc(text, func(found string) string {
		for _, s := range f.secrets {
			if found == secret.Placeholder(s.GetName()) && s.GoesIn(header) {
				return f.value(s)
			}
		}
		return found
	})
}

func (f *filler) value(s *secret.Secret) string {
	value, err := s.Value()
	switch f.replaced++; {
	case err != nil:
		f.err = blocked(err.Error())
	case !s.GoesOver(f.scheme):
		f.err = blocked(fmt.Sprintf("the secret %s is sent only over HTTPS, unless it is put with --plain-http", s.GetName()))
	case f.replaced > maxReplacements:
		f.err = blocked(fmt.Sprintf("a request may have %d placeholders", maxReplacements))
	default:
		return value
	}
	return ""
}
