// Command go gives Spindle the task that its arguments spell, and prints what the agent says, and then the diff.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func main() {
	if err := run(context.Background(), strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, task string) error {
	spindle, err := client.New(os.Getenv("SPINDLE_SERVER"), os.Getenv("SPINDLE_TOKEN"))
	if err != nil {
		return err
	}
	defer spindle.Close()
	request := &spindlev1.CreateThreadRequest{Input: &spindlev1.Input{Text: task}}
	turn, err := spindle.Run(ctx, request, func(event *spindlev1.Event) { fmt.Print(event.GetItemCompleted().GetAgentMessage().GetText()) })
	for _, diff := range turn.GetDiffs() {
		fmt.Print("\n", diff.GetPatch())
	}
	return err
}
