package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// A call is gathered from fragments. In each, absent, null and empty all mean "unchanged".
type call struct {
	// index is as the server wrote it, and empty if it wrote none.
	index, id, name string
	arguments       strings.Builder
}

func (d *decoder) addFragment(raw gjson.Result) {
	index, id, name := raw.Get("index").String(), raw.Get("id").Str, raw.Get("function.name").Str
	// String also gives the JSON of arguments that were sent as an object.
	arguments := raw.Get("function.arguments").String()
	c := d.callFor(index, id)
	if c == nil || c.endsBefore(id, name, arguments) {
		if id == "" && name == "" && arguments == "" {
			return
		}
		c = &call{index: index}
		d.out.Added(int32(firstCallPlace+len(d.calls)), wire.Call(id, name, ""))
		d.calls = append(d.calls, c)
	}
	c.id, c.name = cmp.Or(c.id, id), cmp.Or(c.name, name)
	c.arguments.WriteString(arguments)
}

// callFor returns the latest call that a fragment can be of. Servers omit and
// repeat indexes, so an id counts for more.
func (d *decoder) callFor(index, id string) *call {
	var atIndex *call
	for _, c := range slices.Backward(d.calls) {
		if index != "" && c.index != "" && index != c.index {
			continue
		}
		if id == "" || id == c.id {
			return c
		}
		atIndex = cmp.Or(atIndex, c)
	}
	return atIndex
}

// endsBefore reports whether a fragment that fits this call starts another all the same.
func (c *call) endsBefore(id, name, arguments string) bool {
	switch {
	case id != "" && c.id != "" && id != c.id:
		// A few servers make up an id for each fragment, but then they give no name.
		return name != "" || c.index == ""
	case name == "" || c.name == "":
		return false
	}
	// A few repeat the name in each fragment, so that alone is no sign.
	sofar := strings.TrimSpace(c.arguments.String())
	restarts := id == "" && c.id == "" && arguments == "" || strings.HasPrefix(strings.TrimSpace(arguments), "{")
	return name != c.name || restarts && strings.HasSuffix(sofar, "}") && wire.IsJSON(sofar)
}
