package main

import (
	"fmt"
	"regexp"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/spindle/spindle/internal/config/settingsfile"
)

const api = "spindle.v1"

// protos are the API's definitions, with their comments.
type protos struct {
	files *protoregistry.Files
	// spellings has each value of an enum as a file spells it, by the name that comments use: ON_REQUEST is on-request.
	spellings map[string]string
}

func readProtos(image []byte) (*protos, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(image, &set); err != nil {
		return nil, err
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	p := &protos{files: files, spellings: map[string]string{}}
	for _, name := range []string{"SandboxMode", "ApprovalPolicy", "ApprovalsReviewer", "Priority", "WebSearchMode", "ToolMode", "RuleDecision", "Inherit", "BudgetPeriod"} {
		enum, err := find[protoreflect.EnumDescriptor](p, name)
		if err != nil {
			return nil, err
		}
		for _, value := range valuesOf(enum) {
			p.spellings[strings.ToUpper(strings.ReplaceAll(value, "-", "_"))] = value
		}
	}
	return p, nil
}

func find[D protoreflect.Descriptor](p *protos, name string) (D, error) {
	found, _ := p.files.FindDescriptorByName(protoreflect.FullName(api + "." + name))
	wanted, is := found.(D)
	if !is {
		return wanted, fmt.Errorf("%s has no %s", api, name)
	}
	return wanted, nil
}

func valuesOf(enum protoreflect.EnumDescriptor) (values []string) {
	for i := 1; i < enum.Values().Len(); i++ {
		values = append(values, settingsfile.EnumName(enum, enum.Values().Get(i).Number()))
	}
	return values
}

var capitals = regexp.MustCompile(`\b[A-Z][A-Z_]+\b`)

// comment returns a definition's own, as Markdown.
func (p *protos) comment(of protoreflect.Descriptor) string {
	return capitals.ReplaceAllStringFunc(prose(of.ParentFile().SourceLocations().ByDescriptor(of).LeadingComments), func(word string) string {
		if spelling, isValue := p.spellings[word]; isValue {
			return code(spelling)
		}
		return word
	})
}

// keyFor describes the key that sets a field.
func (p *protos) keyFor(field protoreflect.FieldDescriptor) key {
	k, value := key{Means: p.comment(field)}, field
	if field.IsMap() {
		value = field.MapValue()
	}
	if message := value.Message(); message != nil && message.ParentFile().Package() == api {
		k.Type, k.Fields = table, []string{strings.TrimPrefix(string(message.FullName()), api+".")}
	} else {
		k.Type = typeOf(value)
	}
	switch {
	case field.IsMap() && k.Type == table:
		k.Type = namedTables
	case field.IsMap():
		k.Type = "table of " + k.Type
	case field.IsList() && k.Type == table:
		k.Type = listOfTables
	case field.IsList():
		k.Type = "list of " + k.Type
	}
	k.most = boundOf(field)
	return k
}

func typeOf(field protoreflect.FieldDescriptor) string {
	switch {
	case field.Enum() != nil:
		return "`" + strings.Join(valuesOf(field.Enum()), "`, `") + "`"
	case field.Message() != nil:
		return strings.ToLower(string(field.Message().Name()))
	case field.Kind() == protoreflect.BoolKind:
		return "boolean"
	case field.Kind() == protoreflect.StringKind:
		return "text"
	case field.Kind() == protoreflect.DoubleKind:
		return "number"
	}
	return "integer"
}

// boundOf returns the most that a field may have, if its rules say.
func boundOf(field protoreflect.FieldDescriptor) string {
	rules, _ := protovalidate.ResolveFieldRules(field) // Without rules it has no bound.
	if size := rules.GetString().GetMaxBytes(); size > 0 {
		return strings.Replace(humanize.IBytes(size), ".0", "", 1)
	}
	most := max(float64(rules.GetRepeated().GetMaxItems()), float64(rules.GetMap().GetMaxPairs()),
		float64(rules.GetInt32().GetLte()), float64(rules.GetInt64().GetLte()), rules.GetDouble().GetLte())
	if most == 0 {
		return ""
	}
	return humanize.Commaf(most)
}
