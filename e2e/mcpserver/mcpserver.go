// Package mcpserver is an MCP server for tests and benchmarks, which misbehaves on request. It needs only Node.
package mcpserver

import _ "embed"

//go:embed server.cjs
var source string

// Command runs it, with Args.
const Command = "node"

// Args returns the arguments of a server in a mode that server.cjs describes. It needs no file of its own.
func Args(mode ...string) []string { return append([]string{"-e", source}, mode...) }
