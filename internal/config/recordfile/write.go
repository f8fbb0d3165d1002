package recordfile

import (
	"fmt"
	"math"
	"time"

	"github.com/pelletier/go-toml/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/enum"
)

// Marshal returns the file from which Read would read a record.
func Marshal(record proto.Message) ([]byte, error) {
	return toml.Marshal(tableOf(record.ProtoReflect()))
}

func tableOf(record protoreflect.Message) map[string]any {
	table := map[string]any{}
	for field, value := range record.Range {
		table[string(field.Name())] = valueOf(field, value)
	}
	return table
}

func valueOf(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch held := value.Interface().(type) {
	case protoreflect.List:
		var list []any
		for i := range held.Len() {
			list = append(list, valueOf(field, held.Get(i)))
		}
		return list
	case protoreflect.Map:
		texts := map[string]string{}
		for key, text := range held.Range {
			texts[key.String()] = text.String()
		}
		return texts
	case protoreflect.Message:
		if duration, ok := held.Interface().(*durationpb.Duration); ok {
			return formatDuration(duration.AsDuration())
		}
		return tableOf(held)
	case protoreflect.EnumNumber:
		return enum.NameIn(field.Enum(), held)
	case int64:
		if isSize(field) {
			return exactSize(held)
		}
	}
	return value.Interface()
}

// exactSize uses the largest unit that loses nothing.
func exactSize(bytes int64) any {
	for i, unit := range []string{"TiB", "GiB", "MiB", "KiB"} {
		if shift := 40 - 10*i; bytes%(1<<shift) == 0 && bytes < 1<<53 {
			return fmt.Sprintf("%d %s", bytes>>shift, unit)
		}
	}
	return bytes
}

// formatDuration is the reverse of ParseDuration.
func formatDuration(duration time.Duration) string {
	if duration%day == 0 && duration/day <= math.MaxUint16 {
		return fmt.Sprintf("%dd", duration/day)
	}
	return duration.String()
}
