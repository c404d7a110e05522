package api

import (
	"cmp"
	"iter"
	"slices"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListHosts, func(c *call, paging wire.Paging) (wire.Page[wire.Host], error) {
		return pageOfHosts(c, paging, func(*projections.Host) bool { return true }, c.hostOf)
	})
	handle(op.JoinHost, joinHost)
	handle(op.GetHost, getHost)
	handle(op.GrantHost, func(c *call, grant wire.HostGrant) (wire.Host, error) {
		return submitAndRead(c, decide.GrantHost{ID: c.Host, Projects: grant.Projects, AllProjects: grant.AllProjects}, getHost)
	})
	handle(op.RemoveHost, removeHost)
	handle(op.DrainHost, func(c *call, _ none) (wire.Host, error) {
		return submitAndRead(c, decide.DrainHost{ID: c.Host, Drained: true}, getHost)
	})
	handle(op.UndrainHost, func(c *call, _ none) (wire.Host, error) {
		return submitAndRead(c, decide.DrainHost{ID: c.Host}, getHost)
	})
	handle(op.HostEligibility, hostEligibility)
}

func (s *Session) seesHost(h *projections.Host) bool {
	return s.IsServerAdmin() || slices.ContainsFunc(h.Projects, s.Sees)
}

// mayInAll refuses without naming the project that the token lacks.
func (s *Session) mayInAll(projects []events.ProjectName, role events.Role) error {
	for _, project := range projects {
		if !s.Sees(project) {
			return events.Problemf(events.Forbidden, "", "this takes the role %s in every project that the host serves", role).Try("ask a server admin")
		}
		if err := s.May(project, role); err != nil {
			return err
		}
	}
	return nil
}

// readHost is read for the path's host. One that the token cannot see does not exist.
func readHost[T any](c *call, copyOut func(*projections.Host) (T, error)) (T, error) {
	return read(c, func(state *projections.State) (nothing T, _ error) {
		if h := state.Hosts[c.Host]; h != nil && c.seesHost(h) {
			return copyOut(h)
		}
		return nothing, decide.NotFound("host", c.Host)
	})
}

// hostsFrom yields the hosts that the token can see, starting at an id.
func (s *Session) hostsFrom(state *projections.State, id events.HostID) iter.Seq[*projections.Host] {
	return func(yield func(*projections.Host) bool) {
		start, _ := slices.BinarySearchFunc(state.Fleet, id, func(h *projections.Host, id events.HostID) int { return cmp.Compare(h.ID, id) })
		for _, h := range state.Fleet[start:] {
			if s.seesHost(h) && !yield(h) {
				return
			}
		}
	}
}

// pageOfHosts lists, by id, the hosts that are wanted.
func pageOfHosts[View any](c *call, paging wire.Paging, wanted func(*projections.Host) bool, show func(*projections.Host) View) (wire.Page[View], error) {
	return read(c, func(state *projections.State) (page wire.Page[View], _ error) {
		last := events.HostID(paging.Cursor)
		for h := range c.hostsFrom(state, last) {
			if h.ID == last || !wanted(h) {
				continue
			}
			if len(page.Items) == pageSize(paging) {
				page.Next = string(last)
				break
			}
			page.Items, last = append(page.Items, show(h)), h.ID
		}
		return page, nil
	})
}

func (s *Session) hostOf(h *projections.Host) wire.Host {
	shown := wire.Host{
		ID: h.ID, State: wire.HostOffline, Online: h.Online, Since: h.Since, JoinedAt: h.JoinedAt, Projects: s.visible(h.Projects),
		Offer: wire.OrZero(h.Offer), Used: h.Used, Drained: h.Drained, Schedules: h.ScheduleCount(), Unheard: h.Unheard.Len(),
		Editable: s.mayInAll(h.Projects, events.RoleMember) == nil,
	}
	shown.Offer.Projects = nil
	if s.IsServerAdmin() {
		shown.Grant = &wire.HostGrant{Projects: h.Granted, AllProjects: h.AllProjects}
	}
	if absence := h.Absence(); absence != "" {
		shown.Sentence = string(h.ID) + " " + absence
	}
	if h.Sandbox != nil {
		shown.Sandbox = new(s.sandboxOf(h))
	}
	switch {
	case h.Online && (h.Drained != nil || wire.OrZero(h.Sandbox).InMaintenance):
		shown.State = wire.HostDraining
	case h.Online:
		shown.State = wire.HostOnline
	case h.Offer == nil:
		shown.State = wire.HostJoined
	}
	return shown
}

func getHost(c *call, _ none) (wire.Host, error) {
	return readHost(c, func(h *projections.Host) (wire.Host, error) { return c.hostOf(h), nil })
}

func removeHost(c *call, removal wire.Removal) (none, error) {
	return submitOnly(c, decide.RemoveHost{ID: c.Host, Force: removal.Force})
}

func joinHost(c *call, host wire.NewHost) (wire.JoinedHost, error) {
	secret := events.NewTokenSecret()
	return viewed(func(projects []events.ProjectName) wire.JoinedHost {
		return wire.JoinedHost{ID: host.ID, Projects: projects, Token: c.node.PinToken(secret), Servers: c.hostAddresses(), ExternalNATS: c.service.config.ExternalNATS}
	})(submit(c, decide.JoinHost{
		ID: host.ID, Projects: host.Projects, AllProjects: host.AllProjects, Rejoin: host.Rejoin, Hash: events.HashToken(secret),
	}))
}

func hostEligibility(c *call, query wire.EligibilityQuery) (wire.Page[events.HostVerdict], error) {
	demand, err := demandOf(c, query)
	if err != nil {
		return wire.Page[events.HostVerdict]{}, err
	}
	return read(c, func(state *projections.State) (wire.Page[events.HostVerdict], error) {
		return pageByPosition(state.Survey(demand).Explain(c.Now(), len(state.Fleet)).Hosts, query.Paging)
	})
}

func demandOf(c *call, query wire.EligibilityQuery) (projections.Demand, error) {
	demand := projections.Demand{Project: cmp.Or(query.Project, c.token.Project), Kind: query.Kind, Name: query.Profile, Repo: query.Repo, RunOn: query.RunOn}
	var badProject, badName error
	if demand.Project != "" {
		_, badProject = c.findProject(demand.Project)
	}
	switch {
	case demand.Kind == events.WorkScript:
		demand.Name = ""
	case demand.Kind != "" || demand.Name != "":
		demand.Kind, badName = cmp.Or(demand.Kind, events.WorkProfile), events.Within("profile", demand.Name.Check())
	}
	return demand, cmp.Or(badProject, checkFilter("kind", demand.Kind, events.WorkProfile, events.WorkCrew, events.WorkScript), badName,
		events.Within("runOn", cmp.Or(demand.RunOn, events.RunOnAny).Check()))
}
