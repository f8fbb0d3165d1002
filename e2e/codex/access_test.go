package codex_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/frontends/codex"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// These sort the gateway's methods by what they need. Each must be in one list.
var (
	// anybodys tell of nothing that is a tenant's, or only of the caller's own.
	anybodys = []string{
		"account/read", "collaborationMode/list", "config/batchWrite", "config/read", "config/value/write", "configRequirements/read",
		"experimentalFeature/list", "hooks/list", "config/mcpServer/reload", "model/list", "permissionProfile/list", "skills/list",
		"thread/list", "thread/loaded/list", "thread/unsubscribe",
		"plugin/list", "plugin/installed", "plugin/read", "plugin/install", "plugin/uninstall",
	}
	// viewers read the thread that they name.
	viewers = []string{"thread/goal/get", "thread/resume", "thread/read", "thread/turns/list", "thread/items/list", "thread/backgroundTerminals/list"}
	// members change something, or run it.
	members = []string{
		"mcpServerStatus/list", "mcpServer/tool/call", "mcpServer/resource/read",
		"thread/start", "thread/fork", "thread/revert", "thread/settings/update", "thread/name/set", "thread/archive", "thread/unarchive", "thread/delete",
		"thread/backgroundTerminals/clean", "turn/start", "turn/steer", "turn/interrupt", "review/start", "thread/compact/start", "thread/shellCommand", "command/exec",
		"thread/goal/set", "thread/goal/clear",
	}
)

// as returns the world as a new key sees it, in a tenant that is made if need be.
func (w *world) as(tenant string, role spindlev1.AccessRole) (_ *world, keyID string) {
	w.t.Helper()
	_, _ = w.dev.Client.Tenants.CreateTenant(w.t.Context(), &spindlev1.CreateTenantRequest{Name: tenant})
	created, err := w.dev.Client.CreateKey(w.t.Context(), &spindlev1.CreateKeyRequest{Tenant: tenant, Name: "test", Role: role})
	must(w.t, err)
	return &world{t: w.t, dev: &rig.Dev{Address: w.dev.Address, Key: created.GetValue()}}, created.GetKey().GetId()
}

func (w *world) peerAs(tenant string, role spindlev1.AccessRole) *peer {
	w.t.Helper()
	seen, _ := w.as(tenant, role)
	return seen.connect()
}

func TestEveryMethodOfTheGatewayNeedsAKeyARoleAndItsOwnTenant(t *testing.T) {
	w := newWorld(t)
	owner := w.peerAs("owner", spindlev1.AccessRole_ACCESS_ROLE_MEMBER)
	thread := owner.startThread(object{})
	turn := owner.startTurn(thread, "classified")
	owner.answer(turn)
	paramsOf := func(method string) object {
		params := object{
			"threadId": thread, "turnId": turn, "expectedTurnId": turn, "beforeTurnId": turn, "input": words("x"), "name": "x", "includeTurns": true,
			"target": object{"type": "custom", "instructions": "x"}, "command": "true",
		}
		switch method {
		case "command/exec":
			params["command"] = []string{"true"}
		case "thread/fork":
			delete(params, "beforeTurnId")
		case "thread/settings/update":
			params["approvalPolicy"] = "untrusted"
		}
		return params
	}

	// Without a key there is no connection, and so no method.
	_, response, _ := websocket.Dial(t.Context(), "ws://"+w.dev.Address, nil) //nolint:bodyclose // Dial closes it.
	equal(t, "the status with no key", response.StatusCode, http.StatusUnauthorized)

	neighbour := w.peerAs("neighbour", spindlev1.AccessRole_ACCESS_ROLE_ADMIN)
	low := []*peer{w.peerAs("owner", spindlev1.AccessRole_ACCESS_ROLE_VIEWER), w.peerAs("owner", spindlev1.AccessRole_ACCESS_ROLE_APPROVER)}
	for _, method := range codex.Methods() {
		if !slices.Contains(slices.Concat(anybodys, viewers, members), method) {
			t.Errorf("add %s to anybodys, viewers or members, and its parameters to paramsOf", method)
			continue
		}
		told := neighbour.response(neighbour.request(method, paramsOf(method)))
		if strings.Contains(told.Raw, "classified") || strings.Contains(told.Get("result").Raw, thread) {
			t.Errorf("%s tells another tenant: %s", method, told.Raw)
		}
		if !slices.Contains(anybodys, method) && method != "thread/start" && method != "command/exec" {
			contains(t, method+" for another tenant", told.Get("error.message").Str, "not found")
		}
		for _, p := range low {
			p.call("thread/resume", object{"threadId": thread})
			if slices.Contains(members, method) {
				p.refused(method, paramsOf(method), "needs the role member")
			} else if slices.Contains(viewers, method) {
				p.call(method, paramsOf(method))
			}
		}
	}
	equal(t, "the owner's turns", owner.call("thread/read", object{"threadId": thread, "includeTurns": true}).Get("thread.turns.#").Int(), 1)
}

func TestOnlyAnApproversReplyCountsAndARevokedKeyIsHungUpOn(t *testing.T) {
	w := newWorld(t)
	w.script("ask", escalated("echo allowed"))
	owner := w.peerAs("owner", spindlev1.AccessRole_ACCESS_ROLE_MEMBER)
	thread := owner.startThread(object{"approvalPolicy": "on-request"})
	turn := owner.startTurn(thread, "ask")
	watching, keyID := w.as("owner", spindlev1.AccessRole_ACCESS_ROLE_VIEWER)
	viewer, approver := watching.connect(), w.peerAs("owner", spindlev1.AccessRole_ACCESS_ROLE_APPROVER)
	for _, p := range []*peer{viewer, approver} {
		p.call("thread/resume", object{"threadId": thread})
		p.reply(p.await("item/commandExecution/requestApproval"), object{"decision": "accept"})
		if p == viewer {
			contains(t, "the warning", p.await("warning").Raw, "needs the role approver")
		}
	}
	contains(t, "the answer", owner.answer(turn), "allowed")

	idle := watching.connect()
	_, err := w.dev.Client.Keys.RevokeKey(t.Context(), &spindlev1.RevokeKeyRequest{Tenant: "owner", KeyId: keyID})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	for _, p := range []*peer{viewer, idle} {
		for err = nil; err == nil; {
			_, _, err = p.socket.Read(ctx)
		}
		must(t, ctx.Err())
	}
}
