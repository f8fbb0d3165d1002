// Reference writes the manual's generated pages into a folder. Its standard input is `buf build`'s image of the protos,
// whose comments compiled code does not have.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spindle/spindle/internal/cli"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("give the manual's folder, as `make generate` does")
	}
	image, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	protos, err := readProtos(image)
	if err != nil {
		return fmt.Errorf("read the protos' image: %w", err)
	}
	configuration, err := configurationPage(protos, keyNotes)
	if err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(args[0], name), []byte(content), 0o644)
	}
	// The flags' defaults must not be those of whoever generates.
	os.Clearenv()
	return errors.Join(write("configuration-reference.md", configuration), write("command-reference.md", commandPage(cli.Root())))
}
