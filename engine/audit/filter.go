package audit

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/projections"
)

// filter picks out the events that a caller asked for and may see.
type filter struct {
	wire.EventFilter
	access Access
	types  map[events.Type]bool
	// marks are text that a matching line must hold, so that few lines are decoded in vain.
	marks  [][]byte
	served map[events.HostID]bool
	// read is nil for a file.
	read func(func(*projections.State) error) error
}

func (a *Auditor) newFilter(ctx context.Context, access Access, wanted wire.EventFilter) (*filter, error) {
	f := &filter{EventFilter: wanted, access: access, served: map[events.HostID]bool{}}
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return nil, events.Problemf(events.Invalid, "until", "is before since").Try("swap them")
	}
	if !access.Everything && f.Project != "" && access.Roles.In(f.Project) == "" {
		return nil, explain.NoProject(f.Project)
	}
	named := []string{string(f.Run), string(f.Schedule), string(f.Actor), string(f.Host)}
	if !f.Fleet {
		named = append(named, string(f.Project))
	}
	for _, text := range named {
		if quoted, _ := events.Marshal(text); text != "" { // Text always encodes.
			f.marks = append(f.marks, quoted[1:len(quoted)-1])
		}
	}
	if err := f.readTypes(); err != nil || a.server == nil {
		return f, err
	}
	f.read = func(look func(*projections.State) error) error { return a.view.Read(ctx, look) }
	return f, f.read(func(s *projections.State) error {
		if f.Project != "" && s.Projects[f.Project] == nil {
			return explain.NoProject(f.Project)
		}
		return nil
	})
}

// serves reports whether a host serves the project that was asked about, or the caller's. It looks each up once.
func (f *filter) serves(id events.HostID) (serves bool, err error) {
	serves, known := f.served[id]
	if !known && f.read != nil {
		err = f.read(func(s *projections.State) error {
			// Whom a removed host served is no longer known.
			serves = s.Hosts[id] == nil && f.access.Everything || s.Hosts[id] != nil && slices.ContainsFunc(s.Hosts[id].Projects, func(p events.ProjectName) bool {
				return p == f.Project || f.Project == "" && f.access.Roles.In(p) != ""
			})
			return nil
		})
		f.served[id] = serves
	}
	return serves, err
}

func (f *filter) readTypes() error {
	for _, typed := range strings.FieldsFunc(strings.ToLower(f.Type), func(r rune) bool { return r == ',' || r == ' ' }) {
		if f.types == nil {
			f.types = map[events.Type]bool{}
		}
		var known []string
		found, name := false, strings.TrimRight(typed, ".*>")
		for _, kind := range events.Catalogue {
			family, _, _ := strings.Cut(string(kind.Type), ".")
			known = append(known, family, string(kind.Type))
			if name == family || name == string(kind.Type) {
				f.types[kind.Type], found = true, true
			}
		}
		if !found {
			problem := events.Problemf(events.Invalid, "type", "%.60q is not a type of event", typed).Try("give one such as run.finished, or a family such as schedule")
			if nearest := userfile.Nearest(name, slices.Compact(known)); nearest != "" {
				return problem.Try("did you mean %s?", nearest)
			}
			return problem
		}
	}
	return nil
}

func (f *filter) covers(at time.Time) bool {
	return !at.Before(f.Since) && (f.Until.IsZero() || !at.After(f.Until))
}

// pick returns one event of a commit, if it matches in all but time, or else nil.
func (f *filter) pick(commit journal.Commit, index int) (*events.Entry, error) {
	line := commit.Lines[index]
	for _, mark := range f.marks {
		if !bytes.Contains(line, mark) {
			return nil, nil
		}
	}
	if t, unknown := events.LineType(line); unknown == nil && f.types != nil && !f.types[t] {
		return nil, nil
	}
	event, err := events.Decode(line)
	if err != nil || !f.matches(event.Concerns()) {
		return nil, err
	}
	if shown, err := f.shows(event); err != nil || !shown {
		return nil, err
	}
	return &events.Entry{Commit: commit.Seq, Index: index, At: commit.At, Event: event}, nil
}

func (f *filter) matches(about *events.About) bool {
	return (f.Fleet || is(f.Project, about.Project)) && is(f.Schedule, about.Schedule) && is(f.Host, about.Host) && is(f.Actor, about.By) &&
		strings.HasPrefix(string(about.Run), string(f.Run))
}

func is[S ~string](wanted, found S) bool { return wanted == "" || wanted == found }

// shows reports whether the caller may see the event, and takes from it what nobody needs to.
func (f *filter) shows(event events.Event) (bool, error) {
	about, access := event.Concerns(), f.access
	events.Redact(event)
	own := access.Roles.In(about.Project) != ""
	switch event.(type) {
	case *events.TokenCreated, *events.TokenExpiring, *events.TokenRevoked, *events.TokenSignedOut:
		own = access.Roles.In(about.Project) == events.RoleAdmin
	case *events.LeaderElected, *events.LeaderResigned, *events.EpochOpened, *events.FiringHeld, *events.FiringReleased:
		return true, nil
	// Other events about a host can name the other projects that it serves.
	case *events.HostOnline, *events.HostOffline, *events.HostContested, *events.HostDrained, *events.SandboxStopped, *events.SandboxMaintenance:
		if !access.Everything {
			return f.serves(about.Host)
		}
	}
	if access.Everything && !is(f.Project, about.Project) {
		if about.Project != "" || about.Host == "" {
			return false, nil
		}
		return f.serves(about.Host)
	}
	return own || access.Everything, nil
}
