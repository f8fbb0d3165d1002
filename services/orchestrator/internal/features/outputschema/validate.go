package outputschema

import (
	"errors"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// schemaURL has a path, or else any relative reference would name the schema itself.
	schemaURL = "spindle:///output_schema"
	// maxChecks bounds the work of one validation. References let a schema of a
	// few lines apply its parts an exponential number of times.
	maxChecks = 1_000_000
)

var errTooComplex = errors.New("checking it against this schema takes too long")

// A meter is a keyword that is part of every subschema, and stops validation when it has run too often.
type meter struct{ checks int }

func (m *meter) Validate(*jsonschema.ValidatorContext, any) {
	if m.checks++; m.checks > maxChecks {
		panic(errTooComplex) // The validator has no other way out.
	}
}

func compile(schema *structpb.Struct) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // No reference leads to a file or a host.
	counted := &meter{}
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL:     "spindle:meter",
		Compile: func(*jsonschema.CompilerContext, map[string]any) (jsonschema.SchemaExt, error) { return counted, nil },
	})
	compiler.AssertVocabs()
	if err := compiler.AddResource(schemaURL, schema.AsMap()); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

func validate(schema *structpb.Struct, value *structpb.Value) (err error) {
	compiled, err := compile(schema)
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil {
			err = errTooComplex
		}
	}()
	return compiled.Validate(value.AsInterface())
}
