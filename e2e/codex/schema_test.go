package codex_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

const schemaURL = "urn:codex:app-server"

// schema is what the stock client says of its protocol.
var schema struct {
	document gjson.Result
	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

func loadSchema() error {
	home, err := os.MkdirTemp("", "spindle-schema-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	env, stop, err := isolate(home)
	defer stop()
	if err != nil {
		return err
	}
	cmd := exec.Command(stockClient, "app-server", "generate-json-schema", "--experimental", "--out", home)
	cmd.Env = []string{"HOME=" + home}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("generate the schema: %w\n%s", err, output)
	}
	data, err := os.ReadFile(filepath.Join(home, "codex_app_server_protocol.schemas.json"))
	if err != nil {
		return err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return err
	}
	schema.document, schema.compiler = gjson.ParseBytes(data), jsonschema.NewCompiler()
	return schema.compiler.AddResource(schemaURL, document)
}

func validate(pointer, message string) error {
	schema.mu.Lock()
	compiled, err := schema.compiler.Compile(schemaURL + pointer)
	schema.mu.Unlock()
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(message))
	if err != nil {
		return err
	}
	return compiled.Validate(value)
}

// resultSchemas finds the schema of each method's result, which is named after that of its parameters.
var resultSchemas = sync.OnceValue(func() map[string]string {
	pointers := map[string]string{"configRequirements/read": "#/definitions/v2/ConfigRequirementsReadResponse"}
	for _, request := range schema.document.Get("definitions.ClientRequest.oneOf").Array() {
		if params := request.Get(`properties.params.\$ref`).Str; params != "" {
			pointers[request.Get("properties.method.enum.0").Str] = path.Dir(params) + "/" + strings.TrimSuffix(path.Base(params), "Params") + "Response"
		}
	}
	return pointers
})

// A judge checks all that the gateway sends on one connection.
type judge struct {
	t *testing.T

	mu      sync.Mutex
	methods map[string]string
	// open has the text so far of each item that has started.
	open map[string]string
	// resumed is set once a command may have started in the history.
	resumed bool
}

func newJudge(t *testing.T) *judge {
	return &judge{t: t, methods: map[string]string{}, open: map[string]string{}}
}

func (j *judge) fromClient(message gjson.Result) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if method := message.Get("method"); method.Exists() {
		j.methods[message.Get("id").Raw] = method.Str
	}
}

// method names the request that a response answers.
func (j *judge) method(response gjson.Result) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.methods[response.Get("id").Raw]
}

func (j *judge) fromGateway(message gjson.Result) {
	var err error
	switch {
	case message.Get("error").Exists():
		err = validate("#/definitions/JSONRPCError", message.Raw)
	case message.Get("result").Exists():
		j.resumed = j.resumed || j.method(message) == "thread/resume"
		err = validate(resultSchemas()[j.method(message)], message.Get("result").Raw)
	case message.Get("id").Exists():
		err = validate("#/definitions/ServerRequest", message.Raw)
	default:
		err = validate("#/definitions/ServerNotification", message.Raw)
		j.followItem(message.Get("method").Str, message.Get("params"))
	}
	if err != nil {
		j.t.Errorf("the gateway sent %.2000s\nwhich is not valid: %.2000v", message.Raw, err)
	}
}

// begunInHistory matches the calls that a resumed thread shows in progress.
var begunInHistory = regexp.MustCompile(`commandExecution|dynamicToolCall|mcpToolCall|collabAgentToolCall|sleep|webSearch|imageGeneration`)

// followItem checks that an item starts before anything else is said of it, and that a message is its deltas.
func (j *judge) followItem(method string, params gjson.Result) {
	id := params.Get("itemId").Str + params.Get("item.id").Str
	text, started := j.open[id]
	switch {
	case id == "":
	case method == "item/started":
		j.open[id] = ""
	case !started && j.resumed && begunInHistory.MatchString(method+params.Get("item.type").Str):
	case !started:
		j.t.Errorf("%s came for an item that had not started: %s", method, params.Raw)
	case method == "item/agentMessage/delta":
		j.open[id] += params.Get("delta").Str
	case method == "item/completed":
		delete(j.open, id)
		if whole := params.Get("item.text").Str; !strings.HasPrefix(whole, text) {
			j.t.Errorf("the deltas of %.200q add up to %.200q", whole, text)
		}
	}
}

func TestTheSchemaRefusesWhatIsWrong(t *testing.T) {
	for pointer, message := range map[string]string{
		"#/definitions/ServerNotification": `{"method":"turn/started","params":{"threadId":"t","turn":{"id":"u","items":null,"status":"inProgress"}}}`,
		"#/definitions/ServerRequest":      `{"id":1,"method":"item/fileChange/requestApproval","params":{}}`,
		resultSchemas()["turn/steer"]:      `{}`,
	} {
		if err := validate(pointer, message); !strings.Contains(fmt.Sprint(err), "validation failed") {
			t.Errorf("%s gave %v", message, err)
		}
	}
}
