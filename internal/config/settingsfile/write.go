package settingsfile

import (
	"maps"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Marshal returns the file from which a Reader would read a Policy or an AgentSpec.
func Marshal(message proto.Message) ([]byte, error) {
	return toml.Marshal(tableOf(message.ProtoReflect()))
}

// Assignment returns the line that sets one of a message's fields.
func Assignment(message protoreflect.Message, field protoreflect.FieldDescriptor) string {
	line, _ := toml.Marshal(map[string]any{KeyOf(field): valueOf(field, message.Get(field))}) // TOML has all its types.
	return strings.TrimSpace(string(line))
}

func tableOf(message protoreflect.Message) map[string]any {
	table := map[string]any{}
	for field, value := range message.Range {
		switch name := field.FullName(); {
		case name == "spindle.v1.Settings.rules":
			table["rules"] = map[string]any{"prefix_rules": valueOf(field, value)}
			continue
		case name == "spindle.v1.Settings.hooks" || name == "spindle.v1.Settings.hook_states":
			table["hooks"] = hooksTable(message.Interface().(*spindlev1.Settings))
			continue
		case field.Message() == nil || field.IsMap() || field.IsList():
			table[KeyOf(field)] = valueOf(field, value)
			continue
		}
		switch inner := tableOf(value.Message()); held := value.Message().Interface().(type) {
		case *spindlev1.Settings, *spindlev1.Permissions:
			maps.Copy(table, inner)
		case *spindlev1.SubAgentSettings:
			roles, _ := inner["roles"].(map[string]any)
			delete(inner, "roles")
			maps.Copy(inner, roles)
			table[KeyOf(field)] = inner
		case *spindlev1.Approvals:
			policy, set := inner["approval_policy"]
			if delete(inner, "approval_policy"); held.GetPolicy() == spindlev1.ApprovalPolicy_APPROVAL_POLICY_GRANULAR {
				policy = map[string]any{"granular": inner}
			}
			if set {
				table["approval_policy"] = policy
			}
		default:
			table[KeyOf(field)] = inner
		}
	}
	return table
}

func valueOf(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch held := value.Interface().(type) {
	case protoreflect.Map:
		table := map[string]any{}
		for key, entry := range held.Range {
			table[key.String()] = valueOf(field.MapValue(), entry)
		}
		return table
	case protoreflect.List:
		list := make([]any, held.Len())
		for i := range list {
			list[i] = valueOf(field, held.Get(i))
		}
		return list
	case protoreflect.Message:
		return tableOf(held)
	case protoreflect.EnumNumber:
		return EnumName(field.Enum(), held)
	default:
		return held
	}
}
