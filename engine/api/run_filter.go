package api

import (
	"cmp"
	"maps"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// scopeRuns checks a scope, and turns its names and labels into the ids of schedules.
func (c *call) scopeRuns(scope wire.RunScope) (q history.RunQuery, err error) {
	q = history.RunQuery{Project: c.Project, Name: scope.Schedule, RunFilter: history.RunFilter{
		Since: scope.Since, Until: scope.Until, RanOn: scope.Host, Target: lastWord(scope.Target), Cause: scope.Cause,
	}}
	if err := cmp.Or(checkFilter("cause", scope.Cause, history.Causes...), events.Within("label", scope.Labels.Check())); err != nil {
		return q, err
	}
	if !scope.Until.IsZero() && scope.Until.Before(scope.Since) {
		return q, events.Problemf(events.Invalid, "until", "is before since").Try("swap them")
	}
	search := strings.TrimSpace(scope.Search)
	lowercase := strings.ToLower(search)
	wanted := func(s *projections.Schedule) bool {
		return scope.Labels.Matches(s.Policy.Labels) && mentions(s, lowercase)
	}
	if scope.Schedule != "" {
		return q, c.scopeToSchedule(&q, wanted, len(scope.Labels) > 0)
	}
	if len(scope.Labels) == 0 && search == "" {
		return q, nil
	}
	q.Schedules = map[events.ScheduleID]bool{}
	err = c.node.View().EachSchedule(c.ctx, c.Project, func(s *projections.Schedule) {
		if wanted(s) {
			q.Schedules[s.ID] = true
		}
	})
	if err != nil || len(scope.Labels) > 0 {
		return q, err
	}
	deleted, err := c.node.View().History.DeletedSchedules(c.ctx, c.Project, events.ScheduleName(lowercase))
	maps.Copy(q.Schedules, deleted)
	targets, unread := c.targetsMentioning(lastWord(search))
	q.OrTargets = targets
	return q, cmp.Or(err, unread)
}

// scopeToSchedule narrows a query to the schedule that has its name, or else to those that were deleted under it, which have no labels.
func (c *call) scopeToSchedule(q *history.RunQuery, wanted func(*projections.Schedule) bool, labelled bool) error {
	v := c.node.View()
	err := v.Look(c.ctx, func(state *projections.State) {
		if p := state.Projects[c.Project]; p != nil && p.Schedule(q.Name) != nil {
			q.Schedule = p.Schedule(q.Name).ID
			if !wanted(p.Schedule(q.Name)) {
				q.Schedules = map[events.ScheduleID]bool{}
			}
		}
	})
	if err != nil || q.Schedule != "" {
		return err
	}
	q.Schedules, err = v.History.DeletedSchedules(c.ctx, c.Project, q.Name)
	if err == nil && len(q.Schedules) == 0 {
		return decide.NotFound("schedule", q.Name)
	}
	if labelled {
		clear(q.Schedules)
	}
	return err
}

// lastWord takes a target's name or path from "script a/b" or "POST /a", as lists show it.
func lastWord(target string) string {
	target = strings.TrimSpace(target)
	return target[strings.LastIndexByte(target, ' ')+1:]
}
