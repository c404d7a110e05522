package decide

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

const (
	// mostQuoted bounds the alerts that one notice spells out, and those that it resolves.
	mostQuoted = 30
	// mostIncidents bounds what is kept to be resolved in one PagerDuty service.
	mostIncidents = 200
	// mostRepeated bounds the standing alerts that a reminder looks at, and so how long it holds up firing.
	mostRepeated = 10_000
)

func (e *Engine) wakeAlerts(p *projections.Project) {
	if ended := slices.DeleteFunc(slices.Clone(p.Alerts.Silences), func(s events.Silence) bool { return !e.reached(s.Until) }); len(ended) > 0 {
		e.endSilences(p, ended)
	}
	standing := sync.OnceValue(func() []standingAlert { return e.unsilenced(p) })
	if e.reached(p.Alerts.GroupAt) {
		e.groupUnrouted(p)
	}
	for _, sink := range events.Receivers(p.Settings.Alerts) {
		switch outbox := p.Alerts.Outbox(sink.Receiver()); {
		case e.reached(outbox.RemindAt):
			e.remind(p, sink, standing())
		case e.reached(outbox.GroupAt):
			e.group(p, sink, nil, outbox.RemindAt)
		}
	}
	for _, notice := range p.Alerts.Heads() {
		if e.reached(notice.NextAt) {
			e.deliver(p, notice)
		}
	}
}

// sinksOf lists the sinks that lead to a receiver.
func sinksOf(p *projections.Project, receiver events.Receiver) []events.AlertSink {
	return slices.DeleteFunc(slices.Clone(p.Settings.Alerts), func(s events.AlertSink) bool { return s.Receiver() != receiver })
}

func anyWants(sinks []events.AlertSink, kind events.AlertKind, labels events.Labels) bool {
	for i := range sinks {
		if sinks[i].Wants(kind, labels) {
			return true
		}
	}
	return false
}

// groupUnrouted sends the alerts that an earlier release raised just before an upgrade.
func (e *Engine) groupUnrouted(p *projections.Project) {
	grouped := &events.AlertsGrouped{About: events.About{Project: p.Name}}
	for _, sink := range events.Receivers(p.Settings.Alerts) {
		sinks := sinksOf(p, sink.Receiver())
		wanted := projections.Backlog{
			Raised: slices.DeleteFunc(slices.Clone(p.Alerts.Raised), func(g events.AlertGroup) bool { return !anyWants(sinks, g.Kind, nil) }),
			Quoted: slices.DeleteFunc(slices.Clone(p.Alerts.Quoted), func(a events.Alert) bool { return !anyWants(sinks, a.Kind, nil) }),
		}
		if len(wanted.Raised) > 0 {
			grouped.Notices = append(grouped.Notices, events.Notice{ID: freshID[events.NoticeID](e), Sink: sink, Body: e.compose(p, wanted)})
		}
	}
	e.emit(grouped)
}

// group empties a receiver's outbox into a notice that also repeats some alerts, unless there is nothing to say.
func (e *Engine) group(p *projections.Project, sink events.AlertSink, repeated []*standingAlert, remindAt time.Time) {
	receiver := sink.Receiver()
	outbox := p.Alerts.Outbox(receiver)
	backlog := projections.Backlog{Raised: slices.Clone(outbox.Raised), Quoted: slices.Clone(outbox.Quoted)}
	for i, standing := range repeated {
		if i < mostQuoted {
			backlog.Add(standing.Alert)
		} else {
			backlog.Count(standing.Kind)
		}
	}
	body := e.compose(p, backlog)
	if sink.PagerDuty != "" {
		body.Details = e.withResolves(p, outbox.Incidents, body.Details)
	}
	grouped := &events.AlertsGrouped{About: events.About{Project: p.Name}, Receiver: receiver, RemindAt: remindAt}
	if len(body.Details) > 0 {
		grouped.Notices = []events.Notice{{ID: freshID[events.NoticeID](e), Sink: sink, Body: body}}
		if sink.RemindEverySecs > 0 && remindAt.IsZero() {
			grouped.RemindAt = e.now.Add(events.Seconds(sink.RemindEverySecs))
		}
	}
	e.emit(grouped)
	if queue := p.Alerts.Queue(receiver); len(queue) > maxQueuedNotices {
		// The first may be on its way.
		e.answerNotice(p, queue[1], "a notice was dropped, as too many were waiting for its sink", time.Time{})
	}
}

func (e *Engine) compose(p *projections.Project, backlog projections.Backlog) events.NoticeBody {
	body := events.NoticeBody{Project: p.Name, Alerts: []events.AlertGroup{}, Details: backlog.Quoted[max(0, len(backlog.Quoted)-mostQuoted):]}
	for _, group := range backlog.Raised {
		group.Examples = append([]string{}, group.Examples...)
		for _, alert := range body.Details {
			if alert.Kind == group.Kind {
				group.Examples = append(group.Examples, alert.Message)
			}
		}
		body.Alerts = append(body.Alerts, group)
	}
	lines := body.Omitted()
	for i := range body.Details {
		alert := &body.Details[i]
		alert.Link = e.config.Link(p.Name, &alert.AlertDetails)
		lines = append(lines, alert.Headline(p.Name))
	}
	body.Text = strings.Join(lines, "\n")
	return body
}

// Link is the console's page about an alert.
func (c Config) Link(project events.ProjectName, about *events.AlertDetails) string {
	if c.PublicURL == "" {
		return ""
	}
	link := c.PublicURL + "/console/p/" + string(project) + "/"
	for _, page := range [][2]string{{"cards/", string(about.Card)}, {"runs/", string(about.Run)}, {"schedules/", string(about.Schedule)}, {"hosts/", string(about.Host)}} {
		if page[1] != "" {
			return link + page[0] + url.PathEscape(page[1])
		}
	}
	return link
}

// standingAlert has the schedule that it is about, or nil.
type standingAlert struct {
	events.Alert
	schedule *projections.Schedule
}

// unsilenced lists the standing alerts that no silence covers.
func (e *Engine) unsilenced(p *projections.Project) (all []standingAlert) {
	looked := 0
	for alert, s := range e.state.Standing(p) {
		if p.Alerts.SilenceOf(&alert, labelsOf(s), e.now) == nil {
			alert.Message = clipMessage(alert.Message)
			all = append(all, standingAlert{alert, s})
		}
		looked++
		if looked == mostRepeated {
			break
		}
	}
	return all
}

func wantedBy(sinks []events.AlertSink, all []standingAlert) (wanted []*standingAlert) {
	for i := range all {
		if anyWants(sinks, all[i].Kind, labelsOf(all[i].schedule)) {
			wanted = append(wanted, &all[i])
		}
	}
	return wanted
}

// remind repeats the alerts that have stood for the sink's interval. The reminders stop when none stands.
func (e *Engine) remind(p *projections.Project, sink events.AlertSink, all []standingAlert) {
	every := events.Seconds(sink.RemindEverySecs)
	sinks := slices.DeleteFunc(sinksOf(p, sink.Receiver()), func(s events.AlertSink) bool { return s.RemindEverySecs == 0 })
	var repeated []*standingAlert
	var next, firstDue time.Time
	for _, standing := range wantedBy(sinks, all) {
		if due := standing.Since.Add(every); due.After(e.now) {
			firstDue = timing.Earliest(firstDue, due, e.now.Add(every))
			continue
		}
		next = e.now.Add(every)
		// A person who has paused the schedule knows of its trouble.
		if s := standing.schedule; s == nil || s.Paused == nil || s.Paused.By == "" {
			repeated = append(repeated, standing)
		}
	}
	e.group(p, sink, repeated, cmp.Or(next, firstDue))
}

// withResolves follows a pager's alerts with the end of each incident that no longer stands.
func (e *Engine) withResolves(p *projections.Project, open, alerts []events.Alert) []events.Alert {
	for i := range alerts {
		sent := projections.Incidents(open, alerts[i:i+1])
		if len(sent) > mostIncidents {
			alerts[i].Once = true
		} else {
			open = sent
		}
	}
	most := len(alerts) + mostQuoted
	for _, incident := range open {
		if len(alerts) < most && !e.state.Stands(p, &incident) {
			incident.Resolved = true
			alerts = append(alerts, incident)
		}
	}
	return alerts
}

// noteCleared ends a round. An alert can clear in many ways, so it looks at the open incidents of each project that the round touched.
func (e *Engine) noteCleared() {
	var touched []*projections.Project
	note := func(p *projections.Project) {
		if p != nil && slices.ContainsFunc(p.Alerts.Outboxes, func(o *projections.Outbox) bool { return len(o.Incidents) > 0 }) && !slices.Contains(touched, p) {
			touched = append(touched, p)
		}
	}
	var last events.ProjectName
	fleet := false
	for _, event := range e.batch.Events {
		if project := event.Concerns().Project; project == "" {
			fleet = true
		} else if project != last {
			last = project
			note(e.state.Projects[project])
		}
	}
	if fleet {
		for _, p := range e.state.Projects {
			note(p)
		}
	}
	slices.SortFunc(touched, func(a, b *projections.Project) int { return cmp.Compare(a.Order, b.Order) })
	for _, p := range touched {
		for _, outbox := range p.Alerts.Outboxes {
			if outbox.GroupAt.IsZero() && slices.ContainsFunc(outbox.Incidents, func(a events.Alert) bool { return !e.state.Stands(p, &a) }) {
				e.emit(&events.AlertCleared{About: events.About{Project: p.Name}, Receiver: outbox.Receiver, GroupAt: e.groupAt(outbox)})
			}
		}
	}
}
