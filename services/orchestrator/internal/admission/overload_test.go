package admission

import (
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func TestAnOverloadedNodeRefusesOnlyNewTurnsOfTenantsThatHaveMany(t *testing.T) {
	captest.Cap(t)
	delay := time.Second
	gate := New(Config{CommitDelay: func() time.Duration { return delay }})
	flooder, modest := uuid.New(), uuid.New()
	start := func(tenant uuid.UUID) (thread.Key, func()) {
		key := thread.Key{Tenant: tenant, ID: uuid.New()}
		leave, _ := gate.working.enter(t.Context(), &extension.Turn{Thread: extension.Thread{Key: key}})
		return key, leave
	}
	expect := func(what string, key thread.Key, refused bool) {
		t.Helper()
		_, err := gate.AdmitInput(t.Context(), key, nil)
		if later, _ := errors.AsType[*fault.Request](err); (err != nil) != refused || refused && later.RetryAfter < retryWhenOverloaded {
			t.Errorf("%s: %v", what, err)
		}
	}
	start(modest)
	for range overloadTurns - 2 {
		start(flooder)
	}
	another := thread.Key{Tenant: flooder, ID: uuid.New()}
	expect("slow commits, with few turns", another, false)
	running, leave := start(flooder)
	expect("with many", another, true)
	expect("a steer", running, false)
	expect("a tenant with few", thread.Key{Tenant: modest, ID: uuid.New()}, false)
	expect("a tenant with none", thread.Key{Tenant: uuid.New(), ID: uuid.New()}, false)
	delay = overloadDelay
	expect("many turns, with quick commits", another, false)
	delay = time.Second
	leave()
	expect("once one has ended", another, false)
}
