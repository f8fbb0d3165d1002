package provider

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/spindle/spindle/internal/text"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	redacted = "[redacted]"
	// maxQuoteBytes bounds what a message repeats of a provider's words.
	maxQuoteBytes = 1000
	// minSecretBytes spares words from a placeholder key such as "x".
	minSecretBytes = 5
)

// An access is what lets one request in.
type access struct {
	header http.Header
	// secrets are the values that no message may repeat.
	secrets []string
}

// A keptKey is a command's, for as long as the configuration allows.
type keptKey struct {
	key   string
	until time.Time
}

func (p *Provider) readKey(ctx context.Context) (string, error) {
	if p.tenantKey != nil {
		return p.tenantKey.Value()
	}
	if kept := p.key.Load(); kept != nil && time.Now().Before(kept.until) {
		return kept.key, nil
	}
	key, err := p.settings.Key(ctx, p.id, p.getenv)
	if ttl := p.settings.KeyCommandTTL; err == nil && ttl > 0 {
		p.key.Store(&keptKey{key: key, until: time.Now().Add(ttl)})
	}
	return key, err
}

// keySource is config.Provider.KeySource, or else names the tenant's secret.
func (p *Provider) keySource() string {
	if p.tenantKey != nil {
		return "the secret " + p.tenantKey.GetName()
	}
	return p.settings.KeySource()
}

// resolve gets the credentials afresh. The model may be nil.
func (p *Provider) resolve(ctx context.Context, model *samplerv1.Model) (access, error) {
	key, err := p.readKey(ctx)
	if err != nil {
		return access{}, err
	}
	a := access{secrets: []string{key}}
	a.header = p.newHeader(key, model, func(secret string) string {
		a.secrets = append(a.secrets, strings.TrimPrefix(secret, "Bearer "))
		return secret
	})
	for name, variable := range p.settings.EnvHTTPHeaders {
		if !httpguts.ValidHeaderFieldValue(a.header.Get(name)) {
			return access{}, fmt.Errorf("%s has a line break or a control character in it: set it to the value of the %s header", variable, name)
		}
	}
	password, _ := p.base.User.Password()
	a.secrets = append(a.secrets, password)
	for name, values := range p.url.Query() {
		if name != publicParameter {
			a.secrets = append(a.secrets, values...)
		}
	}
	return a, nil
}

// newHeader passes each configured value, any of which may be a secret, through show.
func (p *Provider) newHeader(key string, model *samplerv1.Model, show func(string) string) http.Header {
	header := p.format.Header(model)
	header.Set("User-Agent", "spindle")
	if user := p.base.User; user != nil {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+show(base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))))
	}
	for name, value := range p.settings.HTTPHeaders {
		header.Set(name, show(value))
	}
	for name, variable := range p.settings.EnvHTTPHeaders {
		if value := strings.TrimSpace(p.getenv(variable)); value != "" {
			header.Set(name, show(value))
		}
	}
	switch name := http.CanonicalHeaderKey(p.settings.KeyHeader); {
	case key == "":
	case name == "":
		header.Set(p.format.KeyHeader(key))
	case name == "Authorization":
		header.Set(wire.Bearer(key))
	default:
		header.Set(name, key)
	}
	return header
}

// withCallers returns the headers of a request to a model: the provider's, and those of the caller's that they leave room for.
func withCallers(own http.Header, callers map[string]string) http.Header {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}}
	maps.Copy(header, own)
	for name, value := range callers {
		if header.Get(name) == "" && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			header.Set(name, value)
		}
	}
	return header
}

// publicParameter is the one part of a query that is known to be no secret.
const publicParameter = "api-version"

// Describe says where a request goes and with what headers, without any secret.
func (p *Provider) Describe(request *prompt.Request) (address string, headers map[string]string) {
	address, separator, query := display(p.urlOf(request)), "?", p.url.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := redacted
		if name == publicParameter {
			value = url.QueryEscape(query.Get(name))
		}
		address, separator = address+separator+url.QueryEscape(name)+"="+value, "&"
	}
	key := ""
	if p.keySource() != "" {
		key = redacted
	}
	headers = map[string]string{}
	for name, values := range withCallers(p.newHeader(key, request.Model, func(string) string { return redacted }), request.Header.GetHttpHeaders()) {
		headers[name] = values[0]
	}
	if len(p.settings.AttestationCommand) > 0 {
		headers[attestationHeader] = redacted
	}
	return address, headers
}

// quote makes outside words safe to show: one short line, with no secret and no control character.
func (a access) quote(words string) string {
	for _, secret := range a.secrets {
		if len(secret) >= minSecretBytes {
			words = strings.ReplaceAll(words, secret, redacted)
		}
	}
	fields := strings.FieldsFunc(text.FromBytes([]byte(words)), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return text.Head(strings.Join(fields, " "), maxQuoteBytes)
}

// display leaves out the parts of a URL that may hold credentials.
func display(address *url.URL) string {
	return address.Scheme + "://" + address.Host + address.EscapedPath()
}
