// Command protoc-gen-spindle-openapi writes the OpenAPI document of the public API. Gnostic makes it from the
// protos. This adds each method's role and, from overlay.yaml, what they cannot say: streams, keys and webhooks.
package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/google/gnostic/cmd/protoc-gen-openapi/generator"
	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/pluginpb"
)

const publicPackage = "spindle.v1"

//go:embed overlay.yaml
var overlay []byte

type object = map[string]any

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	request := new(pluginpb.CodeGeneratorRequest)
	input, err := io.ReadAll(os.Stdin)
	if err := errors.Join(err, proto.Unmarshal(input, request)); err != nil {
		return err
	}
	routeUnrouted(request)
	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		return err
	}
	document, err := describe(plugin)
	if err != nil {
		return err
	}
	output, err := proto.Marshal(&pluginpb.CodeGeneratorResponse{
		SupportedFeatures: new(uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)),
		File:              []*pluginpb.CodeGeneratorResponse_File{{Name: new("openapi.json"), Content: new(string(document) + "\n")}},
	})
	if err == nil {
		_, err = os.Stdout.Write(output)
	}
	return err
}

// routeUnrouted gives routes to the messages that the server sends by other means, since only then does gnostic describe them.
func routeUnrouted(request *pluginpb.CodeGeneratorRequest) {
	route := func(method *descriptorpb.MethodDescriptorProto, path string) {
		proto.SetExtension(method.GetOptions(), annotations.E_Http, &annotations.HttpRule{Pattern: &annotations.HttpRule_Get{Get: path}})
	}
	for _, file := range request.GetProtoFile() {
		for _, service := range file.GetService() {
			for _, method := range service.GetMethod() {
				switch file.GetPackage() + "." + method.GetName() {
				case publicPackage + ".FollowEvents":
					route(method, "/v1/threads/{thread_id}/events")
				case publicPackage + ".ListWebhooks":
					posted := proto.CloneOf(method)
					posted.Name, posted.OutputType = new("Posted"), new("."+publicPackage+".WebhookEvent")
					route(posted, "/posted") // The overlay removes it.
					service.Method = append(service.Method, posted)
				}
			}
		}
	}
}

func describe(plugin *protogen.Plugin) ([]byte, error) {
	// Schemas go by their short names, some of which the services' own protos have too.
	plugin.Files = slices.DeleteFunc(plugin.Files, func(file *protogen.File) bool {
		return file.Desc.Package() != publicPackage && strings.HasPrefix(string(file.Desc.Package()), "spindle.")
	})
	draft := plugin.NewGeneratedFile("draft.yaml", "")
	err := generator.NewOpenAPIv3Generator(plugin, generator.Configuration{
		Version: new("v1"), Title: new("Spindle"), Description: new(""), Naming: new("proto"), EnumType: new("string"),
		FQSchemaNaming: new(false), CircularDepth: new(2), DefaultResponse: new(true),
	}, plugin.Files).Run(draft)
	generated, unreadable := draft.Content()
	var document, additions object
	if err := errors.Join(err, unreadable, yaml.Unmarshal(generated, &document), yaml.Unmarshal(overlay, &additions)); err != nil {
		return nil, err
	}
	merge(document, additions)
	roles, err := rolesOf(plugin)
	if err != nil {
		return nil, err
	}
	for _, path := range asObject(document["paths"]) {
		for _, operation := range asObject(path) {
			id, _ := asObject(operation)["operationId"].(string)
			if _, method, generated := strings.Cut(id, "_"); generated {
				merge(asObject(operation), object{"operationId": method, "x-role": roles[method]})
			}
		}
	}
	return json.MarshalIndent(document, "", " ")
}

func asObject(value any) object {
	members, _ := value.(object)
	return members
}

// merge follows JSON Merge Patch: objects are merged, null removes, and anything else replaces.
func merge(into, patch object) {
	for name, value := range patch {
		switch {
		case value == nil:
			delete(into, name)
		case asObject(into[name]) != nil && asObject(value) != nil:
			merge(asObject(into[name]), asObject(value))
		default:
			into[name] = value
		}
	}
}

// rolesOf returns, by its name, the least role that may call each method. This program does not link that option, so it reads it by its descriptor.
func rolesOf(plugin *protogen.Plugin) (_ map[string]string, err error) {
	option := dynamicpb.NewExtensionType(plugin.FilesByPath["spindle/v1/access.proto"].Desc.Extensions().ByName("role"))
	known, roles := new(protoregistry.Types), map[string]string{}
	err = known.RegisterExtension(option)
	for _, file := range plugin.Files {
		for _, service := range file.Services {
			for _, method := range service.Methods {
				options := new(descriptorpb.MethodOptions)
				err = errors.Join(err, proto.UnmarshalOptions{Resolver: known}.Unmarshal(method.Desc.Options().ProtoReflect().GetUnknown(), options))
				role := option.TypeDescriptor().Enum().Values().ByNumber(options.ProtoReflect().Get(option.TypeDescriptor()).Enum())
				roles[method.GoName] = strings.ToLower(strings.TrimPrefix(string(role.Name()), "ACCESS_ROLE_"))
			}
		}
	}
	return roles, err
}
