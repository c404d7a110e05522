package render

import (
	"cmp"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Overview is how everything stands.
type Overview struct {
	URL     string                 `json:"url"`
	Cluster wire.Cluster           `json:"cluster"`
	Project wire.Project           `json:"project"`
	Hosts   map[wire.HostState]int `json:"hosts"`
	Needs   []wire.Need            `json:"needs_you"`
}

// Status is an overview, ending with what needs a person.
func Status(p *display.Printer, o Overview) {
	t := p.Table()
	t.Field("Server", joined(o.URL, "version "+o.Cluster.Version, cmp.Or(when(o.Cluster.Ready, "ready"), "not ready: "+o.Cluster.Trouble)))
	if len(o.Cluster.Members) > 1 {
		for _, m := range o.Cluster.Members {
			t.Field("Node", joined(string(m.Node), when(m.Leading, "leading"), when(m.Silent, "silent since %s", p.When(m.LastSeen))))
		}
	}
	t.Field("Project", joined(string(o.Project.Name), when(o.Project.Paused != nil, "paused"), projectLoad(o.Project)))
	var hosts []string
	for _, state := range []wire.HostState{wire.HostOnline, wire.HostDraining, wire.HostOffline} {
		hosts = append(hosts, when(o.Hosts[state] > 0, "%d %s", o.Hosts[state], state))
	}
	t.Field("Hosts", cmp.Or(joined(append(hosts, when(o.Hosts[wire.HostJoined] > 0, "%d never connected", o.Hosts[wire.HostJoined]))...), "none"))
	t.Print()
	if len(o.Needs) == 0 {
		p.Heading("Nothing needs you.")
		return
	}
	p.Heading("Needs you (%d)", events.CountNeeds(o.Needs))
	for _, need := range o.Needs {
		p.Line("- %s%s%s", when(need.Project != "" && need.Project != o.Project.Name, "In project %s: ", need.Project), need.Message, when(!need.Since.IsZero(), " (%s)", p.Relative(need.Since)))
		p.Line("  Remedy: %s", need.Remedy)
	}
}

// Firing says whether firing is held, and what a release would set off.
func Firing(p *display.Printer, f wire.Firing) {
	if !f.Held {
		p.Line("Firing is on.")
		return
	}
	hold := wire.OrZero(f.Hold)
	p.Line("Firing is held since %s: %s", p.When(hold.Since), cmp.Or(hold.Detail, string(hold.Reason)))
	if len(f.Unreconciled) > 0 {
		p.Line("These hosts have not yet said what they did since the backup: %s", display.List(f.Unreconciled))
	}
	if f.Overdue == 0 {
		p.Line("No schedule is overdue, so a release would set nothing off.")
		return
	}
	p.Heading("On release, for %s", words.Count(f.Overdue, "overdue schedule"))
	table := p.Table("PROJECT", "SCHEDULE", "DUE", "MISSED", "WOULD")
	for _, c := range f.CatchUp {
		table.Row(c.Project, c.Schedule, display.Time(c.DueAt), c.Missed, cmp.Or(when(c.Skip != "", "skip: %s", cmp.Or(c.Message, string(c.Skip))), "fire once"))
	}
	table.Print()
	if more := f.Overdue - len(f.CatchUp); more > 0 {
		p.Line("and %d more", more)
	}
}
