package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/natstest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type writerFunc func([]byte)

func (write writerFunc) Write(line []byte) (int, error) {
	write(line)
	return len(line), nil
}

func TestItPrintsEachFactAndGoesOnFromWhereItStopped(t *testing.T) {
	url := natstest.Start(t)
	js, err := facts.Connect(url, "", "test")
	if err != nil {
		t.Fatal(err)
	}
	defer js.Conn().Close()
	for _, turn := range []string{"first", "second"} {
		payload, err := proto.Marshal(&spindlev1.TurnFact{TurnId: turn})
		err = errors.Join(err, facts.EnsureStream(t.Context(), js))
		for _, body := range [][]byte{[]byte("no fact"), payload} {
			_, unpublished := js.Publish(t.Context(), facts.Subject("tenant"), body)
			err = errors.Join(err, unpublished)
		}
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		var printed string
		err = follow(ctx, url, writerFunc(func(line []byte) { printed += string(line); stop() }))
		if stop(); gjson.Get(printed, "turn_id").Str != turn || !errors.Is(err, context.Canceled) {
			t.Fatalf("it printed %q and ended with %v, want the %s turn", printed, err, turn)
		}
	}
}
