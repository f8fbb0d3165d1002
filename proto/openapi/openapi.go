// Package openapi holds the OpenAPI document of the REST API, which `make generate` makes from the protos.
package openapi

import _ "embed"

// Document is JSON, in OpenAPI 3.0.
//
//go:embed openapi.json
var Document string
