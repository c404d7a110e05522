package api

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/metrics"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

func init() {
	httpHandlers[op.Health.Route] = sayOK
	httpHandlers[op.Readiness.Route] = readiness
	httpHandlers[op.Metrics.Route] = serveMetrics
	httpHandlers[op.OpenAPI.Route] = func(c *request) error {
		document, err := c.service.document()
		if err == nil {
			_, _ = c.w.Write(document) // A write fails only if the client has gone.
		}
		return err
	}
	handle(op.NeedsYou, needsYou)
	handle(op.GetCluster, getCluster)
	handle(op.GetFiring, getFiring)
	handle(op.HoldFiring, func(c *call, hold wire.FiringHold) (wire.Firing, error) {
		return submitAndRead(c, decide.HoldFiring{Detail: cmp.Or(events.Clip(hold.Detail), "held by "+string(c.token.Name)), ByHand: true}, getFiring)
	})
	handle(op.ReleaseFiring, func(c *call, release wire.FiringRelease) (wire.Firing, error) {
		return submitAndRead(c, decide.ReleaseFiring(release), getFiring)
	})
	handleStream(op.BackUp, journalReaders, backUp)
	handle(op.Diagnose, func(c *call, _ none) ([]doctor.Check, error) { return c.node.Diagnose(c.ctx), nil })
}

func readiness(c *request) error {
	if err := c.service.node.Ready(c.ctx); err != nil {
		return events.Problemf(wire.Unavailable, "", "%v", err).Try("try again, here or on another server")
	}
	return sayOK(c)
}

func sayOK(c *request) error {
	_, _ = io.WriteString(c.w, "ok\n") // A write fails only if the client has gone.
	return nil
}

func serveMetrics(c *request) error {
	var audience metrics.Audience
	if c.r.Header.Get("Authorization") != "" {
		if err := c.authenticate(); err != nil {
			return err
		}
		if c.token.Only != nil {
			return c.tooNarrow()
		}
		audience = metrics.Audience{Roles: c.roles, ServerAdmin: c.IsServerAdmin()}
	}
	c.service.metrics.Serve(c.w, c.r, audience)
	return nil
}

func needsYou(c *call, paging wire.Paging) (wire.Page[wire.Need], error) {
	needs := slices.DeleteFunc(slices.Clone(c.node.Needs()), func(need wire.Need) bool {
		return need.Project != "" && !c.Sees(need.Project) || need.Host != "" && !c.IsServerAdmin()
	})
	err := c.node.Read(c.ctx, func(state *projections.State) {
		needs = slices.Concat(needs, state.NeedsYou(c.Now(), c.Sees), c.tokenNeeds(state))
	})
	// A server that cannot read its state can often say why.
	if err != nil && len(needs) == 0 {
		return wire.Page[wire.Need]{}, err
	}
	if err != nil {
		needs = append(needs, wire.Need{Kind: projections.NeedMore, Message: "nothing else can be listed: " + err.Error(), Remedy: "see to the above first"})
	}
	for i, need := range needs {
		needs[i].Remedy = words.InProject(need.Remedy, need.Project)
	}
	return pageByPosition(needs, paging)
}

// getCluster answers also without a quorum.
func getCluster(c *call, _ none) (wire.Cluster, error) {
	notReady := c.node.Ready(c.ctx)
	status := c.node.Status()
	shown := wire.Cluster{Node: status.Name, Version: status.Version, Now: status.Now, Ready: notReady == nil, DefaultZone: status.DefaultZone}
	for _, peer := range append([]node.Peer{status.Peer}, status.Peers...) {
		shown.Members = append(shown.Members, wire.Member{
			Node: peer.Name, Version: peer.Version, Seq: peer.Seq, LastSeen: peer.Now, Leading: peer.Leading && !peer.Silent, Silent: peer.Silent,
		})
	}
	// A commit that is stuck holds the state's lock.
	brief, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	unread := c.node.ReadLocal(brief, func(state *projections.State) {
		shown.Leader, shown.Journal, shown.Hold = state.Leader, state.Position, state.Hold
	})
	if trouble := cmp.Or(notReady, unread); trouble != nil {
		shown.Trouble, shown.Leader.Node = trouble.Error(), status.Leader
	}
	return shown, nil
}

func getFiring(c *call, _ none) (wire.Firing, error) {
	return read(c, func(state *projections.State) (wire.Firing, error) {
		shown := wire.Firing{Held: state.Hold != nil, Hold: state.Hold, CatchUp: []wire.CatchUp{}, Unreconciled: decide.Unreconciled(state)}
		if shown.Held {
			var rows []decide.CatchUp
			rows, shown.Overdue = decide.PreviewCatchUp(state, c.Now(), wire.MaxPage)
			for _, row := range rows {
				shown.CatchUp = append(shown.CatchUp, wire.CatchUp(row))
			}
		}
		return shown, nil
	})
}

// backUp writes a backup that has every change acknowledged before the call.
func backUp(c *call, _ none, out *stream) error {
	// Without a quorum, this says so where the backup would wait for one.
	if err := c.node.Sync(c.ctx); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(out, 256<<10)
	if err := journal.WriteBackup(c.ctx, buffered, c.node.Journal(), c.node.Output()); err != nil {
		return err
	}
	return buffered.Flush()
}
