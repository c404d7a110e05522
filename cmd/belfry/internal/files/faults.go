package files

import (
	"fmt"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// Faults is an error with a line for each fault.
type Faults []*userfile.Error

// Lines has a line for every fault.
func (f Faults) Lines() []string {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = events.Printable(fault.Error())
	}
	return lines
}

func (f Faults) Error() string {
	const maxShown = 50
	lines := f[:min(len(f), maxShown)].Lines()
	if len(f) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(f)-maxShown))
	}
	if len(f) > 1 {
		return fmt.Sprintf("%d faults:\n%s", len(f), strings.Join(lines, "\n"))
	}
	return strings.Join(lines, "\n")
}

// Err reports the faults, or a directory with no project files, which is far more often a wrong path than a wish.
func (c *Checkout) Err() error {
	if len(c.Faults) > 0 {
		return c.Faults
	}
	if len(c.Files) == 0 {
		return fmt.Errorf("%s has no settings.yaml and nothing in schedules, scripts, workflows or endpoints; give the directory that holds them", c.Dir)
	}
	return nil
}

// Report is what a checkout holds, for programs.
type Report struct {
	Items    []events.Item `json:"items"`
	Faults   Faults        `json:"faults"`
	Warnings Faults        `json:"warnings"`
}

// Report has the items with their defaults filled in.
func (c *Checkout) Report() Report {
	report := Report{[]events.Item{}, append(Faults{}, c.Faults...), append(Faults{}, c.Warnings...)}
	for _, key := range c.Keys() {
		report.Items = append(report.Items, c.Files[key].Item)
	}
	return report
}

// CheckDialects adds a fault for each cron that a server would refuse as new. A file that is as
// it was last pulled or pushed holds a stored schedule, which keeps its meaning, so that is only a warning.
func (c *Checkout) CheckDialects() error {
	base, err := loadSynced(c.Dir)
	for _, key := range c.Keys() {
		f := c.Files[key]
		if f.Item.Schedule == nil {
			continue
		}
		switch ambiguous := f.Item.Schedule.CheckDialects(nil); {
		case ambiguous == nil:
		case base.version(key) == f.version:
			c.Warnings = append(c.Warnings, c.place(f, ambiguous))
		default:
			c.Faults = append(c.Faults, c.place(f, ambiguous))
		}
	}
	return err
}

// CheckReferences adds a fault for each name that leads nowhere, and for inputs that a workflow would refuse. If the checkout has no
// file of that kind at all, those may well be kept on the server, so it only warns.
func (c *Checkout) CheckReferences() {
	const maxSuggestions = 50
	names, unreadable := map[events.ItemKind][]string{}, map[events.ItemKind]bool{}
	for _, f := range c.broken {
		unreadable[f.kind] = true
	}
	keys := c.Keys()
	for _, key := range keys {
		names[key.Kind] = append(names[key.Kind], key.Name)
	}
	for _, key := range keys {
		f := c.Files[key]
		for _, ref := range f.Item.References() {
			named, missing := c.Files[ref.To], events.Problemf(events.Invalid, ref.Field, "there is no file for %s", ref.To)
			switch {
			case named != nil && named.Item.Endpoint != nil && !named.Item.Endpoint.Published:
				c.Warnings = append(c.Warnings, c.place(f, events.Problemf(events.Invalid, ref.Field, "%s must be published", ref.To).Try("set published: true in %s", c.shown(named.Path))))
			case named != nil && named.Item.Workflow != nil && f.Item.Schedule != nil:
				if _, err := named.Item.Workflow.Inputs.Fill(f.Item.Schedule.Inputs); err != nil {
					c.Faults = append(c.Faults, c.place(f, err))
				}
			case named != nil || unreadable[ref.To.Kind]:
			case len(names[ref.To.Kind]) == 0:
				c.Warnings = append(c.Warnings, c.place(f, missing.Try("it must already be on the server")))
			default:
				missing = missing.Try("add %s", c.shown(pathFor(ref.To)))
				if len(c.Faults) < maxSuggestions {
					if nearest := userfile.Nearest(ref.To.Name, names[ref.To.Kind]); nearest != "" {
						missing = missing.Try("did you mean %q?", nearest)
					}
				}
				c.Faults = append(c.Faults, c.place(f, missing))
			}
		}
	}
}
