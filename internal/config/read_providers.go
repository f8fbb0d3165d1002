package config

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/spindle/spindle/internal/config/tomlfile"
)

const (
	maxRetries  = 100
	maxDuration = 24 * time.Hour
	maxCapacity = 1_000_000

	defaultImageModel = "gpt-image-2"

	wantURL = "must be an http or https URL, such as " + openAIBaseURL
	leftOut = "; the provider is left out"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (l *loader) providerTables() tomlfile.Table { return l.doc.Table.Table("model_providers") }

// providerIDs lists the file's providers in its order, and then the other built-in ones.
func (l *loader) providerIDs() []string {
	tables := l.providerTables()
	return append(tables.Keys(), slices.DeleteFunc(slices.Sorted(maps.Keys(builtIns)), tables.Has)...)
}

// providers lays the file's tables over the built-in providers.
func (l *loader) providers() map[string]Provider {
	providers := map[string]Provider{}
	for _, id := range l.providerIDs() {
		if provider, ok := l.provider(id, l.providerTables().Table(id)); ok {
			providers[id] = provider
		}
	}
	return providers
}

func (l *loader) provider(id string, table tomlfile.Table) (p Provider, usable bool) {
	p = Provider{
		Name:              cmp.Or(table.Text("name"), builtIns[id].Name),
		WireAPI:           cmp.Or(table.Text("wire_api"), builtIns[id].WireAPI, WireResponses),
		RequestMaxRetries: readRetries(table, "request_max_retries"),
		StreamMaxRetries:  readRetries(table, "stream_max_retries"),
		StreamIdleTimeout: readMilliseconds(table, "stream_idle_timeout_ms", 1),

		MaxConcurrentRequests: readCapacity(table),
	}
	switch p.WireAPI {
	case WireScripted:
		p.Script = l.readPath(table, "script")
	case WireResponses, WireChat, WireMessages:
		if p.BaseURL = l.address(id, table); p.BaseURL == "" {
			return p, false
		}
		l.readKey(&p, table, builtIns[id].EnvKey)
		if p.AttestationCommand = l.readCommand(table, "attestation_command"); p.AttestationCommand != nil {
			p.AttestationTimeout = readMilliseconds(table, "attestation_timeout_ms", 1)
		}
		readRequestSettings(&p, id, table)
	default:
		l.unusable(id, table.Remark("wire_api", "is not supported: Spindle speaks %q, %q, %q and %q", WireResponses, WireChat, WireMessages, WireScripted))
		return p, false
	}
	p.Models = l.models(table.Table("models"), p.WireAPI)
	l.warnOfUnread(table)
	return p, true
}

// address prefers the file to a built-in provider's variable. It is empty if the provider is unusable.
func (l *loader) address(id string, table tomlfile.Table) string {
	address, known := readURL(table, "base_url"), builtIns[id]
	if id == OpenAI {
		address = cmp.Or(address, readURL(l.doc.Table, "openai_base_url"))
	}
	switch variable := strings.TrimSpace(os.Getenv(known.addressVariable)); {
	case address != "":
		return address
	case known.BaseURL == "":
		l.unusable(id, table.Remark("base_url", "is missing: give the address of the provider's API"))
	case variable == "":
		return known.BaseURL
	case isHTTPURL(known.toURL(variable)):
		return known.toURL(variable)
	default:
		l.unusable(id, known.addressVariable+" must be an http or https URL, such as "+known.BaseURL)
	}
	return ""
}

// unusable is a mistake in the selected provider, and only a warning for another.
func (l *loader) unusable(id, problem string) {
	if id == l.selected {
		l.err = cmp.Or(l.doc.Err(), errors.New(problem))
	}
	l.warnings = append(l.warnings, problem+leftOut)
}

func (l *loader) readKey(p *Provider, table tomlfile.Table, usualVariable string) {
	p.EnvKey, p.KeyFile, p.KeyCommand = readVariableName(table, "env_key"), l.readPath(table, "key_file"), l.readCommand(table, "key_command")
	switch given := slices.DeleteFunc([]string{"env_key", "key_file", "key_command"}, func(key string) bool { return !table.Has(key) }); {
	case len(given) == 0:
		p.EnvKey = usualVariable
	case len(given) > 1:
		table.Fail(given[1], "cannot be used with %s: keep one of them", given[0])
	case p.KeyCommand != nil:
		p.KeyCommandTTL = readMilliseconds(table, "key_command_ttl_ms", 0)
	}
	if p.KeyHeader = table.Text("key_header"); p.KeyHeader != "" && !httpguts.ValidHeaderFieldName(p.KeyHeader) {
		table.Fail("key_header", "must be the name of an HTTP header, such as api-key")
	}
}

func readRequestSettings(p *Provider, id string, table tomlfile.Table) {
	p.HTTPHeaders = readMap(table.Table("http_headers"), header(readHeaderValue))
	p.EnvHTTPHeaders = readMap(table.Table("env_http_headers"), header(readVariableName))
	p.QueryParams = readMap(table.Table("query_params"), tomlfile.Table.Text)
	p.RefreshModels = *cmp.Or(readFlag(table, "refresh_models"), new(true))
	if p.OnCutPrompt = table.Text("on_cut_prompt"); !slices.Contains([]string{"", CutFails, CutWarns, CutIgnored}, p.OnCutPrompt) {
		table.Fail("on_cut_prompt", "must be %q, %q or %q", CutFails, CutWarns, CutIgnored)
	}
	// At another address, a maker's API may be anybody's.
	isMaker := (id == OpenAI || id == Anthropic) && strings.TrimRight(p.BaseURL, "/") == builtIns[id].BaseURL
	p.Gateway = !isMaker && id != Ollama
	if p.WireAPI != WireChat {
		p.WebSearch = *cmp.Or(readFlag(table, "web_search"), &isMaker)
	}
	if p.WireAPI != WireMessages && table.Has("image_model") {
		p.ImageModel = table.Text("image_model")
	} else if isMaker && id == OpenAI {
		p.ImageModel = defaultImageModel
	}
	if p.WireAPI == WireResponses {
		p.WebSockets = *cmp.Or(readFlag(table, "supports_websockets"), &isMaker)
		p.RemoteCompaction = *cmp.Or(readFlag(table, "remote_compaction"), &isMaker)
	}
}

// readCommand finds a program that is named by a relative path beside the file.
func (l *loader) readCommand(table tomlfile.Table, key string) []string {
	switch argv := table.Texts(key); {
	case argv == nil:
	case len(argv) == 0 || argv[0] == "":
		table.Fail(key, "must name a program, and then its arguments")
	default:
		if strings.Contains(argv[0], "/") {
			argv[0] = l.beside(argv[0])
		}
		return argv
	}
	return nil
}

func (l *loader) readPath(table tomlfile.Table, key string) string { return l.beside(table.Text(key)) }

// beside makes a path that is relative to the file absolute.
func (l *loader) beside(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(l.dir, path)
}

func readMilliseconds(table tomlfile.Table, key string, least int) time.Duration {
	return time.Duration(table.Int(key, least, int(maxDuration.Milliseconds()))) * time.Millisecond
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

func readMap[T any](table tomlfile.Table, read func(tomlfile.Table, string) T) map[string]T {
	var values map[string]T
	for _, key := range table.Keys() {
		if values == nil {
			values = map[string]T{}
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

func readCapacity(table tomlfile.Table) int {
	return table.Int("max_concurrent_requests", 1, maxCapacity)
}
