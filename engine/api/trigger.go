package api

import (
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/ingest"
	"github.com/belfry/belfry/engine/node"
)

func init() {
	httpHandlers[op.ReceiveWebhook.Route] = receiveWebhook
	handle(op.GetPingKey, getPingKey)
	handle(op.ReplacePingKey, func(c *call, _ none) (wire.PingKey, error) {
		return submitAndRead(c, decide.ReplacePingKey{ScheduleRef: c.scheduleRef()}, getPingKey)
	})
	for _, route := range op.Pings {
		httpHandlers[route] = receivePing
	}
}

func receiveWebhook(c *request) error {
	receipt, err := c.service.ingest.Webhook(c.r, c.scheduleRef())
	if err != nil {
		return unknownIfCancelled(err)
	}
	return c.respond(&wire.Delivered{Started: wire.Started{Request: receipt.Run}, Repeat: receipt.Repeat, Skipped: receipt.Skipped})
}

func receivePing(c *request) error {
	c.w.Header().Set("Access-Control-Allow-Origin", "*")
	c.w.Header().Set("Ping-Body-Limit", strconv.Itoa(ingest.PingBodyLimit))
	if err := c.service.ingest.Ping(c.r, c.r.PathValue("key"), c.r.PathValue("signal")); err != nil {
		return unknownIfCancelled(err)
	}
	_, _ = io.WriteString(c.w, "OK") // It fails only if the client has gone.
	return nil
}

func unknownIfCancelled(err error) error {
	if errors.Is(err, context.Canceled) {
		return node.ErrOutcomeUnknown
	}
	return err
}

func getPingKey(c *call, _ none) (wire.PingKey, error) {
	key, err := c.service.ingest.PingKey(c.ctx, c.scheduleRef())
	return wire.PingKey{Key: key, URL: c.Origin + wire.PingPath(key)}, err
}
