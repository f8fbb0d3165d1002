package api_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c caller) whoAmI() error {
	return second(spindlev1.NewIdentityServiceClient(c.conn).GetIdentity(c.tb.Context(), &spindlev1.GetIdentityRequest{}))
}

func (c caller) revoke(keyID string) error {
	return second(c.keys().RevokeKey(c.tb.Context(), &spindlev1.RevokeKeyRequest{KeyId: keyID}))
}

func lasting(lifetime time.Duration) *spindlev1.UpdateKeyRequest_Lifetime {
	return &spindlev1.UpdateKeyRequest_Lifetime{Lifetime: durationpb.New(lifetime)}
}

// tablesWith names the tables, of any schema, in which some row has a text: as it is, or within bytes.
func (c *cluster) tablesWith(text string) (found []string) {
	t := c.t
	t.Helper()
	conn := must(pgx.Connect(t.Context(), c.postgresURL))(t)
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), `SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1`)
	for _, table := range must(pgx.CollectRows(rows, pgx.RowTo[string]))(t) {
		var has bool
		query := `SELECT EXISTS (SELECT FROM ` + table + ` r WHERE strpos(r::text, $1) > 0 OR strpos(r::text, encode(convert_to($1, 'UTF8'), 'hex')) > 0)`
		if check(t, conn.QueryRow(t.Context(), query, text).Scan(&has)); has {
			found = append(found, table)
		}
	}
	return found
}

func TestAKeyIsShownOnceAndKeptNowhere(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	owner := c.team(nil)
	request := &spindlev1.CreateKeyRequest{Name: "ci", Role: member, IdempotencyKey: "once"}
	first, repeat := must(owner.keys().CreateKey(t.Context(), request))(t), must(owner.keys().CreateKey(t.Context(), request))(t)
	equal(t, "the repeat", repeat, &spindlev1.CreateKeyResponse{Key: first.GetKey()})
	// As if the orchestrator had died before it stored the receipt.
	c.sql(`WITH lost AS (DELETE FROM orchestrator.receipts RETURNING 1) SELECT count(*) FROM lost`)
	equal(t, "the repeat with no receipt", must(owner.keys().CreateKey(t.Context(), request))(t), repeat)
	equal(t, "the default lifetime, in days", time.Until(first.GetKey().GetExpireTime().AsTime()).Round(time.Hour), 90*24*time.Hour)

	me := newCaller(t, c.address, first.GetValue()).identity()
	equal(t, "the identity", me, &spindlev1.Identity{
		Tenant: owner.name, TenantId: owner.id, Role: member, Actor: &spindlev1.Actor{Id: first.GetKey().GetId(), Name: "ci"}, ExpireTime: first.GetKey().GetExpireTime(),
	})
	eventually(t, "its last use", func() bool {
		return must(owner.keys().GetKey(t.Context(), &spindlev1.GetKeyRequest{KeyId: me.GetActor().GetId()}))(t).GetLastUseTime() != nil
	})
	wantCode(t, owner.revoke(first.GetValue()), codes.InvalidArgument, "key_id")
	owner.audit(&spindlev1.ListAuditEntriesRequest{})
	equal(t, "the tables with its value", c.tablesWith(first.GetValue()), nil)
	contains(t, strings.Join(c.tablesWith(first.GetKey().GetId()), " "), "metadata.keys", "orchestrator.audit", "orchestrator.receipts")
}

func TestNobodyRisesAboveTheirRole(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	home, other := team{cluster: c, name: "default"}.as(admin), c.team(nil)
	root := c.identity().GetActor().GetId()
	create := func(who caller, tenant string, role spindlev1.AccessRole, key string) error {
		return second(who.keys().CreateKey(t.Context(), &spindlev1.CreateKeyRequest{Tenant: tenant, Name: "k", Role: role, IdempotencyKey: key}))
	}
	wantCode(t, c.revoke(root), codes.FailedPrecondition, "last operator's key")
	check(t, create(c.caller, "", operator, "theirs"))
	wantCode(t, create(home, "", operator, "theirs"), codes.PermissionDenied, "above your own")
	wantCode(t, create(other.caller, "", operator, ""), codes.PermissionDenied, "above your own")
	wantCode(t, create(other.caller, "default", admin, ""), codes.NotFound)
	wantCode(t, create(home, other.name, viewer, ""), codes.NotFound)
	wantCode(t, create(c.caller, other.name, operator, ""), codes.InvalidArgument, "only in the tenant default")
	wantCode(t, create(c.caller, "", operator+1, ""), codes.InvalidArgument, "role")
	wantCode(t, second(c.keys().UpdateKey(t.Context(), &spindlev1.UpdateKeyRequest{KeyId: root, Expiry: lasting(3651 * 24 * time.Hour)})), codes.InvalidArgument, "lifetime")
	wantCode(t, home.revoke(root), codes.PermissionDenied, "above your own")
	wantCode(t, second(home.keys().UpdateKey(t.Context(), &spindlev1.UpdateKeyRequest{KeyId: root, Expiry: lasting(time.Nanosecond)})), codes.PermissionDenied)
	wantCode(t, second(home.auditLog().ListAuditEntries(t.Context(), &spindlev1.ListAuditEntriesRequest{Everyone: true})), codes.PermissionDenied)
	wantCode(t, second(c.tenants().DeleteTenant(t.Context(), &spindlev1.DeleteTenantRequest{Tenant: "default"})), codes.FailedPrecondition, "cannot be deleted")

	// With another to take over, the configured key can be revoked, and its configuration does not bring it back.
	successor := team{cluster: c, name: "default"}.as(operator)
	check(t, c.revoke(root))
	c.metadata.stop()
	c.metadata.start()
	eventually(t, "the metadata service", func() bool { return create(successor, "", viewer, "") == nil })
	wantCode(t, newCaller(t, c.address, "unknown, which brings news").whoAmI(), codes.Unauthenticated)
	wantCode(t, c.whoAmI(), codes.Unauthenticated, "revoked")
	wantCode(t, second(successor.keys().UpdateKey(t.Context(), &spindlev1.UpdateKeyRequest{KeyId: root, Expiry: lasting(time.Hour)})), codes.FailedPrecondition)
}

// open starts an HTTP request, and returns its body once the headers have come.
func (c caller) open(path string) io.Reader {
	c.tb.Helper()
	request := must(http.NewRequestWithContext(c.tb.Context(), http.MethodGet, "http://"+c.address+path, nil))(c.tb)
	request.Header.Set("Authorization", "Bearer "+c.key)
	response, err := c.http.Do(request)
	check(c.tb, err)
	c.tb.Cleanup(func() { response.Body.Close() })
	equal(c.tb, path, response.StatusCode, http.StatusOK)
	return response.Body
}

// watch opens a stream of each kind on a thread whose turn is held. Its result checks that they have all been ended for a reason.
func (c chat) watch(turnID string) (ended func(reason string)) {
	t := c.tb
	t.Helper()
	stream := must(c.threads.FollowEvents(t.Context(), &spindlev1.FollowEventsRequest{ThreadId: c.id}))(t)
	must(stream.Header())(t)
	events := c.open("/v1/threads/" + c.id + "/events")
	waited := make(chan error, 1)
	go func() {
		waited <- second(c.threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: c.id, TurnId: turnID, Wait: durationpb.New(patience)}))
	}()
	return func(reason string) {
		t.Helper()
		contains(t, (<-waited).Error(), reason)
		var err error
		for err == nil {
			_, err = stream.Recv()
		}
		contains(t, err.Error(), reason)
		contains(t, string(must(io.ReadAll(events))(t)), "event: error", reason)
	}
}

func TestTheEndOfAKeyEndsItsStreamsOnEveryNode(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "wait" {
			return reply{scripted.Hold(held), scripted.Text("done")}
		}
		return obey(r)
	})
	owner, elsewhere := c.team(nil), c.addOrchestrator().address
	thread := owner.newThread()
	thread.ask("head -c 64000000 /dev/zero >large")
	turn := thread.send("wait")
	reader := func() (chat, string) {
		who := newCaller(t, elsewhere, owner.as(viewer).key)
		return chat{who, thread.id}, who.identity().GetActor().GetId()
	}

	revoked, id := reader()
	ended, download := revoked.watch(turn), bufio.NewReader(revoked.open(thread.environmentPath()+"/files/large"))
	must(download.ReadByte())(t)
	check(t, owner.revoke(id))
	ended("revoked")
	if size, err := io.Copy(io.Discard, download); err == nil {
		t.Errorf("the download went on to its end, at %d bytes", size)
	}

	// A key that has been seen goes on working without the metadata service, and so does one that has not, until each expires.
	expiring, id := reader()
	unused := newCaller(t, elsewhere, owner.as(viewer).key)
	ended = expiring.watch(turn)
	must(owner.keys().UpdateKey(t.Context(), &spindlev1.UpdateKeyRequest{KeyId: id, Expiry: lasting(4 * time.Second)}))(t)
	wantCode(t, newCaller(t, elsewhere, "unknown, which brings news").whoAmI(), codes.Unauthenticated)
	c.metadata.crash()
	ended("expired")
	wantCode(t, expiring.whoAmI(), codes.Unauthenticated, "expired")
	check(t, unused.whoAmI())
	release()
	thread.await(turn, completed)
}

func TestATenantHasAtMostAThousandKeys(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, scripted.Echo)
	owner := c.team(nil)
	add := func(count int, expires string) {
		c.sql(`WITH added AS (INSERT INTO metadata.keys (sha256, tenant_id, operator, expire_time)
			SELECT sha256(gen_random_uuid()::text::bytea), $1, false, now() + $3::interval FROM generate_series(1, $2) RETURNING 1) SELECT count(*) FROM added`, owner.id, count, expires)
	}
	add(998, "1 day")
	add(1005, "-1 day")
	create := func() error {
		return second(owner.keys().CreateKey(t.Context(), &spindlev1.CreateKeyRequest{Name: "k", Role: viewer}))
	}
	check(t, create())
	wantCode(t, create(), codes.ResourceExhausted, "at most 1000 keys")
	equal(t, "the keys on record", len(must(owner.keys().ListKeys(t.Context(), &spindlev1.ListKeysRequest{}))(t).GetKeys()), 2000)
}
