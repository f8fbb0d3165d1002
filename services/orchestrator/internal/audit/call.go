package audit

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Caller is where a request came from, and who made it as far as that is known.
type Caller struct {
	Address    string
	Tenant     uuid.UUID
	TenantName string
	Actor      *spindlev1.Actor
	Role       spindlev1.AccessRole
}

// A Call is one request on its way into the log. It is safe for concurrent use.
type Call struct {
	log    *Log
	id     uuid.UUID
	method Method
	caller Caller

	mu      sync.Mutex
	subject subject
	// concerned is the tenant that an operator acts on, whose log gets the entry too.
	concerned uuid.UUID
	// announced and witnessed say how the table may have it already.
	announced, witnessed, ended bool
}

// NewID returns the id of a call that begins now.
func NewID() uuid.UUID { return uuid.Must(uuid.NewV7()) }

// Begin starts a call. One that another node has passed on keeps the id that it had there.
func (l *Log) Begin(id uuid.UUID, method Method, caller Caller) *Call {
	return &Call{log: l, id: id, method: method, caller: caller, subject: subject{}}
}

type callKey struct{}

// NewContext returns a context that carries a call.
func NewContext(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// From returns a request's call. It panics for a request that has come round the log.
func From(ctx context.Context) *Call { return ctx.Value(callKey{}).(*Call) }

// Origin returns what another node needs in order to go on with the call.
func (c *Call) Origin() (id uuid.UUID, address string) { return c.id, c.caller.Address }

// About notes what a request names. It must be valid: the id in one that is not could be anything, a key included.
func (c *Call) About(request proto.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subject.addRequest(c.method, request)
}

// Concerns notes that the caller acts on a tenant that is not its own.
func (c *Call) Concerns(tenant uuid.UUID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.concerned = tenant
}

// Announce commits the entry of a change that is about to begin. After an error, the change must not.
func (c *Call) Announce(ctx context.Context) error {
	c.mu.Lock()
	c.announced = true
	record := c.record("")
	c.mu.Unlock()
	return c.log.Table.PutAudit(ctx, record)
}

// Witness returns the entry of a change that has succeeded, for the caller to commit with that change.
func (c *Call) Witness(response proto.Message) *Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.witnessed = true
	c.subject.addResponse(response)
	return new(c.record(codes.OK.String()))
}

// End records how a call ended, the first time that it is asked to. The response may be nil.
func (c *Call) End(outcome codes.Code, response proto.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	c.ended = true
	if outcome == codes.OK && response != nil && c.method.Changes() && !c.witnessed {
		c.subject.addResponse(response)
	}
	record := c.record(outcome.String())
	if outcome == codes.Unauthenticated || outcome == codes.PermissionDenied || outcome == codes.ResourceExhausted {
		record.Entry.Kind, record.Shelf.Number = spindlev1.AuditKind_AUDIT_KIND_REFUSAL, refusalShelf
	}
	// A change has an entry of its own, unless it is known to have been turned away.
	add := c.log.count
	if c.announced || record.Shelf.Number > readShelf && outcome != codes.InvalidArgument {
		add = c.log.add
	}
	if c.concerned != uuid.Nil {
		shared := Record{Shelf: Shelf{c.concerned, record.Shelf.Number}, Final: true, Entry: proto.CloneOf(record.Entry)}
		shared.Entry.Id = NewID().String()
		add(shared)
	}
	if c.witnessed && outcome == codes.OK {
		c.log.noteGrowth(record.Shelf)
		return
	}
	add(record)
}

func (c *Call) record(outcome string) Record {
	shelf := Shelf{c.caller.Tenant, readShelf}
	if c.method.Changes() {
		shelf.Number = int16(c.method.Role)
	}
	return Record{Shelf: shelf, Final: outcome != "", Entry: &spindlev1.AuditEntry{
		Id: c.id.String(), Time: timestamppb.New(time.Unix(c.id.Time().UnixTime())), Kind: c.method.Kind, Method: c.method.Name,
		Tenant: c.caller.TenantName, Actor: c.caller.Actor, Role: c.caller.Role, Address: c.caller.Address,
		Subject: maps.Clone(c.subject), Outcome: outcome, Count: 1,
	}}
}
