package dispatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/text"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	answerTimeout   = 15 * time.Second
	maxHeaderBytes  = 64 << 10
	maxOutcomeBytes = 300
	maxRetryAfter   = time.Hour
)

// pauses come between the attempts. Together they bridge three days.
var pauses = []time.Duration{
	time.Second, 10 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute,
	2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 24 * time.Hour,
}

// An answer is what came of one attempt. Its status is zero if the receiver gave none.
type answer struct {
	status     int
	retryAfter time.Duration
	outcome    string
}

// settlement takes the number of attempts, with the one that was answered.
func (a answer) settlement(attempts int32) store.Settlement {
	settled := store.Settlement{Outcome: a.outcome, Delivered: a.status/100 == 2}
	if settled.Again = !settled.Delivered && a.status != http.StatusGone && int(attempts) <= len(pauses); settled.Again {
		pause := pauses[attempts-1]
		settled.Delay = max(pause-rand.N(pause/10), min(a.retryAfter, maxRetryAfter)) //nolint:gosec // It only spreads retries.
	}
	return settled
}

func (d *Dispatcher) deliver(ctx context.Context, delivery store.Delivery) error {
	answered, err := d.attempt(ctx, delivery)
	if status.Code(err) == codes.NotFound { // The webhook has been deleted.
		return d.Store.MoveDelivery(ctx, delivery)
	} else if err != nil {
		return err
	}
	delivery.Attempts++
	return d.settle(ctx, delivery, answered.settlement(delivery.Attempts))
}

// Ping posts an event that says nothing, once, and keeps no record of it.
func (d *Dispatcher) Ping(ctx context.Context, lane store.Lane) (*spindlev1.WebhookDelivery, error) {
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	event := &spindlev1.WebhookEvent{Type: "ping", Timestamp: timestamppb.Now(), Data: &spindlev1.WebhookData{TenantId: lane.Tenant.String()}}
	delivery := store.Delivery{Lane: lane, ID: thread.NewID(), Event: event}
	answered, err := d.attempt(ctx, delivery)
	told := &spindlev1.WebhookDelivery{
		EventId: delivery.ID.String(), EventType: event.GetType(), CreateTime: event.GetTimestamp(), Attempts: 1,
		Outcome: answered.outcome, State: spindlev1.WebhookDeliveryState_WEBHOOK_DELIVERY_STATE_FAILED,
	}
	if answered.settlement(1).Delivered {
		told.State = spindlev1.WebhookDeliveryState_WEBHOOK_DELIVERY_STATE_DELIVERED
	}
	return told, err
}

// Check says what keeps a tenant with these private hosts from ever reaching a URL. A name that does not resolve yet is no obstacle.
func (d *Dispatcher) Check(ctx context.Context, address string, privateHosts []string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.User != nil {
		return errors.New("it must be a URL with no user or password: the signature tells the receiver who calls")
	}
	target, err := outbound.TargetOf(parsed)
	if err != nil {
		return err
	}
	route, err := d.Route.Guarded(privateHosts)
	if err != nil {
		return err
	}
	if err := route.Check(ctx, target); errors.Is(err, outbound.ErrPrivate) {
		return err
	}
	return nil
}

// attempt fails only for what is not the webhook's or its receiver's fault.
func (d *Dispatcher) attempt(ctx context.Context, delivery store.Delivery) (answer, error) {
	body, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(delivery.Event)
	if err != nil {
		return answer{}, err
	}
	id, now := delivery.ID.String(), strconv.FormatInt(time.Now().Unix(), 10)
	signed, err := d.Webhooks.SignDelivery(ctx, &metadatav1.SignDeliveryRequest{
		TenantId: delivery.Tenant.String(), Name: delivery.Webhook, Content: slices.Concat([]byte(id+"."+now+"."), body),
	}, grpc.WaitForReady(true))
	if status.Code(err) == codes.FailedPrecondition {
		return answer{outcome: status.Convert(err).Message()}, nil
	} else if err != nil {
		return answer{}, err
	}
	answered, err := d.post(ctx, signed, body, http.Header{
		"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {signed.GetSignature()},
		"Content-Type": {"application/json"}, "User-Agent": {"Spindle"},
	})
	switch {
	case err == nil:
		return answered, nil
	case ctx.Err() != nil:
		return answer{}, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return answer{outcome: "no answer within " + answerTimeout.String()}, nil
	}
	// It can quote what the receiver sent, and Postgres's text cannot hold a NUL.
	return answer{outcome: text.Head(strings.ReplaceAll(text.OneLine(text.FromBytes([]byte(err.Error()))), "\x00", ""), maxOutcomeBytes)}, nil
}

// post follows no redirect, and reads none of the answer's body. It has a connection of its own, so the guard judges every attempt.
func (d *Dispatcher) post(ctx context.Context, to *metadatav1.SignDeliveryResponse, body []byte, header http.Header) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	route, err := d.Route.Guarded(to.GetPrivateHosts())
	if err != nil {
		return answer{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.GetUrl(), bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header = header
	transport := route.Transport()
	transport.DisableKeepAlives, transport.MaxResponseHeaderBytes = true, maxHeaderBytes
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31) // Anything else asks for no pause.
	return answer{status: response.StatusCode, retryAfter: time.Duration(seconds) * time.Second, outcome: fmt.Sprint("HTTP ", response.StatusCode)}, nil
}
