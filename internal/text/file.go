package text

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NotUTF8 follows the name of a file for which FromFile reports a loss.
const NotUTF8 = "is not UTF-8, so some of its characters were replaced: save it as UTF-8"

var plainLines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// FromFile returns the text of a file in UTF-8, or in UTF-16 with a byte order mark, with lines that
// end in "\n". It reports whether it has replaced what it could not decode, or left out any NUL.
func FromFile(data []byte) (content string, lossy bool) {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // It replaces what it cannot decode.
	content = FromBytes(decoded)
	return plainLines.Replace(strings.ReplaceAll(content, "\x00", "")), strings.ContainsAny(content, "\uFFFD\x00")
}
