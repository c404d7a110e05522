package api

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Hosts", hostRoutes) }

func hostRoutes() []route {
	const one = "/v1/hosts/{hostId}"
	return []route{
		list(on("listHosts", "GET /v1/hosts", anyToken, "List the hosts that serve the token's projects"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Host], error) { return c.Hosts(c.ctx, paging) }),
		write(on("joinHost", "POST /v1/hosts", serverAdmin, "Issue a host's join token").created(),
			func(c *call, host wire.NewHost) (wire.JoinedHost, error) { return c.JoinHost(c.ctx, host) }),
		show(on("getHost", "GET "+one, viewer, "Read a host"),
			func(c *call) (wire.Host, error) { return c.Host(c.ctx, c.host()) }),
		remove(on("removeHost", "DELETE "+one, serverAdmin, "Forget a host, its schedules and its token"),
			func(c *call, removal wire.Removal) error { return c.RemoveHost(c.ctx, c.host(), removal.Force) }),
		show(on("drainHost", "POST "+one+"/drain", member, "Let a host's work finish and send it no more"),
			func(c *call) (wire.Host, error) { return c.DrainHost(c.ctx, c.host(), true) }),
		show(on("undrainHost", "POST "+one+"/undrain", member, "Send a drained host work again"),
			func(c *call) (wire.Host, error) { return c.DrainHost(c.ctx, c.host(), false) }),
		list(on("hostEligibility", "GET /v1/factory/hosts/eligibility", anyToken, "Say of each host whether it could take some work"),
			func(c *call, query wire.EligibilityQuery) (wire.Page[events.HostVerdict], error) {
				return c.Eligibility(c.ctx, query)
			}),
	}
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

// lookAtHost is look for a host that the token can see. Any other does not exist.
func lookAtHost[T any](ctx context.Context, s *Session, id events.HostID, copyOut func(*projections.Host) (T, error)) (T, error) {
	return look(ctx, s, func(state *projections.State) (nothing T, _ error) {
		if h := state.Hosts[id]; h != nil && s.seesHost(h) {
			return copyOut(h)
		}
		return nothing, decide.NotFound("host", id)
	})
}

// submitToHost has the engine decide a command, if the token is a member of all that the host serves.
func submitToHost[R any](ctx context.Context, s *Session, id events.HostID, command decide.Command[R]) (R, error) {
	nothing, err := lookAtHost(ctx, s, id, func(h *projections.Host) (nothing R, _ error) {
		return nothing, s.mayInAll(h.Projects, events.RoleMember)
	})
	if err != nil {
		return nothing, err
	}
	return submitAs(ctx, s, command)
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
func pageOfHosts[View any](ctx context.Context, s *Session, paging wire.Paging, wanted func(*projections.Host) bool, view func(*projections.Host) View) (wire.Page[View], error) {
	return look(ctx, s, func(state *projections.State) (page wire.Page[View], _ error) {
		last := events.HostID(paging.Cursor)
		for h := range s.hostsFrom(state, last) {
			if h.ID == last || !wanted(h) {
				continue
			}
			if len(page.Items) == pageSize(paging) {
				page.Next = string(last)
				break
			}
			page.Items, last = append(page.Items, view(h)), h.ID
		}
		return page, nil
	})
}

func (s *Session) hostOf(h *projections.Host) wire.Host {
	view := wire.Host{
		ID: h.ID, State: wire.HostOffline, Online: h.Online, Since: h.Since, JoinedAt: h.JoinedAt, Projects: s.visible(h.Projects),
		Offer: wire.OrZero(h.Offer), Used: h.Used, Drained: h.Drained, Schedules: h.ScheduleCount(), Unheard: h.Unheard.Len(),
		Editable: s.mayInAll(h.Projects, events.RoleMember) == nil,
	}
	view.Offer.Projects = nil
	if absence := h.Absence(); absence != "" {
		view.Sentence = string(h.ID) + " " + absence
	}
	if h.Sandbox != nil {
		view.Sandbox = new(s.sandboxOf(h))
	}
	switch {
	case h.Online && (h.Drained != nil || wire.OrZero(h.Sandbox).InMaintenance):
		view.State = wire.HostDraining
	case h.Online:
		view.State = wire.HostOnline
	case h.Offer == nil:
		view.State = wire.HostJoined
	}
	return view
}

// Hosts lists those that serve the token's projects, sandboxes included, by id.
func (s *Session) Hosts(ctx context.Context, paging wire.Paging) (wire.Page[wire.Host], error) {
	return pageOfHosts(ctx, s, paging, func(*projections.Host) bool { return true }, s.hostOf)
}

// Host reads one host.
func (s *Session) Host(ctx context.Context, id events.HostID) (wire.Host, error) {
	return lookAtHost(ctx, s, id, func(h *projections.Host) (wire.Host, error) { return s.hostOf(h), nil })
}

// JoinHost issues a host's join token.
func (s *Session) JoinHost(ctx context.Context, host wire.NewHost) (wire.JoinedHost, error) {
	secret := events.NewTokenSecret()
	return viewed(func(projects []events.ProjectName) wire.JoinedHost {
		return wire.JoinedHost{ID: host.ID, Projects: projects, Token: s.node.PinToken(secret), Servers: s.node.HostAddresses()}
	})(submit(ctx, s, "", events.RoleAdmin, decide.JoinHost{
		ID: host.ID, Projects: host.Projects, AllProjects: host.AllProjects, Rejoin: host.Rejoin, Hash: events.HashToken(secret),
	}))
}

// RemoveHost forgets a host or sandbox. Unless forced, it refuses one with work.
func (s *Session) RemoveHost(ctx context.Context, id events.HostID, force bool) error {
	return onlyError(submit(ctx, s, "", events.RoleAdmin, decide.RemoveHost{ID: id, Force: force}))
}

// DrainHost sends a host no new work, or with false, opens it again.
func (s *Session) DrainHost(ctx context.Context, id events.HostID, drained bool) (wire.Host, error) {
	if _, err := submitToHost(ctx, s, id, decide.DrainHost{ID: id, Drained: drained}); err != nil {
		return wire.Host{}, err
	}
	return afterChange(s.Host(ctx, id))
}

// Eligibility says of each host that the token can see whether it could take some work, closest first.
func (s *Session) Eligibility(ctx context.Context, query wire.EligibilityQuery) (wire.Page[events.HostVerdict], error) {
	demand, err := s.demandOf(ctx, query)
	if err != nil {
		return wire.Page[events.HostVerdict]{}, err
	}
	return look(ctx, s, func(state *projections.State) (wire.Page[events.HostVerdict], error) {
		return pageByPosition(state.Survey(demand).Explain(s.Now(), len(state.Fleet)).Hosts, query.Paging)
	})
}

func (s *Session) demandOf(ctx context.Context, query wire.EligibilityQuery) (projections.Demand, error) {
	demand := projections.Demand{Project: cmp.Or(query.Project, s.token.Project), Kind: query.Kind, Name: query.Profile, Repo: query.Repo, RunOn: query.RunOn}
	var badProject, badName error
	if demand.Project != "" {
		_, badProject = s.projectID(ctx, demand.Project)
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
