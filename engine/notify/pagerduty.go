package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/belfry/belfry/events"
)

// The limits of PagerDuty's Events API v2.
const (
	summaryBytes  = 1024
	dedupKeyBytes = 255
)

type pagerEvent struct {
	RoutingKey string        `json:"routing_key"`
	Action     string        `json:"event_action"`
	DedupKey   string        `json:"dedup_key"`
	Payload    *pagerPayload `json:"payload,omitempty"`
	Links      []pagerLink   `json:"links,omitempty"`
}

type pagerPayload struct {
	Summary   string              `json:"summary"`
	Source    string              `json:"source"`
	Severity  string              `json:"severity"`
	Component events.ScheduleName `json:"component,omitempty"`
	Group     events.ProjectName  `json:"group"`
	Class     events.AlertKind    `json:"class"`
	Details   events.Alert        `json:"custom_details"`
}

type pagerLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

// severity is one of PagerDuty's.
func severity(kind events.AlertKind) string {
	switch kind {
	case events.AlertSlow, events.AlertBlocked, events.AlertBudget, events.AlertTokenExpiring:
		return "warning"
	case events.AlertApproval, events.AlertRecovery, events.AlertTest:
		return "info"
	}
	return "error"
}

// pagerDutyRequests has an event for each alert. Their keys make it harmless to send them twice.
func pagerDutyRequests(address *url.URL, body events.NoticeBody) (requests []request) {
	endpoint := *address
	endpoint.User = nil
	send := func(alert events.Alert, summary string) {
		event := pagerEvent{RoutingKey: address.User.Username(), Action: "resolve", DedupKey: fmt.Sprintf("belfry/%s/%s/%s", body.Project, alert.Kind, alert.Subject)}
		if len(event.DedupKey) > dedupKeyBytes {
			event.DedupKey = "belfry/" + string(events.DigestOf([]byte(event.DedupKey)))
		}
		if !alert.Resolved {
			event.Action, event.Payload = "trigger", &pagerPayload{
				Summary: clip(summary, summaryBytes), Source: cmp.Or(string(alert.Host), "belfry"), Severity: severity(alert.Kind),
				Component: alert.Schedule, Group: body.Project, Class: alert.Kind, Details: alert,
			}
			if alert.Link != "" {
				event.Links = []pagerLink{{alert.Link, openLabel}}
			}
		}
		requests = append(requests, request{url: &endpoint, body: encode(event)})
	}
	if omitted := body.Omitted(); len(omitted) > 0 {
		// The rest of a burst is one incident, which a person resolves.
		rest := events.Alert{Kind: body.Alerts[0].Kind, Message: strings.Join(omitted, "; ")}
		rest.Subject, rest.Once = "more/"+string(events.DigestOf([]byte(body.Text))), true
		send(rest, rest.Message)
	}
	for _, alert := range body.Details {
		send(alert, alert.Headline(body.Project))
	}
	return requests
}
