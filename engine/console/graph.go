package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belfry/belfry/events"
)

// graphNode is a step, and where it is drawn.
type graphNode struct {
	ID           events.StepID
	Needs        []events.StepID
	Tone         tone
	Detail, Link string
	X, Y         int
}

// graph is steps in columns, each to the right of all that it needs.
type graph struct {
	Nodes []graphNode
	// Edges are SVG paths.
	Edges                                []string
	Width, Height, NodeWidth, NodeHeight int
}

const (
	nodeWidth, nodeHeight = 176, 48
	columnGap, rowGap     = 40, 14
	// mostGraphed is where a picture stops being easier to read than a list.
	mostGraphed = 60
)

// slot is a place in a column: a node, or with no height, a lane that takes an edge past the column's nodes.
type slot struct {
	node   *graphNode
	from   []*slot
	column int
	middle int
}

func (s *slot) height() int {
	if s.node == nil {
		return 0
	}
	return nodeHeight
}

// idealMiddle is the height at which the slot's edges would be shortest.
func (s *slot) idealMiddle() (sum int) {
	for _, source := range s.from {
		sum += source.middle
	}
	return sum / max(1, len(s.from))
}

// layOut returns nil for too few or too many steps to draw.
func layOut(nodes []graphNode) *graph {
	if len(nodes) < 2 || len(nodes) > mostGraphed {
		return nil
	}
	g := &graph{Nodes: nodes, NodeWidth: nodeWidth, NodeHeight: nodeHeight}
	columns := intoColumns(nodes)
	for index, column := range columns {
		slices.SortStableFunc(column, func(a, b *slot) int { return cmp.Compare(a.idealMiddle(), b.idealMiddle()) })
		x, top := index*(nodeWidth+columnGap), 0
		for _, s := range column {
			top = max(top, s.idealMiddle()-s.height()/2)
			s.middle = top + s.height()/2
			for _, source := range s.from {
				g.Edges = append(g.Edges, fmt.Sprintf("M%d %dc%d 0 %[3]d %d %d %[4]d", x-columnGap, source.middle, columnGap/2, s.middle-source.middle, columnGap))
			}
			if s.node != nil {
				s.node.X, s.node.Y = x, top
			} else {
				g.Edges = append(g.Edges, fmt.Sprintf("M%d %dh%d", x, s.middle, nodeWidth))
			}
			g.Height = max(g.Height, top+s.height())
			top += s.height() + rowGap
		}
		g.Width = x + nodeWidth
	}
	return g
}

// intoColumns relies on a saved workflow having no cycle and no unknown step.
func intoColumns(nodes []graphNode) (columns [][]*slot) {
	add := func(s *slot) *slot {
		if s.column == len(columns) {
			columns = append(columns, nil)
		}
		columns[s.column] = append(columns[s.column], s)
		return s
	}
	// chains hold each node's slot, and then the lanes that lead from it, one a column.
	chains := map[events.StepID][]*slot{}
	var place func(events.StepID) *slot
	place = func(id events.StepID) *slot {
		if chains[id] != nil {
			return chains[id][0]
		}
		s := &slot{node: &nodes[slices.IndexFunc(nodes, func(n graphNode) bool { return n.ID == id })]}
		for _, need := range s.node.Needs {
			s.column = max(s.column, place(need).column+1)
		}
		for _, need := range s.node.Needs {
			chain := chains[need]
			for last := chain[len(chain)-1]; last.column < s.column-1; last = chain[len(chain)-1] {
				chain = append(chain, add(&slot{from: []*slot{last}, column: last.column + 1}))
			}
			chains[need], s.from = chain, append(s.from, chain[s.column-1-chain[0].column])
		}
		chains[id] = []*slot{add(s)}
		return s
	}
	for _, node := range nodes {
		place(node.ID)
	}
	return columns
}
