package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/spindle/spindle/internal/config/tomlfile"
)

const (
	openAIBaseURL = "https://api.openai.com/v1"

	maxRetries     = 100
	maxIdleTimeout = 24 * time.Hour

	wantURL = "must be an http or https URL, such as " + openAIBaseURL
	leftOut = "; the provider is left out"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// providers lays the file's tables over the built-in providers.
func (l *loader) providers() map[string]Provider {
	providers := map[string]Provider{
		OpenAI: {
			Name:    "OpenAI",
			BaseURL: cmp.Or(readURL(l.doc.Table, "openai_base_url"), openAIBaseURL),
			WireAPI: WireResponses,
			EnvKey:  "OPENAI_API_KEY",
		},
		Scripted: {WireAPI: WireScripted},
	}
	tables := l.doc.Table.Table("model_providers")
	for _, id := range tables.Keys() {
		if provider, ok := l.provider(id, tables.Table(id), providers[id]); ok {
			providers[id] = provider
		} else {
			delete(providers, id)
		}
	}
	return providers
}

func (l *loader) provider(id string, table tomlfile.Table, builtIn Provider) (Provider, bool) {
	p := Provider{
		Name:              cmp.Or(table.Text("name"), builtIn.Name),
		WireAPI:           cmp.Or(table.Text("wire_api"), builtIn.WireAPI, WireResponses),
		RequestMaxRetries: readRetries(table, "request_max_retries"),
		StreamMaxRetries:  readRetries(table, "stream_max_retries"),
		StreamIdleTimeout: time.Duration(table.Int("stream_idle_timeout_ms", 1, int(maxIdleTimeout.Milliseconds()))) * time.Millisecond,
	}
	switch p.WireAPI {
	case WireScripted:
		if p.Script = table.Text("script"); p.Script != "" && !filepath.IsAbs(p.Script) {
			p.Script = filepath.Join(l.dir, p.Script)
		}
	case WireResponses:
		p.BaseURL = cmp.Or(readURL(table, "base_url"), builtIn.BaseURL)
		p.EnvKey = cmp.Or(readVariableName(table, "env_key"), builtIn.EnvKey)
		p.HTTPHeaders = readMap(table.Table("http_headers"), header(readHeaderValue))
		p.EnvHTTPHeaders = readMap(table.Table("env_http_headers"), header(readVariableName))
		p.QueryParams = readMap(table.Table("query_params"), tomlfile.Table.Text)
		if p.BaseURL == "" {
			l.unusable(id, table, "base_url", "is missing: give the address of the provider's API")
			return p, false
		}
	default:
		l.unusable(id, table, "wire_api", `is not supported: Spindle speaks "responses" and "scripted"`)
		return p, false
	}
	l.warnOfUnread(table)
	return p, true
}

// unusable is a mistake in the selected provider, and only a warning for another.
func (l *loader) unusable(id string, table tomlfile.Table, key, problem string) {
	if id == l.selected {
		table.Fail(key, "%s", problem)
	}
	l.warnings = append(l.warnings, table.Remark(key, "%s", problem+leftOut))
}

// A textReader reads and checks one value. None repeats a bad value, which may be a secret.
type textReader func(table tomlfile.Table, key string) string

func readURL(table tomlfile.Table, key string) string {
	address := table.Text(key)
	if table.Has(key) && !isHTTPURL(address) {
		table.Fail(key, wantURL)
	}
	return address
}

func isHTTPURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != ""
}

func readVariableName(table tomlfile.Table, key string) string {
	name := table.Text(key)
	if name != "" && !variableName.MatchString(name) {
		table.Fail(key, "must be the name of an environment variable, such as OPENAI_API_KEY, and not its value")
	}
	return name
}

func readHeaderValue(table tomlfile.Table, key string) string {
	value := table.Text(key)
	if !httpguts.ValidHeaderFieldValue(value) {
		table.Fail(key, "must be one line of text")
	}
	return value
}

// header adds to a reader the check that the key can name an HTTP header.
func header(read textReader) textReader {
	return func(table tomlfile.Table, key string) string {
		if !httpguts.ValidHeaderFieldName(key) {
			table.Fail(key, "is not a legal name for an HTTP header")
		}
		return read(table, key)
	}
}

func readMap(table tomlfile.Table, read textReader) map[string]string {
	var values map[string]string
	for _, key := range table.Keys() {
		if values == nil {
			values = map[string]string{}
		}
		values[key] = read(table, key)
	}
	return values
}

func readRetries(table tomlfile.Table, key string) *int {
	if !table.Has(key) {
		return nil
	}
	return new(table.Int(key, 0, maxRetries))
}
