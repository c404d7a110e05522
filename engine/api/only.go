package api

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// This file has all that a narrow token, one with Only, may do. Any other operation refuses it.

func (s *Session) tooNarrow() error {
	scopes := make([]string, len(s.token.Only))
	for i, scope := range s.token.Only {
		scopes[i] = string(scope)
	}
	return events.Problemf(events.Forbidden, "", "the token is only for %s, in project %s", strings.Join(scopes, ", "), s.token.Project).Try("use another token")
}

func (s *Session) requireScope(scope events.Scope) error {
	if !slices.Contains(s.token.Only, scope) {
		return s.tooNarrow()
	}
	return nil
}

// authorizeNarrow takes the place of the declared access.
func (c *call) authorizeNarrow() (err error) {
	switch {
	case c.Route == op.WhoAmI.Route:
		return nil
	case c.Project != c.token.Project || !c.token.Role.Includes(events.Role(c.Access)):
		return c.tooNarrow()
	}
	switch c.Route {
	case op.TriggerSchedule.Route, op.ListScheduleRuns.Route, op.GetScheduleRun.Route:
		err = c.requireScope(c.Schedule.Scope())
	case op.GetRun.Route, op.GetRunLogs.Route, op.ListRunSteps.Route, op.ListRunEvents.Route, op.ListRunFiles.Route, op.DownloadStepFiles.Route:
		err = c.requireOwnRun()
	case op.ListRuns.Route, op.CallEndpoint[c.Method]:
		// What these are about is not in the path: see narrowRuns and callerOf.
	default:
		err = c.tooNarrow()
	}
	return err
}

// requireOwnRun answers the same for another's run as for none.
func (c *call) requireOwnRun() error {
	run, err := c.node.View().Run(c.ctx, c.Project, c.Run)
	if _, refused := errors.AsType[*events.Problem](err); refused {
		return c.tooNarrow()
	} else if err != nil {
		return err
	}
	c.Run = run.ID
	if run.ScheduleID == "" && run.Target.Kind == events.TargetEndpoint {
		return c.requireScope(run.Target.Route().Scope())
	}
	// By id, since a run keeps the name that its schedule had then.
	_, err = readProject(c, func(p *projections.Project) (none, error) {
		for _, scope := range c.token.Only {
			if name, is := scope.Schedule(); is && p.Schedule(name) != nil && p.Schedule(name).ID == run.ScheduleID {
				return none{}, nil
			}
		}
		return none{}, c.tooNarrow()
	})
	return err
}

// narrowRuns keeps a list of runs to one of a narrow token's schedules. A token for just one need not name it.
func (c *call) narrowRuns(query *wire.RunQuery) error {
	if c.token.Only == nil {
		return nil
	}
	if name, is := c.token.Only[0].Schedule(); is && len(c.token.Only) == 1 {
		query.Schedule = cmp.Or(query.Schedule, name)
	}
	return c.requireScope(query.Schedule.Scope())
}

// callerOf is the role with which the caller calls an endpoint. An admin who named one in a
// member's token has admitted that token, whatever the endpoint's roles.
func (c *call) callerOf(route events.Route) (events.Role, error) {
	switch {
	case c.token.Only == nil:
		return c.RoleIn(c.Project), nil
	case c.token.Role == events.RoleViewer:
		return events.RoleViewer, c.requireScope(route.Scope())
	}
	return events.RoleAdmin, c.requireScope(route.Scope())
}
