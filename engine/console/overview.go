package console

import (
	"cmp"
	"regexp"
	"slices"
	"sync"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

type overviewPage struct {
	Needs []need
	// Failed counts among the Sampled latest runs.
	Failed, Sampled int
	Online, Hosts   int
	Spans           []choice
	Timeline        timeline
	Lateness        lateness
	Latest          []wire.Run
}

type need struct {
	wire.Need
	Tone tone
	Link string
}

const (
	needsShown = 6
	latestRuns = 6
)

func (v *visit) overview() error {
	runs, err := v.api.Runs(v.ctx, v.project, wire.RunQuery{Paging: wire.Paging{Limit: wire.MaxRunsPage}})
	if err != nil {
		return err
	}
	page := overviewPage{Sampled: len(runs.Items), Latest: runs.Items[:min(latestRuns, len(runs.Items))]}
	for _, run := range runs.Items {
		if run.Status == events.Failed && !run.Reason.Stops() {
			page.Failed++
		}
	}
	for _, item := range v.Needs {
		if len(page.Needs) < needsShown || v.form.text("needs") == "all" {
			page.Needs = append(page.Needs, v.needOf(item))
		}
	}
	var near nearby
	if err := v.console.Node.Read(v.ctx, func(s *projections.State) {
		if p := s.Projects[v.project]; p != nil {
			near, v.halted = nearbyIn(s, p, runs.Items), s.Halted(p) != ""
		}
		for _, host := range s.Fleet {
			if slices.Contains(host.Granted, v.project) {
				page.Hosts++
				if host.Online {
					page.Online++
				}
			}
		}
	}); err != nil {
		return err
	}
	span := v.chooseSpan(runs, near)
	for _, s := range spans {
		page.Spans = append(page.Spans, choice{s.name, v.With("span", s.name), s == span})
	}
	page.Lateness = v.latenessOf(runs.Items)
	page.Timeline, err = v.timelineOf(span, runs, near)
	if err != nil {
		return err
	}
	return v.render("overview", "Overview", page)
}

// readWhy is advice for a terminal. The page that a need links to has the same story.
var readWhy = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(read|see the run with) `belfry why [^`]*`") })

func (v *visit) needOf(item wire.Need) need {
	shown, in := need{Need: item, Tone: bad}, projectPath(cmp.Or(item.Project, v.project))
	if item.Kind == projections.NeedStepWaiting || item.Kind == projections.NeedStepUnplaced || item.Kind == projections.NeedApproval {
		shown.Tone = waiting
	}
	if item.Kind == projections.NeedApproval {
		shown.Remedy = "open it to approve or reject"
	}
	shown.Remedy = readWhy().ReplaceAllString(shown.Remedy, "open it to see why")
	switch {
	case item.Run != "":
		shown.Link = in + "runs/" + string(item.Run)
	case item.Schedule != "":
		shown.Link = in + "schedules/" + string(item.Schedule)
	case item.Host != "":
		shown.Link = in + "hosts/" + string(item.Host)
	case item.Kind == projections.NeedMore && item.Reason == events.WaitApproval:
		shown.Link = in + "runs?status=running"
	case item.Kind == projections.NeedAlertsFailing:
		shown.Link = in + "alerts"
	case item.Kind == projections.NeedCardFailed, item.Kind == projections.NeedCardWaiting:
		shown.Link = in + "board"
	case item.Kind == projections.NeedMore && item.Project != "":
		shown.Link = in + "schedules?show=troubled"
	}
	return shown
}

// nearby are copies of the schedules that fired last and that fire next.
type nearby map[events.ScheduleName]*projections.Schedule

// mostScanned bounds the search for a project's next fires among all projects', since nothing fires meanwhile.
const mostScanned = 10000

func nearbyIn(s *projections.State, p *projections.Project, runs []wire.Run) nearby {
	near := nearby{}
	for _, run := range runs {
		if schedule := p.Schedule(run.Schedule); schedule != nil && near[run.Schedule] == nil {
			near[run.Schedule] = schedule.Copy()
		}
	}
	candidates, wanted := s.Coming(), mostLanes+1
	if p.ScheduleCount() <= wire.MaxRunsPage {
		candidates, wanted = p.Schedules(""), p.ScheduleCount()
	}
	scanned := 0
	for schedule := range candidates {
		if schedule.Project == p.Name {
			near[schedule.Name], wanted = schedule.Copy(), wanted-1
		}
		scanned++
		if wanted == 0 || scanned == mostScanned {
			break
		}
	}
	return near
}

func (v *visit) releaseFiring() error {
	_, err := v.api.ReleaseFiring(v.ctx, wire.FiringRelease{Force: v.form.checked("force")})
	return v.done(err, "Released firing", "")
}
