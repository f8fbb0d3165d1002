// Package mcpserver has the rules for definitions of MCP servers: which are valid, and how they combine.
package mcpserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxSecretStem leaves room, in a secret's name, for what surrounds the server's.
const maxSecretStem = 46

var (
	programFields = []protoreflect.Name{"command", "args", "env", "env_vars", "cwd", "allowed_hosts"}
	webFields     = []protoreflect.Name{"url", "bearer_token_env_var", "http_headers", "env_http_headers", "oauth", "oauth_resource", "scopes"}

	notInIdentifier = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// Identifier returns a name with an underscore for each character that an identifier cannot have.
func Identifier(name string) string { return notInIdentifier.ReplaceAllLiteralString(name, "_") }

// IsWhole reports whether a definition says where its server is. Otherwise it only amends another.
func IsWhole(server *spindlev1.McpServer) bool {
	return server.GetCommand() != "" || server.GetUrl() != ""
}

// Lay returns what a later layer's definition makes of an earlier one, which may be nil. It changes neither.
func Lay(earlier, later *spindlev1.McpServer) *spindlev1.McpServer {
	if earlier == nil || IsWhole(later) {
		return later
	}
	amended := proto.CloneOf(earlier)
	for field, value := range later.ProtoReflect().Range {
		if !field.IsMap() {
			amended.ProtoReflect().Set(field, value)
			continue
		}
		for key, entry := range value.Map().Range {
			amended.ProtoReflect().Mutable(field).Map().Set(key, entry)
		}
	}
	return amended
}

// Check returns the first field that is wrong in a definition which has passed its message's own rules. The error completes a sentence about that field.
func Check(server *spindlev1.McpServer) (field string, _ error) {
	firstOf := func(names []protoreflect.Name) string {
		message := server.ProtoReflect()
		if i := slices.IndexFunc(names, func(name protoreflect.Name) bool { return message.Has(message.Descriptor().Fields().ByName(name)) }); i >= 0 {
			return string(names[i])
		}
		return ""
	}
	if program, web := firstOf(programFields), firstOf(webFields); program != "" && web != "" {
		return web, fmt.Errorf("cannot be set together with %s: a server is either a program or an HTTP endpoint", program)
	}
	words := slices.AppendSeq(append([]string{server.GetCommand(), server.GetCwd()}, server.GetArgs()...), maps.Values(server.GetEnv()))
	if slices.ContainsFunc(words, func(word string) bool { return strings.ContainsRune(word, 0) }) {
		return "command", errors.New("cannot have a NUL character, nor can its args, env or cwd")
	}
	if server.GetConnector() && server.GetCommand() != "" {
		return "connector", errors.New("cannot be set together with command: a connector is an HTTP endpoint")
	}
	if _, err := Target(server.GetUrl()); err != nil && server.GetUrl() != "" {
		return "url", err
	}
	if _, err := Target(server.GetOauth().GetTokenUrl()); err != nil && server.GetOauth().GetTokenUrl() != "" {
		return "oauth", fmt.Errorf("has a token_url that %w", err)
	}
	return "", nil
}

// Target returns where a URL leads. Its error completes a sentence about the URL, and never quotes it.
func Target(address string) (outbound.Target, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return outbound.Target{}, errors.New("is not a URL")
	} else if parsed.User != nil {
		return outbound.Target{}, errors.New("cannot have a name or a password: store a secret, and name it in bearer_token_env_var")
	}
	target, err := outbound.TargetOf(parsed)
	if err != nil {
		return target, fmt.Errorf("cannot be used: %w", err)
	}
	return target, nil
}

// Oauth returns how a server's tokens are got, with the names of its secrets, or nil if they are not. A bearer token comes first.
func Oauth(name string, server *spindlev1.McpServer) *spindlev1.McpOauth {
	if server.GetBearerTokenEnvVar() != "" || server.GetOauth() == nil && len(server.GetScopes()) == 0 && server.GetOauthResource() == "" {
		return nil
	}
	oauth := cmp.Or(proto.CloneOf(server.GetOauth()), &spindlev1.McpOauth{})
	if stem := strings.ToUpper(Identifier(name)); oauth.GetClientSecretEnvVar() == "" && oauth.GetRefreshTokenEnvVar() == "" {
		oauth.RefreshTokenEnvVar = "MCP_" + stem[:min(len(stem), maxSecretStem)] + "_REFRESH_TOKEN"
	}
	return oauth
}

// Secrets returns the names of those that an HTTP server uses, in order.
func Secrets(name string, server *spindlev1.McpServer) []string {
	oauth := Oauth(name, server)
	names := slices.AppendSeq([]string{server.GetBearerTokenEnvVar(), oauth.GetClientSecretEnvVar(), oauth.GetRefreshTokenEnvVar()}, maps.Values(server.GetEnvHttpHeaders()))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
