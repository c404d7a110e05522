package op

import "github.com/belfry/belfry/engine/api/wire"

// Webhooks and monitors.
var (
	ReceiveWebhook = declare[None, wire.Delivered]("Triggers and monitors", "receiveWebhook",
		"POST /hooks/{project}/{name}", Anyone, "Start a schedule with a signed webhook, whose body may be of any type", accepted)
	GetPingKey = declare[None, wire.PingKey]("Triggers and monitors", "getPingKey",
		"GET /projects/{project}/schedules/{name}/ping", Member, "Read a monitor's key and URL")
	ReplacePingKey = declare[None, wire.PingKey]("Triggers and monitors", "replacePingKey",
		"POST /projects/{project}/schedules/{name}/ping", Member, "Give a monitor a new key; the last one stops working")
)

// Pings are the routes of Healthchecks' ping API.
var Pings = []*Route{
	ping("pingGet", "GET /ping/{key}", "Say that a monitored job has succeeded"),
	ping("pingPost", "POST /ping/{key}", "Say that a monitored job has succeeded; the body is its output"),
	ping("signalGet", "GET /ping/{key}/{signal...}", "Send a monitor start, fail, log or an exit status"),
	ping("signalPost", "POST /ping/{key}/{signal...}", "Send a monitor start, fail, log or an exit status; the body is its output"),
}

func ping(id, request, summary string) *Route {
	return declare[None, None]("Triggers and monitors", id, request, Anyone, summary, sends(Text)).Route
}
