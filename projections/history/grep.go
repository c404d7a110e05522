package history

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

// GrepQuery searches the output of the runs that RunQuery matches, newest run first. Its Limit is of lines.
type GrepQuery struct {
	RunQuery
	Pattern *regexp.Regexp
	Step    events.StepID
	// Skip is how many of the first run's matches an earlier page had.
	Skip int
	// Progress is told how many runs have been searched, of about how many.
	Progress func(done, total int)

	recent  *recentRecords
	matcher *lineMatcher
}

// Match is a line of output.
type Match struct {
	Run       events.RunID
	Schedule  events.ScheduleName
	Target    events.Target
	CreatedAt time.Time
	Dispatch  events.DispatchID
	// Line counts from 1 in the dispatch's output.
	Line int
	Text string
}

// Grepped is a page of matches.
type Grepped struct {
	Matches []Match
	// Searched counts runs, and Incomplete those of them whose output was erased, or is not all kept.
	Searched, Incomplete int
	// Before and Skip ask for the next page. Before is zero if there is none.
	Before projections.RunCursor
	Skip   int
}

const (
	// A longer line is searched in pieces of maxLineBytes, and shown as the maxShownBytes around its match.
	maxLineBytes  = 1 << 20
	maxShownBytes = 1000
	runsPerRead   = 200
)

var errPageFull = errors.New("the page is full")

// Grep reads the output of each run, so it takes as long as there is output.
func (v View) Grep(ctx context.Context, q GrepQuery) (*Grepped, error) {
	total, err := v.History.countRuns(ctx, q.RunQuery)
	found, page := new(Grepped), q.RunQuery
	page.Limit = runsPerRead
	q.recent, q.matcher = &recentRecords{records: map[uint64]journal.Record{}}, newLineMatcher(q.Pattern)
	for more := true; more && err == nil; {
		var runs []*projections.Run
		runs, more, err = v.Runs(ctx, page)
		if err == nil {
			err = v.History.indexAllOutput(ctx)
		}
		for i := 0; i < len(runs) && err == nil; i++ {
			q.Progress(found.Searched, max(total, found.Searched+1))
			err = v.History.grepRun(ctx, q, runs[i], found)
			page.Before, q.Skip = runs[i].Cursor(), 0
		}
	}
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return found, err
}

// countRuns counts finished runs by their tags alone, so it may count a few too many.
func (h *History) countRuns(ctx context.Context, q RunQuery) (count int, err error) {
	from, before := q.bounds(q.Before)
	err = h.readIndex(ctx, func(db *pebble.DB) error {
		return scanBlocks(db, q.Project, from, before, q.tagFilter().matches, func(rows []row) (bool, error) {
			count += len(slices.DeleteFunc(rows, func(r row) bool { return !within(r[:placeBytes], from, before) }))
			return true, ctx.Err()
		})
	})
	return count, err
}

func (h *History) grepRun(ctx context.Context, q GrepQuery, run *projections.Run, found *Grepped) error {
	g := &grepper{GrepQuery: q, run: run, found: found, partial: map[events.DispatchID]*partialLine{}, incomplete: run.Erased != nil}
	if run.Erased == nil {
		log := runLog{History: h, w: g, origin: func(o Origin) { g.from = o.Dispatch }, step: q.Step, recent: q.recent, sources: map[events.DispatchID]*source{}}
		if err := errors.Join(log.writeNew(ctx, run, true), ctx.Err()); err != nil {
			return err
		}
		if err := log.finish(); err != nil {
			return err
		}
	}
	for _, g.from = range slices.Sorted(maps.Keys(g.partial)) {
		if line := g.partial[g.from]; len(line.text) > 0 {
			if err := g.take(line); err != nil {
				return err
			}
		}
	}
	found.Searched++
	if g.incomplete {
		found.Incomplete++
	}
	return nil
}

// grepper takes one run's output, and splits each dispatch's into lines.
type grepper struct {
	GrepQuery
	run     *projections.Run
	found   *Grepped
	partial map[events.DispatchID]*partialLine
	// from is whose output is being written. It is empty for a note that some is missing.
	from       events.DispatchID
	matched    int
	incomplete bool
}

type partialLine struct {
	text []byte
	// before counts the lines that have ended.
	before int
}

func (g *grepper) Write(p []byte) (int, error) {
	if g.from == "" {
		g.incomplete = true
		return len(p), nil
	}
	if g.partial[g.from] == nil {
		g.partial[g.from] = new(partialLine)
	}
	line := g.partial[g.from]
	for piece := range bytes.Lines(p) {
		line.text = append(line.text, piece...)
		ended := piece[len(piece)-1] == '\n'
		if ended || len(line.text) >= maxLineBytes {
			if err := g.take(line); err != nil {
				return 0, err
			}
		}
		if ended {
			line.before++
		}
	}
	if len(line.text) == 0 {
		line.text = nil // A run may have thousands of dispatches.
	}
	return len(p), nil
}

// colours are the escape sequences that a terminal would not show.
var colours = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// take searches a line, and empties it.
func (g *grepper) take(line *partialLine) error {
	text := bytes.TrimRight(line.text, "\r\n")
	line.text = line.text[:0]
	if bytes.IndexByte(text, 0x1b) >= 0 {
		text = colours.ReplaceAll(text, nil)
	}
	if !g.matcher.match(text) {
		return nil
	}
	g.matched++
	if g.matched <= g.Skip {
		return nil
	}
	if len(g.found.Matches) == g.Limit {
		// The next page lists runs before this place, and so starts with this run.
		g.found.Before, g.found.Skip = projections.RunCursor{CreatedAt: g.run.CreatedAt, Order: g.run.Order + 1}, g.matched-1
		return errPageFull
	}
	start := max(0, min(g.Pattern.FindIndex(text)[0]-maxShownBytes/4, len(text)-maxShownBytes))
	shown := strings.ToValidUTF8(string(text[start:min(start+maxShownBytes, len(text))]), "\uFFFD")
	g.found.Matches = append(g.found.Matches, Match{g.run.ID, g.run.Schedule, g.run.Target, g.run.CreatedAt, g.from, line.before + 1, shown})
	return nil
}
