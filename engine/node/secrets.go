package node

import (
	"context"
	"errors"
	"slices"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/secrets"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// Secrets has the projects' secrets.
func (n *Node) Secrets() *secrets.Store { return n.secrets }

func (n *Node) openSecrets() (err error) {
	n.secrets, err = secrets.New(secrets.Config{
		Keys: n.config.SecretKeys, Bundles: n.journal.Bundles(), Sync: n.Sync, Log: n.log,
		Submit: func(ctx context.Context, by events.Actor, change decide.ChangeSecrets) (bool, error) {
			return Submit(ctx, n, by, change)
		},
	})
	return err
}

// divertSecrets takes the dispatches that need secrets out of an order and sends them apart, so that nothing else waits for the values.
func (h *hostLink) divertSecrets(order *decide.Order) {
	var diverted []hostproto.Dispatch
	order.Dispatches = slices.DeleteFunc(order.Dispatches, func(d hostproto.Dispatch) bool {
		if d.Secrets != nil {
			diverted = append(diverted, d)
		}
		return d.Secrets != nil
	})
	if diverted != nil {
		go h.sendWithSecrets(decide.Order{Host: order.Host, HostOrder: hostproto.HostOrder{
			Protocol: order.Protocol, Ledger: order.Ledger, Boot: order.Boot, Now: order.Now, Home: order.Home, Shared: order.Shared,
		}}, diverted)
	}
}

// sendWithSecrets sends each dispatch in parts, as the values may make it too large for one order.
func (h *hostLink) sendWithSecrets(order decide.Order, dispatches []hostproto.Dispatch) {
	ctx, done := h.node.withTimeout(h.node.life)
	defer done()
	for _, d := range dispatches {
		values, err := h.node.secrets.GetAll(ctx, d.Work.Project, d.Secrets.Names)
		d.Secrets = &hostproto.Secrets{Names: d.Secrets.Names, Values: values}
		if problem, lasting := errors.AsType[*events.Problem](err); lasting {
			d.Secrets.Fault = problem.Error()
		} else if err != nil {
			h.node.log.Warn("cannot read a step's secrets; it is sent again", "dispatch", d.ID, "error", err)
			continue
		}
		h.sending.Lock()
		for _, part := range hostproto.Split(&d) {
			order.Parts = []hostproto.Part{part}
			h.send(&order)
		}
		h.sending.Unlock()
	}
}
