package memories

import (
	"regexp"
	"strings"
	"sync"
)

const redacted = "[REDACTED]"

// quote is one as it stands, or within a call's JSON.
const quote = `\\?["']`

// Each pattern's first group stays, and the rest of its match goes.
var secretPatterns = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	const name = `(?i)((?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|private|secret|signing|encryption|account)[_ -]?key)`
	for _, pattern := range []string{
		`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)`,
		`(\b|\\n)(?:` + strings.Join([]string{
			`sk-[\w-]{20,}`, `[sr]k_(?:live|test)_\w{16,}`, `gh[pousr]_\w{30,}`, `github_pat_\w{30,}`, `glpat-[\w-]{20,}`, `xox[a-z]-[\w-]{10,}`,
			`(?:AKIA|ASIA)[A-Z0-9]{16}`, `AIza[\w-]{35}`, `(?:npm|hf)_[A-Za-z0-9]{30,}`, `pypi-[\w-]{50,}`, `spindle_[A-Za-z0-9_-]{26,}`,
			`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`,
		}, "|") + `)`,
		`(?i)(\bbearer\s+|authorization:\s*basic\s+)[\w.~+/=-]{12,}`,
		`(://[^\s:/@]*:)[^\s/@]+@`,
		name + `(?:` + quote + `)?\s*[:=]\s*` + quote + `)[^"'\n]{4,}`,
		name + `(?:` + quote + `)?\s*[:=]\s*)[^\s"'\\$<\[][^\s"']{5,}`,
		`(?i)((?:password|passphrase) is\s+|--(?:password|token|secret|api-key)\s+)[^\s$<\[-]\S{5,}`,
	} {
		patterns = append(patterns, regexp.MustCompile(pattern))
	}
	return patterns
})

// Redact takes out what looks like a credential: people paste them, and commands print them. The values of a tenant's secrets never reach a thread.
func Redact(text string) string {
	for _, pattern := range secretPatterns() {
		text = pattern.ReplaceAllString(text, "${1}"+redacted)
	}
	return text
}
