package api

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// searches is small because each keeps a core busy.
var searches = &limit{"searches of output", 2, 20 * time.Second}

func init() { handle(op.SearchLogs, searchLogs) }

func searchLogs(c *call, search wire.LogSearch) (wire.LogMatches, error) {
	q, err := selectOutput(c, search)
	if err == nil {
		err = c.reserve(c.ctx, c.Project, searches, 1)
	}
	if err != nil {
		return wire.LogMatches{}, err
	}
	found, err := c.node.View().Grep(c.ctx, q)
	page := wire.LogMatches{Matches: []wire.LogMatch{}, Searched: found.Searched, Incomplete: found.Incomplete}
	for _, m := range found.Matches {
		run, step := m.Dispatch.Parts()
		if run != m.Run {
			step = "" // A ping has none.
		}
		page.Matches = append(page.Matches, wire.LogMatch{
			Run: m.Run, Schedule: m.Schedule, Target: m.Target, CreatedAt: m.CreatedAt, Step: step, Dispatch: m.Dispatch, Line: m.Line, Text: m.Text,
		})
	}
	if !found.Before.CreatedAt.IsZero() {
		page.Next = history.FormatCursor(found.Before) + "." + strconv.Itoa(found.Skip)
	}
	return page, err
}

func selectOutput(c *call, search wire.LogSearch) (q history.GrepQuery, err error) {
	q.Pattern, err = compilePattern(search)
	if err := cmp.Or(err, checkFilter("status", search.Status, events.Running, events.Succeeded, events.Failed, events.Skipped)); err != nil {
		return q, err
	}
	q.RunQuery, err = c.scopeRuns(search.RunScope)
	if err != nil {
		return q, err
	}
	if search.Run != "" {
		run, err := c.node.View().Run(c.ctx, c.Project, search.Run)
		if err != nil {
			return q, err
		}
		q.Only, q.Since, q.Until = run.ID, run.CreatedAt, run.CreatedAt
	}
	q.Status, q.Step, q.Limit, q.Progress = search.Status, search.Step, pageSize(wire.Paging{Limit: search.Limit}), c.report
	place, skipped, _ := strings.Cut(search.Cursor, ".")
	skip, badSkip := strconv.ParseUint(cmp.Or(skipped, "0"), 10, 31)
	q.Skip = int(skip)
	q.Before, err = history.ParseCursor(place)
	if err != nil || badSkip != nil {
		return q, badCursor(wire.Paging{Cursor: search.Cursor})
	}
	return q, nil
}

// maxPatternSteps bounds the work for each byte searched, which counted repeats would otherwise multiply.
const maxPatternSteps = 2 * wire.MaxPatternBytes

func compilePattern(search wire.LogSearch) (*regexp.Regexp, error) {
	if search.Grep == "" || len(search.Grep) > wire.MaxPatternBytes {
		return nil, events.Problemf(events.Invalid, "grep", "has %d bytes", len(search.Grep)).Try("give a regular expression of 1 to %d", wire.MaxPatternBytes)
	}
	parsed, err := syntax.Parse(search.Grep, syntax.Perl)
	if err != nil {
		return nil, events.Problemf(events.Invalid, "grep", "%v", err).Try(`put \ before each of .*+?()[]{}|^$\ that stands for itself`)
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxPatternSteps {
		return nil, events.Problemf(events.Invalid, "grep", "is too complex").Try("use smaller counts in {}")
	}
	if search.IgnoreCase {
		return regexp.Compile("(?i)" + search.Grep)
	}
	return regexp.Compile(search.Grep)
}
