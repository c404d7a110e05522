package api

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/metrics"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Server", serverRoutes) }

func serverRoutes() []route {
	return []route{
		open(on("health", "GET /healthz", anyone, "Answer while the process lives"), textContentType, (*call).sayOK),
		open(on("readiness", "GET /readyz", anyone, "Answer 200 if a write would succeed, and otherwise 503"), textContentType, (*call).readiness),
		open(on("metrics", "GET /metrics", anyone, "Give Prometheus the server's health, and with a token, its projects' metrics"), textContentType, (*call).metrics),
		open(on("openAPI", "GET /openapi.json", anyone, "Describe the API"), jsonContentType, func(c *call) error {
			document, err := c.service.document()
			if err == nil {
				_, _ = c.w.Write(document) // There is no one left to tell.
			}
			return err
		}),
		list(on("needsYou", "GET /v1/needs-you", anyToken, "List what a person must act on"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Need], error) { return c.NeedsYou(c.ctx, paging) }),
		show(on("getCluster", "GET /v1/cluster", anyToken, "Say how the servers stand"),
			func(c *call) (wire.Cluster, error) { return c.Cluster(c.ctx) }),
		show(on("getFiring", "GET /v1/firing", serverAdmin, "Say whether firing is held, and what a release would set off"),
			func(c *call) (wire.Firing, error) { return c.Firing(c.ctx) }),
		write(on("holdFiring", "POST /v1/firing/hold", serverAdmin, "Stop every project's schedules, retries and new dispatches"),
			func(c *call, hold wire.FiringHold) (wire.Firing, error) { return c.HoldFiring(c.ctx, hold) }),
		write(on("releaseFiring", "POST /v1/firing/release", serverAdmin, "End a hold"),
			func(c *call, release wire.FiringRelease) (wire.Firing, error) { return c.ReleaseFiring(c.ctx, release) }),
	}
}

const textContentType = "text/plain; charset=utf-8"

// open serves a route for probes and scrapers, which may add any query.
func open(r route, contentType string, serve func(*call) error) route {
	r.contentType = contentType
	r.serve = func(c *call) error {
		c.w.Header().Set("Content-Type", contentType)
		return serve(c)
	}
	return r
}

func (c *call) readiness() error {
	if err := c.service.node.Ready(c.ctx); err != nil {
		return events.Problemf(wire.Unavailable, "", "%v", err).Try("try again, here or on another server")
	}
	return c.sayOK()
}

func (c *call) sayOK() error {
	_, _ = io.WriteString(c.w, "ok\n") // There is no one left to tell.
	return nil
}

func (c *call) metrics() error {
	var audience metrics.Audience
	if c.r.Header.Get("Authorization") != "" {
		if err := c.authenticate(); err != nil {
			return err
		}
		audience = metrics.Audience{Project: c.token.Project, ServerAdmin: c.IsServerAdmin()}
	}
	c.service.metrics.Serve(c.w, c.r, audience)
	return nil
}

// NeedsYou lists what a person who sees the token's projects must act on, the widest trouble first.
func (s *Session) NeedsYou(ctx context.Context, paging wire.Paging) (wire.Page[wire.Need], error) {
	needs := s.node.Needs()
	err := s.node.Read(ctx, func(state *projections.State) { needs = append(needs, state.NeedsYou(s.Now(), s.Sees)...) })
	// A server that cannot read its state can often say why.
	if err != nil && len(needs) == 0 {
		return wire.Page[wire.Need]{}, err
	}
	if err != nil {
		needs = append(needs, wire.Need{Kind: projections.NeedMore, Message: "nothing else can be listed: " + err.Error(), Remedy: "see to the above first"})
	}
	return pageByPosition(needs, paging)
}

// Cluster says how the servers stand, as this one sees it, also when it has no quorum.
func (s *Session) Cluster(ctx context.Context) (wire.Cluster, error) {
	notReady := s.node.Ready(ctx)
	status := s.node.Status()
	view := wire.Cluster{Node: status.Name, Version: status.Version, Now: status.Now, Ready: notReady == nil, DefaultZone: status.DefaultZone}
	for _, peer := range append([]node.Peer{status.Peer}, status.Peers...) {
		view.Members = append(view.Members, wire.Member{
			Node: peer.Name, Version: peer.Version, Seq: peer.Seq, LastSeen: peer.Now, Leading: peer.Leading && !peer.Silent, Silent: peer.Silent,
		})
	}
	ctx, cancel := context.WithTimeout(ctx, statePatience)
	defer cancel()
	unread := s.node.ReadLocal(ctx, func(state *projections.State) {
		view.Leader, view.Journal, view.Hold = state.Leader, state.Position, state.Hold
	})
	if trouble := cmp.Or(notReady, unread); trouble != nil {
		view.Trouble, view.Leader.Node = trouble.Error(), status.Leader
	}
	return view, nil
}

// statePatience is how long a status waits for a commit in flight.
const statePatience = 2 * time.Second

// Firing says whether firing is held, and what a release would set off.
func (s *Session) Firing(ctx context.Context) (wire.Firing, error) {
	if err := s.mustBeServerAdmin(); err != nil {
		return wire.Firing{}, err
	}
	return look(ctx, s, func(state *projections.State) (wire.Firing, error) {
		view := wire.Firing{Held: state.Hold != nil, Hold: state.Hold, CatchUp: []wire.CatchUp{}, Unreconciled: decide.Unreconciled(state)}
		if view.Held {
			var rows []decide.CatchUp
			rows, view.Overdue = decide.PreviewCatchUp(state, s.Now(), wire.MaxPage)
			for _, row := range rows {
				view.CatchUp = append(view.CatchUp, wire.CatchUp(row))
			}
		}
		return view, nil
	})
}

// HoldFiring stops every project's schedules, retries and new dispatches. Work on hosts goes on.
func (s *Session) HoldFiring(ctx context.Context, hold wire.FiringHold) (wire.Firing, error) {
	detail := cmp.Or(events.Clip(hold.Detail), "held by "+string(s.token.Name))
	return s.changeFiring(ctx, decide.HoldFiring{Detail: detail, ByHand: true})
}

// ReleaseFiring ends a hold.
func (s *Session) ReleaseFiring(ctx context.Context, release wire.FiringRelease) (wire.Firing, error) {
	return s.changeFiring(ctx, decide.ReleaseFiring(release))
}

func (s *Session) changeFiring(ctx context.Context, command decide.Command[decide.Done]) (wire.Firing, error) {
	if _, err := submit(ctx, s, "", events.RoleAdmin, command); err != nil {
		return wire.Firing{}, err
	}
	return afterChange(s.Firing(ctx))
}
