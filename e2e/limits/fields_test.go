package limits_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	pr "google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
)

// everyField goes one past each upper bound that the protos declare for a public request.
func everyField(c *trial) {
	conn, err := grpc.NewClient(c.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	c.must(err)
	defer conn.Close()
	// These two have cases of their own.
	seen, tried := map[pr.FullName]bool{"spindle.v1.UploadSource.archive": true, "spindle.v1.Attachment.data": true}, 0
	for _, method := range publicMethods() {
		for _, e := range excesses(method.Input(), seen) {
			c.refused(c.call(conn, method, e.message), codes.InvalidArgument, string(e.field), e.bound)
			tried++
		}
	}
	if c.Logf("%d bounds were passed", tried); tried < 150 {
		c.Error("the walk has missed some")
	}
}

func publicMethods() (methods []pr.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("spindle.v1", func(file pr.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for all, j := file.Services().Get(i).Methods(), 0; j < all.Len(); j++ {
				methods = append(methods, all.Get(j))
			}
		}
		return true
	})
	slices.SortFunc(methods, func(a, b pr.MethodDescriptor) int { return strings.Compare(string(a.FullName()), string(b.FullName())) })
	return methods
}

// call serves for a method that streams its response, and for one that does not.
func (c *trial) call(conn *grpc.ClientConn, method pr.MethodDescriptor, request pr.Message) error {
	ctx := metadata.AppendToOutgoingContext(c.ctx, "authorization", "Bearer "+c.Key)
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	c.must(err)
	c.must(stream.SendMsg(request.Interface()))
	return stream.RecvMsg(new(emptypb.Empty))
}

// An excess is a message whose only fault is that one field, at any depth, is past its bound.
type excess struct {
	message pr.Message
	field   pr.Name
	// bound is as a refusal writes it.
	bound string
}

// excesses returns one for each bound of the fields that it has not seen yet.
func excesses(of pr.MessageDescriptor, seen map[pr.FullName]bool) (found []excess) {
	for i := range of.Fields().Len() {
		field := of.Fields().Get(i)
		if seen[field.FullName()] {
			continue
		}
		seen[field.FullName()] = true
		rules, _ := proto.GetExtension(field.Options(), validate.E_Field).(*validate.FieldRules)
		add := func(name pr.Name, bound string, count int, key, value pr.Value) {
			message := valid(of)
			fill(message, field, count, key, value)
			found = append(found, excess{message, name, bound})
		}
		key, element := pr.ValueOfString("a"), elementOf(field)
		if most := max(rules.GetRepeated().GetMaxItems(), rules.GetMap().GetMaxPairs()); most > 0 {
			add(field.Name(), fmt.Sprint(most), int(most)+1, key, samples(element)[0])
		}
		if long, bound := past(rules.GetMap().GetKeys()); bound != "" {
			add(field.Name(), bound, 1, long, samples(element)[0])
		}
		for _, own := range []*validate.FieldRules{rules, rules.GetRepeated().GetItems(), rules.GetMap().GetValues()} {
			if value, bound := past(own); bound != "" {
				add(field.Name(), bound, 1, key, value)
			}
		}
		if element.Message() != nil {
			for _, inner := range excesses(element.Message(), seen) {
				add(inner.field, inner.bound, 1, key, pr.ValueOfMessage(inner.message))
			}
		}
	}
	return found
}

// past returns a value just past the rules' upper bound, if they have one.
func past(rules *validate.FieldRules) (_ pr.Value, bound string) {
	if most := max(rules.GetString().GetMaxBytes(), rules.GetString().GetMaxLen()); most > 0 {
		return pr.ValueOfString(strings.Repeat("a", int(most)+1)), fmt.Sprint(most)
	}
	switch {
	case rules.GetBytes().HasMaxLen():
		return pr.ValueOfBytes(make([]byte, rules.GetBytes().GetMaxLen()+1)), fmt.Sprint(rules.GetBytes().GetMaxLen())
	case rules.GetInt32().HasLte():
		return pr.ValueOfInt32(rules.GetInt32().GetLte() + 1), fmt.Sprint(rules.GetInt32().GetLte())
	case rules.GetInt64().HasLte():
		return pr.ValueOfInt64(rules.GetInt64().GetLte() + 1), fmt.Sprint(rules.GetInt64().GetLte())
	case rules.GetDouble().HasLte():
		return pr.ValueOfFloat64(rules.GetDouble().GetLte() + 1), "less than or equal"
	case rules.GetDuration().HasLte():
		most := rules.GetDuration().GetLte().GetSeconds()
		return pr.ValueOfMessage((&durationpb.Duration{Seconds: most + 1}).ProtoReflect()), fmt.Sprint(most)
	}
	return pr.Value{}, ""
}

func elementOf(field pr.FieldDescriptor) pr.FieldDescriptor {
	if field.IsMap() {
		return field.MapValue()
	}
	return field
}

// fill gives a field a value, which a list or a map gets count times.
func fill(message pr.Message, field pr.FieldDescriptor, count int, key, value pr.Value) {
	message.Clear(field)
	for i := range count {
		switch {
		case field.IsMap():
			message.Mutable(field).Map().Set(pr.ValueOfString(key.String()+strings.Repeat("a", i)).MapKey(), value)
		case field.IsList():
			message.Mutable(field).List().Append(value)
		default:
			message.Set(field, value)
		}
	}
}

// valid returns a message with what its rules require, since a request is refused for its first fault.
func valid(of pr.MessageDescriptor) pr.Message {
	message := dynamicpb.NewMessage(of)
	for i := range of.Fields().Len() {
		if field := of.Fields().Get(i); isFaulty(message, field) {
			for _, sample := range samples(elementOf(field)) {
				if fill(message, field, 1, pr.ValueOfString("a"), sample); !isFaulty(message, field) {
					break
				}
			}
		}
	}
	return message
}

func isFaulty(message pr.Message, field pr.FieldDescriptor) bool {
	invalid, is := errors.AsType[*protovalidate.ValidationError](protovalidate.Validate(message.Interface()))
	return is && slices.ContainsFunc(invalid.Violations, func(violation *protovalidate.Violation) bool {
		name := pr.Name(protovalidate.FieldPathString(violation.Proto.GetField()))
		return name == field.Name() || field.ContainingOneof() != nil && name == field.ContainingOneof().Name()
	})
}

// samples returns values of a field's type, of which one should pass its rules.
func samples(field pr.FieldDescriptor) (values []pr.Value) {
	switch {
	case field.Message() != nil:
		return []pr.Value{pr.ValueOfMessage(valid(field.Message()))}
	case field.Enum() != nil:
		return []pr.Value{pr.ValueOfEnum(1)}
	case field.Kind() == pr.StringKind:
		for _, text := range []string{"a", "A", "/a", "https://a.invalid", "00000000-0000-4000-8000-000000000000", strings.Repeat("0", 64)} {
			values = append(values, pr.ValueOfString(text))
		}
		return values
	default:
		return []pr.Value{field.Default()}
	}
}
