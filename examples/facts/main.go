// Command facts follows the facts of Spindle's turns in NATS, and prints each as a line of JSON.
// It goes on from where it stopped. A fact may come twice, so whatever stores them should key on turn_id.
//
//	go run ./examples/facts nats://localhost:4222
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: facts NATS_URL")
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := follow(ctx, os.Args[1], os.Stdout); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func follow(ctx context.Context, url string, out io.Writer) error {
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	// NATS remembers a durable consumer's place. For one tenant's facts, put its id in place of the star.
	consumer, err := js.CreateOrUpdateConsumer(ctx, "SPINDLE_FACTS", jetstream.ConsumerConfig{Durable: "example", FilterSubject: "spindle.facts.turn.*"})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err == nil {
			err = handle(message, out)
		}
		if err != nil {
			return err
		}
	}
}

// handle acknowledges a fact only once it is dealt with. Otherwise it comes again.
func handle(message jetstream.Msg, out io.Writer) error {
	var fact spindlev1.TurnFact
	if err := proto.Unmarshal(message.Data(), &fact); err != nil {
		return message.TermWithReason(err.Error())
	}
	line, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(&fact)
	if err != nil {
		return message.TermWithReason(err.Error())
	}
	if _, err := fmt.Fprintf(out, "%s\n", line); err != nil {
		return err
	}
	return message.Ack()
}
