// Command webhook receives Spindle's webhooks at the address that is its argument, and prints a line for each event.
// WEBHOOK_SECRET holds what `spindle webhook put` printed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxBodyBytes = 8 << 20

func main() {
	verifier, err := standardwebhooks.NewWebhook(os.Getenv("WEBHOOK_SECRET"))
	if err != nil || os.Getenv("WEBHOOK_SECRET") == "" || len(os.Args) != 2 {
		log.Fatal("usage: WEBHOOK_SECRET=whsec_... webhook HOST:PORT")
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("listening at http://%s\n", listener.Addr())
	server := &http.Server{Handler: http.MaxBytesHandler(receive(verifier), maxBodyBytes), ReadTimeout: time.Minute}
	log.Fatal(server.Serve(listener))
}

func receive(verifier *standardwebhooks.Webhook) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || verifier.Verify(body, r.Header) != nil {
			http.Error(w, "the signature is wrong", http.StatusUnauthorized)
			return
		}
		var event spindlev1.WebhookEvent
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, &event); err != nil {
			http.Error(w, "it is no event", http.StatusBadRequest)
			return
		}
		// An event can come twice. A real receiver remembers the ids that it has acted on.
		data := event.GetData()
		fmt.Printf("%q %s thread=%s status=%s tokens=%d\n", r.Header.Get("Webhook-Id"), event.GetType(),
			data.GetThreadId(), data.GetTurn().GetStatus(), data.GetSpendWithSubAgents().GetTokens())
	}
}
