package config

import (
	"cmp"
	"net"
	"net/url"
	"strings"
)

// The built-in providers.
const (
	OpenAI     = "openai"
	Anthropic  = "anthropic"
	Ollama     = "ollama"
	OpenRouter = "openrouter"
	// Scripted echoes its input.
	Scripted = "scripted"
)

const (
	openAIBaseURL = "https://api.openai.com/v1"
	ollamaPort    = "11434"
)

// A builtIn is a provider that needs no table.
type builtIn struct {
	Provider

	// addressVariable can move it, and toURL reads that as the provider's own tools do.
	addressVariable string
	toURL           func(string) string
}

var builtIns = map[string]builtIn{
	OpenAI: {
		Provider:        Provider{Name: "OpenAI", BaseURL: openAIBaseURL, WireAPI: WireResponses, EnvKey: "OPENAI_API_KEY"},
		addressVariable: "OPENAI_BASE_URL", toURL: strings.TrimSpace,
	},
	Anthropic: {
		Provider:        Provider{Name: "Anthropic", BaseURL: "https://api.anthropic.com/v1", WireAPI: WireMessages, EnvKey: "ANTHROPIC_API_KEY"},
		addressVariable: "ANTHROPIC_BASE_URL", toURL: withVersion,
	},
	Ollama: {
		Provider:        Provider{Name: "Ollama", BaseURL: "http://localhost:" + ollamaPort + "/v1", WireAPI: WireChat},
		addressVariable: "OLLAMA_HOST", toURL: ollamaURL,
	},
	OpenRouter: {
		Provider:        Provider{Name: "OpenRouter", BaseURL: "https://openrouter.ai/api/v1", WireAPI: WireChat, EnvKey: "OPENROUTER_API_KEY"},
		addressVariable: "OPENROUTER_BASE_URL", toURL: strings.TrimSpace,
	},
	Scripted: {Provider: Provider{WireAPI: WireScripted}},
}

// AddressSetting names, for a message, what sets the address of the provider that has this id.
func AddressSetting(id string) string {
	if variable := builtIns[id].addressVariable; variable != "" {
		return variable + " or its base_url"
	}
	return "its base_url"
}

func withVersion(address string) string {
	return strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1") + "/v1"
}

// ollamaURL takes a URL, a host, a host and port, or a port such as ":8080".
func ollamaURL(address string) string {
	if strings.Contains(address, "://") {
		return withVersion(address)
	}
	parsed, err := url.Parse("http://" + address)
	if err != nil {
		return address
	}
	parsed.Host = net.JoinHostPort(cmp.Or(parsed.Hostname(), "localhost"), cmp.Or(parsed.Port(), ollamaPort))
	return withVersion(parsed.String())
}
