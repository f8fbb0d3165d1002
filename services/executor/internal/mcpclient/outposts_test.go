package mcpclient

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

func TestOutpostsAreBoundedInNumberAndTime(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		var all Outposts
		defer all.Close()
		use := func(tenant string, thread int) (*Set, func()) {
			t.Helper()
			set, done, err := all.Use(OutpostKey{Tenant: tenant, Thread: strconv.Itoa(thread)})
			if err != nil {
				t.Fatal(err)
			}
			return set, done
		}
		isClosed := func(set *Set) bool {
			synctest.Wait()
			set.mu.Lock()
			defer set.mu.Unlock()
			return set.closed
		}
		busy, _ := use("a", 0)
		stalest, done := use("a", 1)
		for i := 2; i < maxOutposts; i++ {
			use("a", i)
		}
		if _, _, err := all.Use(OutpostKey{Tenant: "a", Thread: "one more"}); err == nil {
			t.Error("a tenant whose outposts are all in use got another")
		}
		use("b", 0)
		done()
		newest, done := use("a", maxOutposts)
		if !isClosed(stalest) {
			t.Error("the one that was idle has not made room")
		}
		done()
		if time.Sleep(outpostLinger - time.Second); isClosed(newest) {
			t.Error("one was closed too soon")
		}
		if time.Sleep(time.Second); !isClosed(newest) || isClosed(busy) {
			t.Errorf("closed: the idle one %t, the busy one %t", isClosed(newest), isClosed(busy))
		}
	})
}
