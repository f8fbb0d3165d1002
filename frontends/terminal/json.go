package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// JSONLines writes each event as one line of JSON, in the form that the REST API gives it.
type JSONLines struct{ Out io.Writer }

// Show writes an event.
func (j JSONLines) Show(event *spindlev1.Event) error { return j.Write(event) }

// Write writes any message of the API.
func (j JSONLines) Write(message proto.Message) error {
	encoded, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return err
	}
	var compact, line bytes.Buffer
	if err := json.Compact(&compact, encoded); err != nil {
		return err
	}
	// JSON leaves some controls as they are. They occur only in strings, where an escape means the same.
	for _, r := range compact.String() {
		if commands(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	line.WriteByte('\n')
	_, err = line.WriteTo(j.Out)
	return err
}

// Tick does nothing.
func (JSONLines) Tick() error { return nil }

// Settle does nothing: every line is whole.
func (JSONLines) Settle() error { return nil }
