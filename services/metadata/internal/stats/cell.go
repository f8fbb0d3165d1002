// Package stats sums up facts. It does no I/O.
//
// A Cube sums an hour's facts, or a day's hours, into cells. A Query's Plan says which cells and which facts cover its
// period, and a Report adds those up. Nothing is lost by summing early, so the answer is the same whatever the plan.
package stats

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// traitNames are the dimensions of which each turn has one value, and which every cell is therefore split by.
var traitNames = [...]string{"agent", "model", "provider", "outcome", "error"}

// A facet is a dimension that has cells of its own: the tool, or one label.
const (
	byTenant     = "tenant"
	noFacet      = ""
	toolFacet    = "tool"
	labelPrefix  = "label:"
	maxLabelName = 128
)

// A Cell sums up the turns that agree in their tenant, their traits and, if it has a facet, their value of that.
type Cell struct {
	Tenant       uuid.UUID
	Facet, Value string
	// Data has the traits, and then the summary.
	Data []byte
}

type key struct {
	tenant       uuid.UUID
	traits       [len(traitNames)]string
	facet, value string
}

func keyOf(tenant uuid.UUID, fact *spindlev1.TurnFact) key {
	return key{tenant: tenant, traits: [...]string{
		fact.GetAgent(), fact.GetModel(), fact.GetModelProvider(), enumText(fact.GetStatus().String(), "TURN_STATUS_"), enumText(fact.GetErrorCode().String(), "ERROR_CODE_"),
	}}
}

func enumText(name, prefix string) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(name, prefix), "UNSPECIFIED"))
}

func (c Cell) open() (_ key, encodedSummary []byte, _ error) {
	k, from := key{tenant: c.Tenant, facet: c.Facet, value: c.Value}, reader{data: c.Data}
	for i := range k.traits {
		k.traits[i] = from.text()
	}
	return k, from.data, from.err()
}

var noTools = []*spindlev1.ToolUsage{{}}

// toolsOf gives a turn that called none a tool without a name.
func toolsOf(fact *spindlev1.TurnFact) []*spindlev1.ToolUsage {
	if len(fact.GetTools()) == 0 {
		return noTools
	}
	return fact.GetTools()
}

// A Cube gathers cells. The zero value is empty.
type Cube struct{ cells map[key]*summary }

// Len returns the number of its cells.
func (c *Cube) Len() int { return len(c.cells) }

func (c *Cube) at(k key) *summary {
	if c.cells == nil {
		c.cells = map[key]*summary{}
	}
	found := c.cells[k]
	if found == nil {
		found = &summary{}
		c.cells[k] = found
	}
	return found
}

// AddFact counts a turn with no facet, for each of its labels, and for each of its tools.
func (c *Cube) AddFact(tenant uuid.UUID, fact *spindlev1.TurnFact) {
	k, whole := keyOf(tenant, fact), sampleOf(fact, fact.GetTools()...)
	c.at(k).add(&whole)
	for name, value := range fact.GetLabels() {
		if k.facet, k.value = labelPrefix+name, value; value != "" && len(name) <= maxLabelName {
			c.at(k).add(&whole)
		}
	}
	for _, tool := range toolsOf(fact) {
		k.facet, k.value = toolFacet, tool.GetName()
		c.at(k).add(new(sampleOf(fact, tool)))
	}
}

// AddCell adds one of another cube's.
func (c *Cube) AddCell(cell Cell) error {
	k, data, err := cell.open()
	if err != nil {
		return err
	}
	return c.at(k).merge(data, 1)
}

// Take empties the cube. Cells that one query reads come together.
func (c *Cube) Take() []Cell {
	cells := make([]Cell, 0, len(c.cells))
	var data []byte
	for k, sum := range c.cells {
		data = data[:0]
		for _, trait := range k.traits {
			data = appendText(data, trait)
		}
		data = sum.appendTo(data)
		cells = append(cells, Cell{Tenant: k.tenant, Facet: k.facet, Value: k.value, Data: slices.Clone(data)})
	}
	clear(c.cells)
	slices.SortFunc(cells, func(a, b Cell) int {
		return cmp.Or(cmp.Compare(a.Facet, b.Facet), slices.Compare(a.Tenant[:], b.Tenant[:]))
	})
	return cells
}
