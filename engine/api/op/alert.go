package op

import (
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Sinks and silences.
var (
	ListSinks = declare[wire.Paging, wire.Page[wire.Sink]]("Alerts", "listSinks",
		"GET /projects/{project}/alerts/sinks", Viewer, "List a project's sinks, and how their deliveries stand")
	AddSink = declare[events.AlertSink, events.Settings]("Alerts", "addSink",
		"POST /projects/{project}/alerts/sinks", Admin, "Add a sink, or replace the one that sends the same alerts to the same place")
	RemoveSinks = declare[wire.SinkName, None]("Alerts", "removeSinks",
		"DELETE /projects/{project}/alerts/sinks", Admin, "Remove the sinks of one name")
	TestSinks = declare[wire.SinkName, wire.SinkAnswers]("Alerts", "testSinks",
		"POST /projects/{project}/alerts/test", Admin, "Send a test through one sink or each, and report the answers")
	ListSilences = declare[wire.Paging, wire.Page[events.Silence]]("Alerts", "listSilences",
		"GET /projects/{project}/alerts/silences", Viewer, "List the silences in force")
	Silence = declare[events.SilenceDraft, events.Silence]("Alerts", "silence",
		"POST /projects/{project}/alerts/silences", Member, "Keep some alerts from their sinks for a while", created)
	Unsilence = declare[None, None]("Alerts", "unsilence",
		"DELETE /projects/{project}/alerts/silences/{silence}", Member, "End a silence")
)
