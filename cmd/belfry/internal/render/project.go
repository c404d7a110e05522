package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func projectState(project wire.Project) display.State {
	return display.State(cmp.Or(when(project.Paused != nil, "paused"), "active"))
}

// Projects is a table.
func Projects(p *display.Printer, projects []wire.Project) {
	table := p.Table("PROJECT", "STATE", "SCHEDULES", "WORKING", "WAITING", "CREATED")
	for _, project := range projects {
		table.Row(project.Name, projectState(project), project.Schedules, project.Working, project.LiveRuns-project.Working, project.CreatedAt)
	}
	table.Print()
}

func projectLoad(project wire.Project) string {
	waiting := project.LiveRuns - project.Working
	return joined(words.Count(project.Schedules, "schedule"), words.Count(project.Working, "run")+" at work", when(waiting > 0, "%d waiting", waiting))
}

// Project is one project.
func Project(p *display.Printer, project wire.Project) {
	t := p.Table()
	t.Field("Project", project.Name)
	t.Field("State", projectState(project))
	t.Field("Paused", paused(p, project.Paused))
	t.Field("Has", projectLoad(project))
	t.Field("Created", project.CreatedAt)
	t.Print()
}

// Settings names each setting as its flag does.
func Settings(p *display.Printer, s events.Settings) {
	t := p.Table()
	t.Field("concurrency", cmp.Or(when(s.Autonomy.Concurrency == 0, "no limit"), fmt.Sprint(s.Autonomy.Concurrency)))
	t.Field("parked-concurrency", s.Autonomy.ParkedConcurrency)
	t.Field("no-host-ttl", display.Exact(s.Autonomy.NoHostTTL()))
	t.Field("claim-ttl", display.Exact(s.Autonomy.ClaimTTL()))
	t.Field("daily-cost", costText(s.Budget.DailyCost))
	t.Field("daily-cards", when(s.Budget.DailyCards > 0, "%d", s.Budget.DailyCards))
	t.Field("budget-timezone", s.Budget.Timezone)
	t.Field("alert", when(len(s.Alerts) == 0, "nobody is told"))
	for _, sink := range s.Alerts {
		t.Field("alert", joined(string(sink.Receiver())+when(len(sink.On) > 0, " on %s", display.List(sink.On)), when(len(sink.Labels) > 0, "labelled %s", sink.Labels),
			when(sink.LogLines > 0, "with %d lines of output", sink.LogLines), when(sink.RemindEverySecs > 0, "again every %s", seconds(sink.RemindEverySecs))))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Locks)) {
		t.Field("lock", fmt.Sprintf("%s=%d", name, s.Locks[name]))
	}
	t.Print()
}

func lockUsers(users []wire.LockUser, total int) string {
	var names []string
	for _, user := range users[:min(len(users), 3)] {
		names = append(names, words.ShortID(user.Run)+when(user.Step != "", "/%s", user.Step)+when(user.Schedule != "", " (%s)", user.Schedule))
	}
	return display.List(names) + when(total > len(names), " and %d more", total-len(names))
}

// Locks is a table.
func Locks(p *display.Printer, locks []wire.Lock) {
	table := p.Table("LOCK", "HELD", "BY", "WAITING")
	for _, lock := range locks {
		table.Row(lock.Name, fmt.Sprintf("%d/%d", lock.Held, lock.Count), lockUsers(lock.Holders, lock.Held), lockUsers(lock.Waiters, lock.Waiting))
	}
	table.Print()
}
