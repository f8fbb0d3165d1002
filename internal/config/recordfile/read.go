// Package recordfile reads and writes one of the API's records, such as an allowance, as TOML whose keys are
// its fields' names. Enums, durations and sizes are written as people do: "admin", "30d" and "4 GiB".
package recordfile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/enum"
)

const day = 24 * time.Hour

// Read sets the fields that a file has, and leaves a record's others as they are.
func Read(path string, record proto.Message) error {
	doc, err := tomlfile.Open(path)
	if err != nil {
		return err
	}
	readTable(doc.Table, record.ProtoReflect())
	return doc.Err()
}

// ReadTable is Read for a part of a file, which keeps any mistake.
func ReadTable(table tomlfile.Table, record proto.Message) { readTable(table, record.ProtoReflect()) }

// Assign sets one field, given as KEY=VALUE with dots in the key. With no value, it clears the field.
func Assign(assignment string, record proto.Message) error {
	key, text, has := strings.Cut(assignment, "=")
	if !has {
		return fmt.Errorf("%q is not KEY=VALUE", assignment)
	}
	return tomlfile.ReadKey(strings.TrimSpace(key), settingsfile.ParseValue(text), func(table tomlfile.Table) { ReadTable(table, record) })
}

func readTable(table tomlfile.Table, record protoreflect.Message) {
	fields := record.Descriptor().Fields()
	for _, key := range table.Keys() {
		switch field := fields.ByName(protoreflect.Name(key)); {
		case field == nil:
			table.Fail(key, "is not known: the keys here are %s", strings.Join(fieldNames(fields), ", "))
		case table.Values()[key] == "":
			record.Clear(field)
		case field.IsMap():
			record.Clear(field)
			readMap(table.Table(key), "", record.Mutable(field).Map())
		case field.IsList():
			record.Clear(field)
			readList(table, key, field, record.Mutable(field).List())
		case field.Message() != nil && !isDuration(field):
			readTable(table.Table(key), record.Mutable(field).Message())
		default:
			record.Set(field, readValue(table, key, field))
		}
	}
}

func fieldNames(fields protoreflect.FieldDescriptors) (names []string) {
	for i := range fields.Len() {
		names = append(names, string(fields.Get(i).Name()))
	}
	return names
}

// readMap reads a map of texts. A key with dots in it means the same with or without quotes.
func readMap(table tomlfile.Table, prefix string, into protoreflect.Map) {
	for key, value := range table.Values() {
		switch value.(type) {
		case map[string]any:
			readMap(table.Table(key), prefix+key+".", into)
		case string, bool, int64:
			into.Set(protoreflect.ValueOfString(prefix+key).MapKey(), protoreflect.ValueOfString(fmt.Sprint(value)))
		default:
			table.Fail(key, "must be text in quotes")
		}
	}
}

func readList(table tomlfile.Table, key string, field protoreflect.FieldDescriptor, into protoreflect.List) {
	if field.Message() != nil {
		for _, element := range table.Tables(key) {
			readTable(element, into.AppendMutable().Message())
		}
		return
	}
	for _, text := range table.Texts(key) {
		into.Append(protoreflect.ValueOfString(text))
	}
}

func readValue(table tomlfile.Table, key string, field protoreflect.FieldDescriptor) protoreflect.Value {
	_, isText := table.Values()[key].(string)
	switch kind := field.Kind(); {
	case isDuration(field):
		duration, err := ParseDuration(table.Text(key))
		if err != nil {
			table.Fail(key, "%v", err)
		}
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect())
	case isSize(field) && isText:
		size, err := humanize.ParseBytes(table.Text(key))
		if err != nil || size > math.MaxInt64 {
			table.Fail(key, `must be a size, such as "4 GiB"`)
		}
		return protoreflect.ValueOfInt64(int64(size))
	case kind == protoreflect.EnumKind:
		number, err := ParseEnum(field.Enum(), table.Text(key))
		if err != nil {
			table.Fail(key, "%v", err)
		}
		return protoreflect.ValueOfEnum(number)
	case kind == protoreflect.BoolKind:
		return protoreflect.ValueOfBool(table.Bool(key))
	case kind == protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(table.Int(key, 0, math.MaxInt32)))
	case kind == protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(int64(table.Int(key, 0, math.MaxInt64)))
	case kind == protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(table.Number(key, 0, math.MaxFloat64))
	default:
		return protoreflect.ValueOfString(table.Text(key))
	}
}

func isDuration(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Message().FullName() == "google.protobuf.Duration"
}

func isSize(field protoreflect.FieldDescriptor) bool {
	return field.Kind() == protoreflect.Int64Kind && strings.HasSuffix(string(field.Name()), "_bytes")
}

// ParseDuration reads a whole number of days, such as "30d", or what time.ParseDuration does. Its error completes a sentence.
func ParseDuration(text string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return time.Duration(days) * day, nil
		}
	} else if duration, err := time.ParseDuration(text); err == nil && duration >= 0 {
		return duration, nil
	}
	return 0, errors.New(`must be a duration, such as "90m", "12h" or "30d"`)
}

// ParseEnum reads the short name of a value other than zero. Its error completes a sentence.
func ParseEnum(of protoreflect.EnumDescriptor, text string) (protoreflect.EnumNumber, error) {
	if number := enum.Parse(of, strings.ToLower(text)); number != 0 {
		return number, nil
	}
	return 0, fmt.Errorf("must be one of %s", strings.Join(enum.Names(of), ", "))
}
