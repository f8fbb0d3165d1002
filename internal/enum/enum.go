// Package enum spells the API's enums as people write them: in lower case, and without their type's prefix.
package enum

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Type is any generated enum.
type Type interface {
	~int32
	protoreflect.Enum
}

// Name returns a value as flags and files have it, such as "read-only". It is empty for zero, and the number for a value of a newer release.
func Name(value protoreflect.Enum) string {
	if value.Number() == 0 {
		return ""
	}
	return NameIn(value.Descriptor(), value.Number())
}

// Words is Name for a sentence, such as "timed out".
func Words(value protoreflect.Enum) string { return strings.ReplaceAll(Name(value), "-", " ") }

// Key is Name for a program to read, such as "timed_out".
func Key(value protoreflect.Enum) string { return strings.ReplaceAll(Name(value), "-", "_") }

// NameIn is Name for a type that is known only by its descriptor. It calls zero "unspecified".
func NameIn(of protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := of.Values().ByNumber(number)
	if value == nil {
		return fmt.Sprint(number)
	}
	prefix := strings.TrimSuffix(string(of.Values().Get(0).Name()), "UNSPECIFIED")
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(string(value.Name()), prefix)), "_", "-")
}

// Names lists those of all the values but zero.
func Names(of protoreflect.EnumDescriptor) (names []string) {
	for i := 1; i < of.Values().Len(); i++ {
		names = append(names, NameIn(of, of.Values().Get(i).Number()))
	}
	return names
}

// Parse returns the value that has one of Names, or else zero.
func Parse(of protoreflect.EnumDescriptor, name string) protoreflect.EnumNumber {
	return of.Values().Get(1 + slices.Index(Names(of), name)).Number()
}
