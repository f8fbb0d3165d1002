// Command spindle runs coding agents as a service. See `spindle --help`.
package main

import (
	"os"

	"github.com/spindle/spindle/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
