// Package toolname makes names for tools that every provider takes.
package toolname

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// MaxBytes is the longest name that every provider takes.
const MaxBytes = 64

const separator = "__"

// A Named is a tool, or a call of one.
type Named interface {
	GetNamespace() string
	GetName() string
}

// Of returns the flat name of a tool or a call.
func Of(tool Named) string { return Flat(tool.GetNamespace(), tool.GetName()) }

// Flat returns the one name that stands for a tool where there are no namespaces: `namespace__name`, if
// that is short enough and can be split in only one way. No two tools with a namespace get the same.
func Flat(namespace, name string) string {
	if namespace == "" {
		return name
	}
	flat := namespace + separator + name
	if len(flat) <= MaxBytes && strings.LastIndex(flat, separator) == len(namespace) {
		return flat
	}
	return Marked(flat, namespace+"\x00"+name)
}

// Marked returns an ASCII name with a hash of what it stands for at its end, within MaxBytes.
func Marked(name, identity string) string {
	sum := sha256.Sum256([]byte(identity))
	mark := fmt.Sprintf("_%x", sum[:6])
	return name[:min(len(name), MaxBytes-len(mark))] + mark
}
