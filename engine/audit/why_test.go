package audit

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/words"
)

// story is a world whose answers make a transcript.
type story struct {
	*world
	text strings.Builder
}

// why takes a time of day, or none.
func (s *story) why(name string, when ...string) {
	q := wire.WhyQuery{Name: name}
	fmt.Fprintf(&s.text, "[%s] why %s", s.clock.Format(time.TimeOnly), name)
	for _, text := range when {
		q.At = monday(text)
		s.text.WriteString(" --at " + text)
	}
	told := both(s.world, func(a *Auditor) (wire.Story, error) { return a.Why(s.ctx, home, q) })
	fmt.Fprintf(&s.text, "\n%s\n", told.Summary)
	for _, line := range told.Lines {
		fmt.Fprintf(&s.text, "  %s  %s\n", line.At.Format(time.TimeOnly), line.Text)
		for _, detail := range line.Details {
			fmt.Fprintf(&s.text, "              %s\n", detail)
		}
	}
	for _, now := range told.Now {
		fmt.Fprintf(&s.text, "  now       %s\n", now)
	}
	s.text.WriteString("\n")
}

var ids = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

var shortIDs = regexp.MustCompile(`\(run [0-9a-f]{8}\)`)

// transcript numbers the ids, which depend on every byte of the journal, and leaves out the usual date.
func (s *story) transcript() string {
	numbers := map[string]string{}
	text := ids.ReplaceAllStringFunc(s.text.String(), func(id string) string {
		if numbers[id] == "" {
			numbers[id] = fmt.Sprintf("#%d", len(numbers)+1)
		}
		return numbers[id]
	})
	text = shortIDs.ReplaceAllString(text, "(run #)")
	return words.Retime(text, func(t time.Time) string { return strings.TrimPrefix(t.Format(time.DateTime), "2027-01-04 ") })
}

// stories start at 00:30 with one host, db1, that has 4 workers. Each has its transcript in testdata/why.
var stories = map[string]func(s *story, db1 *machine){
	"ran": func(s *story, _ *machine) {
		do(s.world, decide.SaveScript{Project: home, Name: "ops/report", Source: "date"})
		s.create("report", `"target":{"kind":"script","name":"ops/report"}`)
		s.why("report")
		s.until("01:30")
		s.why("Report", "01:00")
		s.why("report", "01:20")
		s.why("report", "00:00")
		s.why("report", "03:00")
		s.why(string(do(s.world, decide.TriggerSchedule{ScheduleRef: ref("report")})))
		s.until("01:31")
		s.why("report")
	},
	"paused": func(s *story, _ *machine) {
		s.create("hourly")
		s.until("01:30")
		do(s.world, decide.PauseSchedule{ScheduleRef: ref("hourly")})
		s.until("02:30")
		s.why("hourly")
		do(s.world, decide.ResumeSchedule{ScheduleRef: ref("hourly")})
		do(s.world, decide.PauseProject{Project: home, Paused: true})
		s.until("03:30")
		do(s.world, decide.PauseProject{Project: home})
		s.why("hourly", "01:00")
		s.why("hourly", "02:00")
		s.why("hourly", "03:00")
		do(s.world, decide.DeleteSchedule{ScheduleRef: ref("hourly")})
		s.until("04:30")
		s.why("hourly", "04:00")
	},
	"overlap": func(s *story, _ *machine) {
		s.create("skips", profile("slow"))
		s.create("queues", profile("slow"), `"on_overlap":"queue"`)
		s.create("replaces", profile("slow"), `"on_overlap":"replace"`)
		s.until("02:10")
		s.why("queues")
		s.until("02:40")
		s.why("skips", "02:00")
		s.why("queues", "02:00")
		s.why("replaces", "01:00")
	},
	"downtime": func(s *story, _ *machine) {
		s.create("catches-up")
		s.create("strict", `"catch_up":false`)
		s.until("00:45")
		s.round((*decide.Engine).Resign)
		s.downUntil("03:20", decide.Term{})
		s.until("03:30")
		s.why("catches-up", "02:00")
		s.why("catches-up", "03:00")
		s.why("strict", "03:00")
		s.clock = monday("05:30")
		s.until("05:31")
		s.why("catches-up", "04:00")
	},
	"held": func(s *story, _ *machine) {
		s.create("hourly")
		s.downUntil("00:40", decide.Term{Restored: true})
		s.until("02:10")
		s.why("hourly")
		do(s.world, decide.ReleaseFiring{Force: true})
		s.until("02:11")
		s.why("hourly", "01:00")
	},
	"waiting": func(s *story, db1 *machine) {
		web := s.host("web", 1)
		web.offer.Profiles = nil
		web.boots()
		db1.leaves()
		s.create("hourly")
		s.create("impatient", `"max_wait_secs":300`)
		s.create("nowhere", profile("unheard-of"))
		s.until("01:25")
		s.why("hourly")
		db1.boots()
		s.until("01:26")
		s.why("hourly")
		s.why("impatient")
		s.why("nowhere")
	},
	"locks": func(s *story, _ *machine) {
		s.configure(`{"autonomy":{"concurrency":1}}`)
		s.create("full", profile("slow"), cron("0 1 * * *"), `"locks":["db"]`)
		s.create("incremental", cron("15 1 * * *"), `"locks":["db"]`)
		s.create("other", cron("20 1 * * *"))
		s.until("01:30")
		s.why("incremental")
		s.why("other")
		s.until("02:31")
		s.why("incremental", "01:15")
	},
	"brakes": func(s *story, _ *machine) {
		s.configure(`{"alerts":[{"webhook":"ops","on":["failure"]}]}`)
		s.create("flaky", profile("broken"), `"max_attempts":2`, `"pause_after_failures":2`)
		s.create("fatal", profile("broken"), `"max_attempts":3`, `"no_retry_exit_codes":[3]`, cron("0 2 * * *"))
		s.create("rationed", `"max_runs_per_day":1`)
		s.create("quiet", `"blackouts":[{"cron":"30 1 * * *","duration_secs":3600}]`)
		s.until("01:00:30")
		s.why("flaky")
		s.until("01:01:10")
		do(s.world, decide.AnswerNotice{Project: home, Notice: s.posts[0].ID})
		s.why("flaky", "01:00")
		s.until("02:00:04")
		s.why("fatal")
		s.until("03:01")
		s.why("flaky", "02:00")
		s.why("flaky", "03:00")
		s.why("rationed", "02:00")
		s.why("quiet", "02:00")
	},
	"workflow": func(s *story, db1 *machine) {
		s.host("db2", 4)
		do(s.world, decide.SaveWorkflow{Project: home, Name: "ops/backup", Spec: parse[events.WorkflowSpec](`{"steps":[
			{"id":"dump","profile":"quick","each_host":{"max_parallel":1}}, {"id":"ship","needs":["dump"],"profile":"slow","runOn":"host:db1"}]}`)})
		run := do(s.world, decide.RunTarget{Project: home, Target: events.Target{Kind: events.TargetWorkflow, Name: "ops/backup"}})
		s.until("00:40")
		db1.up = false
		s.until("00:41")
		s.why(string(run))
		db1.up = true
		s.until("00:42")
		do(s.world, decide.CancelRun{Project: home, Run: run})
		s.until("00:43")
		s.why(string(run))
	},
	"pipeline": func(s *story, _ *machine) {
		run := s.runWorkflow(pipeline)
		s.until("00:30:08")
		s.why(string(run))
		s.until("00:40")
		s.why(string(run))
		s.review(run, true)
		s.until("00:50")
		s.why(string(run))
		rerun := s.rerunFailed(run)
		s.until("00:55")
		s.why(string(rerun))
	},
	"items": func(s *story, _ *machine) {
		run := s.runWorkflow(`{"steps":[{"id":"part","profile":"quick","for_each":[` + strings.Repeat(`"ok",`, 1993) + strings.Repeat(`"bad",`, 6) + `"flaky"]},
			{"id":"page","needs":["part"],"when":"failure","profile":"quick"}]}`)
		s.host("big", 2000)
		s.until("00:31")
		s.why(string(run))
		rerun := s.rerunFailed(run)
		s.until("00:32")
		s.why(string(rerun))
	},
	"cleanup": func(s *story, _ *machine) {
		run := s.runWorkflow(`{"steps":[{"id":"work","profile":"slow","for_each":[1,2,3],"max_parallel":2},{"id":"tidy","needs":["work"],"when":"always","profile":"slow"}]}`)
		for _, next := range []string{"00:31", "00:32"} {
			do(s.world, decide.CancelRun{Project: home, Run: run})
			s.until(next)
			s.why(string(run))
		}
	},
	"refused": func(s *story, _ *machine) {
		const steps = `"steps":[{"id":"gate","approval":{"timeout_secs":60}},{"id":"load","needs":["gate"],"profile":"quick"}]`
		rejected, ignored := s.runWorkflow("{"+steps+"}"), s.runWorkflow("{"+steps+"}")
		s.review(rejected, false)
		s.create("typed", flow)
		s.saveWorkflow(`{"inputs":{"env":{"type":"string","required":true}},` + steps + "}")
		s.until("01:01")
		s.why(string(rejected))
		s.why(string(ignored))
		s.why("typed")
	},
	"webhook": func(s *story, _ *machine) {
		s.create("deploy", webhook, profile("broken"), `"max_attempts":2`)
		s.create("ingest", `"trigger":{"kind":"nats","url_secret":"KEY","stream":"ORDERS","subject":"orders.*"}`)
		s.why("deploy")
		s.setSecret("KEY")
		s.why("ingest")
		s.deliver("deploy", "first", decide.Verdict{})
		s.deliver("ingest", "", decide.Verdict{})
		s.until("00:40")
		s.deliver("deploy", "second", decide.Verdict{RuledOut: true})
		s.until("00:50")
		do(s.world, decide.PauseSchedule{ScheduleRef: ref("deploy")})
		s.deliver("deploy", "third", decide.Verdict{})
		s.until("00:55")
		for _, when := range []string{"00:30", "00:35", "00:40", "00:50"} {
			s.why("deploy", when)
		}
		s.why("ingest")
	},
	"after": func(s *story, _ *machine) {
		s.create("backup", profile("slow"), cron("0 1 * * *"))
		s.create("prune", follows("backup", "success"))
		s.create("page", follows("backup", "failure"))
		s.until("01:10")
		s.why("prune")
		s.until("02:40")
		s.why("backup")
		s.why("prune", "01:00")
		do(s.world, decide.DeleteSchedule{ScheduleRef: ref("backup")})
		s.why("page")
	},
	"monitor": func(s *story, _ *machine) {
		s.create("dump", monitor)
		s.create("beat", monitor, `"trigger":{"kind":"interval","every_secs":1800}`)
		s.why("dump")
		s.until("00:40")
		s.ping("beat", events.PingSuccess)
		s.until("00:59:58")
		s.ping("dump", events.PingStart)
		s.until("01:02")
		s.why("dump")
		s.ping("dump", events.PingSuccess)
		s.until("02:05")
		s.why("dump", "02:00")
		s.until("02:59")
		s.downUntil("03:05", decide.Term{})
		s.until("03:30")
		for _, when := range []string{"01:00", "02:00", "03:00"} {
			s.why("dump", when)
		}
		for _, when := range []string{"00:40", "00:50", "01:10"} {
			s.why("beat", when)
		}
	},
	"secret": func(s *story, _ *machine) {
		s.create("upload", `"secrets":["TOKEN"]`)
		s.until("01:01")
		s.why("upload")
	},
	"cards": func(s *story, _ *machine) {
		s.configure(`{"budget":{"daily_cards":3}}`)
		s.addCard(`"key":"idle"`)
		poison := s.addCard(`"key":"poison","profile":"broken","start":true,"max_attempts":2,"priority":5`)
		s.until("00:30:04")
		s.why("poison")
		s.why("idle")
		s.until("00:40")
		s.why(string(poison))
		s.retryCard(poison)
		s.until("00:50")
		s.why("poison")
		s.why(string(must(s.view.Card(s.ctx, home, poison)).Attempts[0].Run))
	},
	"skipped-need": func(s *story, _ *machine) {
		for _, name := range []string{"required", "optional"} {
			do(s.world, decide.SaveWorkflow{Project: home, Name: events.SourceName("ops/" + name), Spec: parse[events.WorkflowSpec](fmt.Sprintf(`{"steps":[
				{"id":"dump","profile":"unheard-of","optional":%t}, {"id":"prune","needs":["dump"],"profile":"quick"}]}`, name == "optional"))})
			s.create(name, `"target":{"kind":"workflow","name":"ops/`+name+`"}`)
		}
		s.until("01:01")
		s.why("required")
		s.why("optional")
	},
	"rerun": func(s *story, _ *machine) {
		id := s.create("hourly")
		s.until("01:30")
		original := events.OccurrenceID(id.ID, id.Armed, monday("01:00"))
		rerun := do(s.world, decide.TriggerSchedule{ScheduleRef: ref("hourly"), Of: &decide.Original{Run: original, DueAt: monday("01:00")}})
		s.until("01:31")
		s.why(string(rerun))
		s.why("hourly", "01:00")
	},
	"recreated": func(s *story, _ *machine) {
		s.create("skips", profile("slow"))
		s.create("queues", profile("slow"))
		s.until("01:10")
		for _, name := range []string{"skips", "queues"} {
			do(s.world, decide.DeleteSchedule{ScheduleRef: ref(name)})
		}
		s.create("skips")
		s.create("queues", `"on_overlap":"queue"`)
		s.until("02:10")
		s.why("skips")
		s.why("queues")
		s.until("02:40")
		s.why("queues")
	},
	"profiles": func(s *story, db1 *machine) {
		do(s.world, decide.CreateProject{Name: "other"})
		do(s.world, decide.JoinHost{ID: "db1", Rejoin: true, Projects: []events.ProjectName{home, "other"}})
		db1.offer.Profiles = []events.ProfileOffer{{Name: "quick", Private: true}, {Name: "theirs", Projects: []events.ProjectName{"other"}}}
		db1.boots()
		s.create("unassigned")
		s.create("theirs", profile("theirs"))
		s.until("01:01")
		s.why("unassigned")
		s.why("theirs")
	},
	"set-aside": func(s *story, _ *machine) {
		s.create("hourly")
		s.until("00:59")
		s.clock = monday("01:00:01")
		s.round(func(e *decide.Engine) {
			e.SetAside(&decide.TimerFault{Culprit: decide.Culprit{About: events.About{Project: home, Schedule: "hourly"}}, Detail: "a panic"})
		})
		s.why("hourly", "01:00")
	},
	"resumed-once": func(s *story, _ *machine) {
		s.create("once", `"trigger":{"kind":"once","at":"2027-01-04T01:00:00Z"}`, `"catch_up":false`)
		do(s.world, decide.PauseSchedule{ScheduleRef: ref("once")})
		s.until("02:00")
		do(s.world, decide.ResumeSchedule{ScheduleRef: ref("once")})
		s.until("02:01")
		s.why("once")
	},
	"backfill": func(s *story, _ *machine) {
		var steps []events.Step
		for i := range 1000 {
			steps = append(steps, events.Step{ID: events.StepID(fmt.Sprint("s", i)), Profile: "slow", Needs: []events.StepID{"s0"}[:min(i, 1)]})
		}
		do(s.world, decide.SaveWorkflow{Project: home, Name: "ops/wide", Spec: events.WorkflowSpec{Steps: steps}})
		s.create("wide", `"target":{"kind":"workflow","name":"ops/wide"}`, `"on_overlap":"parallel"`)
		runs := do(s.world, decide.Backfill{ScheduleRef: ref("wide"), From: monday("2027-01-03T01:00:00Z"), To: monday("2027-01-03T07:00:00Z")})
		s.until("00:31")
		s.why(string(runs[len(runs)-1].Run))
	},
	"edited-while-paused": func(s *story, _ *machine) {
		s.create("hourly")
		do(s.world, decide.PauseSchedule{ScheduleRef: ref("hourly")})
		s.until("00:45")
		// This is what a push records for a schedule that a person paused.
		s.edit("hourly", `"enabled":false`, `"max_attempts":2`)
		s.until("01:30")
		s.why("hourly", "01:00")
	},
	"slow-start": func(s *story, db1 *machine) {
		s.create("hourly")
		db1.startDelay = 40 * time.Second
		s.downUntil("01:10", decide.Term{})
		s.until("01:12")
		s.why("hourly")
	},
	"calendar": func(s *story, db1 *machine) {
		db1.leaves()
		s.create("never", cron("0 0 31 2 *"))
		s.create("later", `"start_at":"2027-02-01T00:00:00Z"`)
		s.create("gap", `"trigger":{"kind":"cron","cron":"30 2 * * *","timezone":"Europe/Paris"}`)
		s.why("never")
		s.why("later", "01:00")
		s.why("gap", "2027-03-28T01:30:00Z")
		db1.boots()
		s.clock = s.clock.Add(17500 * time.Millisecond)
		s.create("once", `"trigger":{"kind":"once","at":"2026-12-01T00:00:00Z"}`)
		s.create("grid", `"trigger":{"kind":"interval","every_secs":600}`)
		s.until("00:45")
		s.why("once")
		s.why("grid", "00:40")
		s.edit("grid")
		s.why("grid")
	},
	"host-schedule": func(s *story, db1 *machine) {
		save := func(command decide.SaveHostSchedule) events.HostScheduleID {
			command.Host = "db1"
			return do(s.world, command).Spec.ID
		}
		id := save(decide.SaveHostSchedule{Profile: new(events.ProfileName("quick")), Cron: new("0 2-9 * * *"), Dir: new("/srv")})
		s.why("db1/quick")
		s.until("01:00")
		db1.fired(id, "01:00", events.OutcomeStarted)
		s.until("01:30")
		s.why("quick")
		s.why(string(id), "01:15")
		db1.leaves()
		s.until("04:30")
		s.why("quick", "02:00")
		save(decide.SaveHostSchedule{HostScheduleRef: decide.HostScheduleRef{ID: id}, Enabled: new(false)})
		s.until("05:30")
		s.why("quick")
		db1.boots()
		db1.fired(id, "02:00", events.OutcomeRefusedCap)
		db1.reports(hostproto.Report{Missed: &events.HostMiss{ID: id, Count: 2, From: monday("03:00"), To: monday("04:00")}})
		db1.fired(id, "05:00", events.OutcomeStarted)
		s.until("06:30")
		for _, tick := range []string{"02:00", "03:00", "05:00", "06:00"} {
			s.why("quick", tick)
		}
	},
}

func TestWhy(t *testing.T) {
	t.Parallel()
	for name, play := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &story{world: newWorld(t, "00:30")}
			play(s, s.host("db1", 4))
			golden(t, "testdata/why/"+name+".txt", s.transcript())
			checkSubjects(s.world)
			if v := both(s.world, func(a *Auditor) (wire.Verification, error) { return a.Verify(s.ctx, wire.VerifyQuery{}) }); !v.OK || v.Head != s.last.Head {
				t.Errorf("the journal does not verify: %+v", v)
			}
		})
	}
}

func TestWhyKeepsToItsProjectAndOutlivesATrim(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	do(w, decide.CreateProject{Name: "other"})
	w.create("hourly")
	w.until("01:30")
	run := must(w.Why(w.ctx, home, wire.WhyQuery{Name: "hourly"})).Run
	if told := must(w.Why(w.ctx, home, wire.WhyQuery{Name: string(run[:8])})); told.Run != run {
		t.Errorf("the start of an id gives %+v", told)
	}
	for _, name := range []string{"hourly", string(run), string(run[:8]), "", "\x00", "a/b"} {
		if _, err := w.Why(w.ctx, "other", wire.WhyQuery{Name: name}); !wire.Is(err, events.NotFound) {
			t.Errorf("%q in another project gives %v", name, err)
		}
	}

	w.trim()
	w.until("02:30")
	for when, want := range map[string][2]string{"01:00": {"succeeded on db1", "is not in the history"}, "02:00": {"succeeded on db1", "succeeded on db1"}} {
		for i, a := range []*Auditor{w.Auditor, w.offline()} {
			if told := must(a.Why(w.ctx, home, wire.WhyQuery{Name: "hourly", At: monday(when)})); !strings.Contains(told.Summary, want[i]) {
				t.Errorf("auditor %d says of %s: %s", i, when, told.Summary)
			}
		}
	}

	w.edit("hourly", cron("0 6 * * *"))
	try(w.history.DropBefore(w.ctx, monday("02:15")))
	for _, a := range []*Auditor{w.Auditor, w.offline()} {
		if told := must(a.Why(w.ctx, home, wire.WhyQuery{Name: "hourly", At: monday("01:00")})); !strings.Contains(told.Summary, "no longer known") {
			t.Errorf("of a definition that was trimmed away: %s", told.Summary)
		}
	}
}

// The amount of a jitter comes from the schedule's id, so it cannot be in a transcript.
func TestWhyExplainsJitter(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	fireAt := w.create("spread", `"jitter_secs":3000`).FireAt()
	w.until("01:00")
	if told := must(w.Why(w.ctx, home, wire.WhyQuery{Name: "spread"})); !strings.Contains(told.Summary, "fires at "+words.Clock(fireAt)+", because of its jitter") {
		t.Errorf("while it waits: %s", told.Summary)
	}
	w.until("01:55")
	told := must(w.Why(w.ctx, home, wire.WhyQuery{Name: "spread", At: fireAt}))
	if strings.Contains(told.Summary, "late") || !strings.HasPrefix(told.Lines[0].Details[0], "Its jitter delay") {
		t.Errorf("afterwards: %+v", told)
	}
	w.edit("spread")
	if after := must(w.Why(w.ctx, home, wire.WhyQuery{Name: string(told.Run)})); indented(after.Lines) != indented(told.Lines) {
		t.Errorf("with its jitter taken away: %+v", after)
	}
}
