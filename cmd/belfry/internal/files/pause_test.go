package files

import (
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

var nightlyRef = decide.ScheduleRef{Project: events.DefaultProject, Name: "nightly"}

func (s *server) expectEnabled(want bool) {
	s.t.Helper()
	if got := s.project().Schedule("nightly").Enabled(); got != want {
		s.t.Fatalf("enabled is %v", got)
	}
}

func pausedServer(t *testing.T) (s *server, dir string) {
	s, dir = newServer(t), small.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	must(t, do(s, decide.PauseSchedule{ScheduleRef: nightlyRef}))
	return s, dir
}

func TestAPauseOutlivesAPushUntilResume(t *testing.T) {
	s, dir := pausedServer(t)
	s.recordsNothing(func() {
		expect(t, s.push(dir, PlanOptions{}), "schedule nightly stays paused (by ada", "--resume", "No changes")
	})
	for _, edit := range []string{"max_attempts: 2", "enabled: false", "enabled: true\nmax_attempts: 3"} {
		if plan := s.push(files{"schedules/nightly.yaml": nightly + edit}.into(t, dir), PlanOptions{}); strings.Contains(plan, "replaces an edit") {
			t.Errorf("the pause was taken for an edit:\n%s", plan)
		}
		s.expectEnabled(false)
	}
	expect(t, s.push(dir, PlanOptions{Resume: true}), "> schedule nightly", "next: 2027-01-05 02:00", "1 to resume")
	s.expectEnabled(true)
	s.recordsNothing(func() { expect(t, s.push(dir, PlanOptions{Resume: true}), "No changes") })
}

func TestAPauseAfterFailuresOutlivesAPush(t *testing.T) {
	s := newServer(t)
	dir := files{"schedules/nightly.yaml": "trigger: {kind: interval, every_secs: 60}\ntarget: {kind: profile, name: x}\npause_after_failures: 1\nrunOn: host:gone\nrunOnFallback: none"}.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	s.round(time.Minute, func() {})
	s.expectEnabled(false)
	expect(t, s.push(dir, PlanOptions{}), "stays paused (1 run in a row failed")
	s.expectEnabled(false)
}

func TestAFileSwitchesAScheduleOffAndOn(t *testing.T) {
	s, dir := newServer(t), small.into(t, t.TempDir())
	for _, enabled := range []string{"false", "true", "false", "true"} {
		s.push(files{"schedules/nightly.yaml": nightly + "enabled: " + enabled}.into(t, dir), PlanOptions{})
		s.expectEnabled(enabled == "true")
	}
}

func TestPullKeepsAPauseOutOfTheFiles(t *testing.T) {
	s, dir := pausedServer(t)
	fresh := t.TempDir()
	expect(t, s.pull(dir, PullOptions{}), "2 unchanged")
	s.pull(fresh, PullOptions{})
	s.recordsNothing(func() { s.push(fresh, PlanOptions{}) })

	files{"schedules/nightly.yaml": nightly + "enabled: false"}.into(t, dir)
	s.pull(dir, PullOptions{})
	expect(t, filesIn(t, dir)["schedules/nightly.yaml"], "enabled: false")

	must(t, do(s, decide.ResumeSchedule{ScheduleRef: nightlyRef}))
	s.recordsNothing(func() { s.push(fresh, PlanOptions{}) })
}

// A snapshot of the first release does not say whether a person or a file switched a schedule off.
func TestAPauseOfUnknownSourceIsNeitherLiftedNorPulledAsEnabled(t *testing.T) {
	s, dir := pausedServer(t)
	s.project().Schedule("nightly").Paused.Source = ""
	s.recordsNothing(func() { expect(t, s.push(dir, PlanOptions{}), "stays paused") })
	fresh := t.TempDir()
	s.pull(fresh, PullOptions{})
	expect(t, filesIn(t, fresh)["schedules/nightly.yaml"], "enabled: false")
	s.push(dir, PlanOptions{Resume: true})
	s.expectEnabled(true)
}

func TestAStoredSixFieldCronKeepsItsMeaning(t *testing.T) {
	s, dir := newServer(t), small.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	stored := s.project().Schedule("nightly")
	spec := stored.Spec()
	spec.Trigger.Cron, spec.Blackouts = "0 0 3 * * ?", []events.Window{{Cron: "0 0 9 * * *", DurationSecs: 60, Timezone: "UTC"}}
	must(t, s.state.Apply(s.now, &events.ScheduleUpdated{About: events.About{Project: events.DefaultProject, Schedule: "nightly"}, Spec: spec, Arming: stored.Arming}))
	s.pull(dir, PullOptions{})
	s.recordsNothing(func() { s.push(dir, PlanOptions{}) })
	c, err := Read(dir, "UTC", s.now, userfile.Vars{}, nil)
	must(t, err)
	must(t, c.CheckDialects())
	must(t, c.Err())
	expect(t, c.Warnings, "a sixth field must name a year")

	pulled := filesIn(t, dir)["schedules/nightly.yaml"]
	expect(t, s.push(files{"schedules/nightly.yaml": pulled + "description: edited"}.into(t, dir), PlanOptions{}), "1 to update")
	must(t, do(s, decide.PauseSchedule{ScheduleRef: nightlyRef}))
	must(t, do(s, decide.ResumeSchedule{ScheduleRef: nightlyRef}))
	expect(t, s.project().Schedule("nightly").NextDue, "2027-02-03 00:00")
	must(t, do(s, decide.ReplaceSchedule{ScheduleRef: nightlyRef, Draft: spec.Draft()}))

	for old, want := range map[string]string{"0 0 3": "trigger.cron", "0 0 9": "blackouts[0].cron"} {
		_, err := s.plan(files{"schedules/nightly.yaml": strings.Replace(pulled, old, "0 0 4", 1)}.into(t, dir), PlanOptions{})
		expect(t, err, want, `"0 4 * * *" or "0 0 4 * *"`)
	}
	spec.Name = "copy"
	expect(t, do(s, decide.CreateSchedule{Project: events.DefaultProject, Draft: spec.Draft()}), "a sixth field must name a year")
}

func TestResumeFiresAPastOnce(t *testing.T) {
	for _, policy := range []string{"catch_up: false", "catch_up_window_secs: 5", "max_attempts: 3\nretry_backoff_secs: 86400"} {
		s := newServer(t)
		s.push(files{"schedules/nightly.yaml": "trigger: {kind: once, at: 2027-01-04T12:01:00Z}\ntarget: {kind: profile, name: x}\nrunOn: host:gone\nrunOnFallback: none\n" + policy}.into(t, t.TempDir()), PlanOptions{})
		s.round(time.Minute, func() {})
		s.round(time.Hour, func() {})
		if _, booked := s.project().Schedule("nightly").NextRetry(); booked != strings.Contains(policy, "retry") {
			t.Fatalf("%s: a retry is booked: %v", policy, booked)
		}
		before, runs := len(s.recorded), 0
		must(t, do(s, decide.ResumeSchedule{ScheduleRef: nightlyRef}))
		for _, event := range s.recorded[before:] {
			if _, created := event.(*events.RunCreated); created {
				runs++
			}
		}
		if runs != 1 {
			t.Errorf("%s: resume made %d runs", policy, runs)
		}
	}
}
