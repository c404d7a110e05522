package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// busyWorld has fires, skips, queues, retries, locks and downtime.
func busyWorld(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	w.host("db2", 1).leaves()
	w.create("hourly")
	w.create("paris", `"trigger":{"kind":"cron","cron":"0 3 * * *","timezone":"Europe/Paris"}`)
	w.create("skips", profile("slow"), cron("5 * * * *"))
	w.create("queues", profile("slow"), cron("10 * * * *"), `"on_overlap":"queue"`, `"queue_cap":1`, `"locks":["db"]`)
	w.create("locked", cron("20 1 * * *"), `"locks":["db"]`)
	w.create("flaky", profile("broken"), cron("30 1 * * *"), `"max_attempts":2`)
	w.until("03:15")
	w.downUntil("06:30", decide.Term{})
	w.until("07:01")
	return w
}

func verified(t *testing.T, export string, head ...string) wire.Verification {
	t.Helper()
	return must(opened(t, export).Verify(t.Context(), wire.VerifyQuery{Head: strings.Join(head, "")}))
}

func TestVerifyNamesTheFirstCommitThatWasChangedDroppedRepeatedOrMoved(t *testing.T) {
	w := busyWorld(t)
	whole := w.exported(wire.ExportQuery{})
	opening, rest, _ := strings.Cut(whole, "\n")
	var commits []string
	for raw := range journal.ScanMessages(strings.NewReader(rest)) {
		commits = append(commits, string(raw))
	}
	if v := verified(t, whole); !v.OK || v.Head != w.last.Head || v.Occurrences < 20 || v.Dispatches < 10 {
		t.Fatalf("the whole export gives %+v", v)
	}
	if v := verified(t, "\ufeff"+strings.TrimSpace(strings.ReplaceAll(whole, "\n", "\r\n\r\n"))); !v.OK || v.Head != w.last.Head {
		t.Errorf("as an editor saves it, it gives %+v", v)
	}
	for _, i := range []int{0, 7, len(commits) / 2, len(commits) - 2, len(commits) - 1} {
		seq, last := uint64(i+1), i == len(commits)-1
		changed := func(old, next string) []string {
			return slices.Concat(commits[:i], []string{strings.Replace(commits[i], old, next, 1)}, commits[i+1:])
		}
		for name, c := range map[string]struct {
			commits []string
			want    uint64
		}{
			"an event changed": {changed(`{"type":"`, `{"type":"x`), seq},
			// The next commit is the first to disagree with it.
			"its header changed": {changed(`"writer":"ash"`, `"writer":"eve"`), map[bool]uint64{false: seq + 1, true: seq}[last]},
			"dropped":            {slices.Concat(commits[:i], commits[i+1:]), seq},
			"repeated":           {slices.Concat(commits[:i+1], commits[i:]), seq + 1},
			"moved to the start": {slices.Concat(commits[i:i+1], commits[:i], commits[i+1:]), min(uint64(i), 1)},
			"cut in the middle":  {slices.Concat(commits[:i], []string{commits[i][:len(commits[i])-20]}), seq},
		} {
			v := verified(t, opening+"\n"+strings.Join(c.commits, ""))
			if c.want != 0 && (v.OK || v.Violations[0].Commit != c.want || v.Violations[0].Rule != check.Chain) {
				t.Errorf("commit %d %s: %+v, want commit %d", seq, name, v.Violations, c.want)
			}
		}
	}
}

// forged is a journal that can be changed and then sealed afresh, as by a faulty engine.
type forged struct {
	commits []history.Commit
	// at is the commit that find last found.
	at *history.Commit
}

func forge(w *world) *forged {
	f := new(forged)
	for commit, err := range history.Commits(w.ctx, w.log, events.Head{}) {
		f.commits = append(f.commits, must(commit, err))
	}
	return f
}

// find returns a schedule's nth event of a type, from zero.
func find[E events.Event](f *forged, schedule events.ScheduleName, nth int) E {
	for i := range f.commits {
		for _, event := range f.commits[i].Events {
			if e, is := event.(E); is && e.Concerns().Schedule == schedule {
				nth--
				if nth < 0 {
					f.at = &f.commits[i]
					return e
				}
			}
		}
	}
	panic("there is no such event")
}

// put replaces an event of the commit in hand with any number of others.
func (f *forged) put(old events.Event, next ...events.Event) {
	i := slices.Index(f.at.Events, old)
	f.at.Events = slices.Replace(f.at.Events, i, i+1, next...)
}

func (f *forged) dropRun(id events.RunID) {
	for i := range f.commits {
		f.commits[i].Events = slices.DeleteFunc(f.commits[i].Events, func(e events.Event) bool { return e.Concerns().Run == id })
	}
}

func (f *forged) sealed() string {
	var export bytes.Buffer
	var head events.Head
	for _, commit := range f.commits {
		sealed, messages := journal.Seal(head, commit.At, commit.Writer, encode(commit.Events))
		export.Write(messages[0].Raw)
		head = sealed.Head
	}
	return export.String()
}

func TestVerifyFindsEachKindOfBrokenPromise(t *testing.T) {
	w := busyWorld(t)
	beforeDispatch := func(events ...events.Event) func(*forged) {
		return func(f *forged) { e := findDispatch(f); f.put(e, append(events, e)...) }
	}
	db1 := events.About{Host: "db1"}
	offer := func(change func(*events.Offer)) func(*forged) {
		changed := w.hosts["db1"].offer
		change(&changed)
		return beforeDispatch(&events.HostOffered{About: db1, Offer: changed})
	}
	beforeFire := func(event events.Event) func(*forged) {
		return func(f *forged) { e := find[*events.RunCreated](f, "hourly", 0); f.put(e, event, e) }
	}
	hourly := events.About{Project: home, Schedule: "hourly"}
	early := tidyFired("00:05", "00:10")
	early.FiredAt = early.FiredAt.Add(-time.Millisecond)
	findsForgeries(t, w, []forgery{
		{check.NeverTwice, "is settled again", func(f *forged) {
			again := *find[*events.RunCreated](f, "hourly", 0)
			e := find[*events.RunFinished](f, "hourly", 0)
			f.put(e, e, &again)
		}},
		{check.NeverTwice, "created while it is going", func(f *forged) { e := find[*events.RunCreated](f, "hourly", 0); f.put(e, e, e) }},
		{check.NeverTwice, "could not tell a repeat", func(f *forged) { find[*events.RunSkipped](f, "skips", 0).Run = "another" }},
		{check.NeverTwice, "no host has refused", func(f *forged) { e := findDispatch(f); f.put(e, e, e) }},
		{check.NeverTwice, "was not booked", func(f *forged) {
			f.put(find[*events.RetryBooked](f, "flaky", 0))
			find[*events.RunCreated](f, "flaky", 1)
		}},
		{check.NeverTwice, "before the restore", func(f *forged) { e := findDispatch(f); f.put(e, &events.DispatchRecalled{OfDispatch: e.OfDispatch}, e) }},
		{check.NeverTwice, "fired the tick", func(f *forged) {
			tick := func(run events.RunID) events.Event {
				return &events.HostScheduleFired{About: events.About{Project: home, Host: "db1", Run: run}, HostFire: events.HostFire{ID: "tidy", DueAt: monday("01:00")}}
			}
			beforeDispatch(tick("one"), tick("two"))(f)
		}},

		{check.Accounted, "no record of the occurrence due at 2027-01-04T01:00:00Z, before", func(f *forged) {
			f.dropRun(find[*events.RunCreated](f, "hourly", 0).Run)
			find[*events.RunCreated](f, "hourly", 0)
		}},
		{check.Accounted, "the calendar gives 2027-01-04T02:00:00Z", func(f *forged) { find[*events.RunCreated](f, "hourly", 0).NextDue = monday("03:00") }},
		{check.Accounted, "the calendar gives 2027-01-05T02:00:00Z", func(f *forged) { find[*events.RunCreated](f, "paris", 0).NextDue = monday("2027-01-06T02:00:00Z") }},
		{check.Accounted, "the calendar gives 2027-01-04T01:00:00Z", func(f *forged) { find[*events.ScheduleCreated](f, "hourly", 0).NextDue = time.Time{} }},
		// An hour is what other zone data could explain, but the leader's data is this machine's.
		{check.Accounted, "the calendar gives 2027-01-05T02:00:00Z", func(f *forged) { find[*events.RunCreated](f, "paris", 0).NextDue = monday("2027-01-05T03:00:00Z") }},
		{check.Accounted, "no record of the tick at 2027-01-04T00:10:00Z", beforeDispatch(tidySaved, tidyFired("00:05", "00:10"), tidyFired("00:15", "00:20"))},
		{check.Accounted, "are recorded as missed", func(f *forged) { find[*events.ScheduleMissed](f, "hourly", 0).Count++ }},
		{check.Accounted, "deleted with no record", beforeFire(&events.ScheduleDeleted{About: hourly})},
		{check.Accounted, "the leader was at work", func(f *forged) {
			f.dropRun(find[*events.RunCreated](f, "paris", 0).Run)
			f.at = &f.commits[len(f.commits)-1]
		}},

		{check.OnlyWhenDue, "settled early", func(f *forged) { find[*events.RunCreated](f, "hourly", 0); f.at.At = f.at.At.Add(-time.Second) }},
		{check.OnlyWhenDue, "while its project was paused", beforeFire(&events.ProjectPaused{About: events.About{Project: home}})},
		{check.OnlyWhenDue, "early by its own clock", beforeDispatch(early)},
		{check.OnlyWhenDue, "while firing was held", beforeFire(&events.FiringHeld{})},

		{check.Overlap, "begins while another is going", func(f *forged) {
			e := find[*events.RunSkipped](f, "skips", 0)
			f.put(e, &events.RunCreated{About: e.About, Cause: events.CauseSchedule, Attempt: 1, DueAt: e.DueAt, NextDue: e.NextDue})
		}},
		{check.Overlap, "under policy queue", func(f *forged) { find[*events.RunCreated](f, "queues", 1).Queued = "" }},
		{check.Overlap, "at its cap", func(f *forged) {
			e := find[*events.RunCreated](f, "queues", 1)
			more := *e
			more.Run, more.Cause = "another", events.CauseManual
			f.put(e, e, &more)
		}},
		{check.Overlap, "is skipped for overlap", func(f *forged) {
			e := find[*events.RunCreated](f, "hourly", 0)
			f.put(e, &events.RunSkipped{About: e.About, DueAt: e.DueAt, NextDue: e.NextDue, Reason: events.SkipOverlap})
		}},
		{check.Overlap, "holder 2 of lock db", func(f *forged) { find[*events.RunCreated](f, "locked", 0).Queued = "" }},

		{check.Eligible, "is offline", func(f *forged) { findDispatch(f).Host = "db2" }},
		{check.Eligible, "not in the fleet", func(f *forged) { findDispatch(f).Host = "stranger" }},
		{check.Eligible, "is draining", beforeDispatch(&events.HostDrained{About: db1, Drained: true})},
		{check.Eligible, "does not serve", beforeDispatch(&events.HostJoined{About: db1, Projects: []events.ProjectName{"other"}})},
		{check.Eligible, "does not offer", offer(func(o *events.Offer) { o.Profiles = nil })},
		{check.Eligible, "for other projects", offer(func(o *events.Offer) {
			o.Profiles = []events.ProfileOffer{{Name: "quick", Projects: []events.ProjectName{"other"}}}
		})},
		{check.Eligible, "has not said which", beforeDispatch(&events.HostJoined{About: db1, Projects: []events.ProjectName{home, "other"}},
			&events.HostOffered{About: db1, Offer: events.Offer{MaxWorkers: 4, Profiles: []events.ProfileOffer{{Name: "quick", Private: true}}}})},
		{check.Eligible, "has refused such work", func(f *forged) {
			e := findDispatch(f)
			again := *e
			again.Dispatch = events.NewDispatchID(e.Run, e.Step, 1, 2)
			f.put(e, e, &events.StepRefused{OfDispatch: e.OfDispatch, WorkOnly: true, AskAgainAt: monday("01:10")}, &again)
		}},
		{check.Eligible, "workers busy", offer(func(o *events.Offer) { o.MaxWorkers = 0 })},
		{check.Eligible, "ruled out by runOn", func(f *forged) {
			find[*events.ScheduleCreated](f, "hourly", 0).Spec.RunOn = "label:a=b"
			findDispatch(f)
		}},
		{check.Eligible, "nor can clone", func(f *forged) { find[*events.ScheduleCreated](f, "hourly", 0).Spec.Repo = "acme/api"; findDispatch(f) }},

		{check.Coherent, "there is no live run", func(f *forged) { e := find[*events.RunFinished](f, "hourly", 0); f.put(e, e, e) }},
	})
}

// forgery breaks a rule in the commit that it found last.
type forgery struct {
	rule  wire.Rule
	says  string
	plant func(*forged)
}

func findsForgeries(t *testing.T, w *world, all []forgery) {
	t.Helper()
	for _, c := range all {
		f := forge(w)
		c.plant(f)
		v := verified(t, f.sealed())
		if v.OK || v.Violations[0].Rule != c.rule || v.Violations[0].Commit != f.at.Seq || !strings.Contains(v.Violations[0].Message, c.says) {
			t.Errorf("want %s in commit %d, saying %q; got %v", c.rule, f.at.Seq, c.says, v.Violations[:min(1, len(v.Violations))])
		}
	}
}

var tidySaved = &events.HostScheduleSaved{About: events.About{Project: home, Host: "db1"}, Spec: events.HostScheduleSpec{ID: "tidy", Enabled: true}}

func tidyFired(tick, next string) *events.HostScheduleFired {
	return &events.HostScheduleFired{
		About:    events.About{Project: home, Host: "db1", Run: events.RunID(tick)},
		HostFire: events.HostFire{ID: "tidy", DueAt: monday(tick), FiredAt: monday(tick), NextRunAt: monday(next)},
	}
}

func TestAHostMustAccountForTheTickThatItPromised(t *testing.T) {
	w := busyWorld(t)
	w.until("07:03")
	w.create("later")
	db1 := events.About{Project: home, Host: "db1"}
	for name, c := range map[string]struct {
		then []events.Event
		lost bool
	}{
		"silence while its clock goes on": {nil, true},
		"recorded as missed":              {[]events.Event{&events.HostScheduleMissed{About: db1, HostMiss: events.HostMiss{ID: "tidy", Count: 1, From: monday("00:10"), To: monday("00:10")}}}, false},
		"dropped from a full outbox":      {[]events.Event{tidyFired("00:15", "00:20"), &events.HostShed{About: db1, Shed: events.Shed{Results: 1}}}, false},
		"edited on the host":              {[]events.Event{tidyFired("00:15", "00:20"), tidySaved}, false},
	} {
		f := forge(w)
		e := findDispatch(f)
		f.put(e, slices.Concat([]events.Event{e, tidySaved, tidyFired("00:05", "00:10")}, c.then)...)
		if v := verified(t, f.sealed()); v.OK == c.lost {
			t.Errorf("%s: %v", name, v.Violations)
		}
	}
}

// The released version ran a step whose need was skipped, and overlapped a deleted schedule's run.
func TestOnlyNewJournalsAreHeldToNewRules(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	do(w, decide.SaveWorkflow{Project: home, Name: "ops/backup", Spec: parse[events.WorkflowSpec](`{"steps":[
		{"id":"dump","profile":"unheard-of","optional":true}, {"id":"prune","needs":["dump"],"profile":"quick"}]}`)})
	w.create("backup", `"target":{"kind":"workflow","name":"ops/backup"}`, cron("0 1 * * *"))
	w.create("twice", profile("slow"))
	w.until("01:10")
	do(w, decide.DeleteSchedule{ScheduleRef: ref("twice")})
	w.create("twice", `"on_overlap":"parallel"`)
	w.until("02:10")
	f := forge(w)
	find[*events.WorkflowSaved](f, "", 0).Steps[0].Optional = false
	find[*events.ScheduleCreated](f, "twice", 1).Spec.OnOverlap = events.OverlapSkip
	v := verified(t, f.sealed())
	for i, want := range []string{"which it needs, was skipped", "step dump was not done", "begins while another is going"} {
		if len(v.Violations) != 3 || !strings.Contains(v.Violations[i].Message, want) {
			t.Fatalf("want %q in %v", want, v.Violations)
		}
	}
	find[*events.LeaderElected](f, "", 0).Rules = 0
	if v := verified(t, f.sealed()); !v.OK {
		t.Errorf("as the released version's journal, it gives %v", v.Violations)
	}
}

func findDispatch(f *forged) *events.StepDispatched {
	return find[*events.StepDispatched](f, "hourly", 0)
}

func TestOtherZoneRulesAreReportedAndAreNoViolation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "2027-03-20T00:30:00Z")
	for name, text := range map[string]string{"daily": "0 9 * * *", "gap": "30 1 * * *", "weekly": "0 6 * * 1"} {
		w.create(name, `"trigger":{"kind":"cron","cron":"`+text+`","timezone":"Europe/London"}`)
	}
	w.until("2027-04-01T00:00:00Z")
	w.downUntil("2027-04-05T12:00:00Z", decide.Term{})
	// Reykjavik keeps London's winter time all year, so this is how the journal would read had summer time been abolished since.
	f := forge(w)
	for _, name := range []events.ScheduleName{"daily", "gap", "weekly"} {
		find[*events.ScheduleCreated](f, name, 0).Spec.Trigger.Timezone = "Atlantic/Reykjavik"
	}
	if v := verified(t, f.sealed()); !v.OK || len(v.ZoneChanges) != 1 || v.ZoneChanges[0].Zone != "Atlantic/Reykjavik" {
		t.Errorf("it gives %v and %+v", v.Violations, v.ZoneChanges)
	}
}

func TestAnEarlierHeadProvesThatNothingBeforeItWasRewritten(t *testing.T) {
	w := busyWorld(t)
	earlier := w.last.Head
	shorter := w.exported(wire.ExportQuery{})
	w.until("08:01")
	for _, head := range []string{FormatHead(earlier), " " + strings.ToUpper(earlier.Hash.String()) + "\n"} {
		if v := must(w.Verify(w.ctx, wire.VerifyQuery{Head: head})); !v.OK || v.Held != earlier.Seq {
			t.Errorf("head %q gives %+v", head, v)
		}
	}
	f := forge(w)
	find[*events.ScheduleCreated](f, "hourly", 0).By = "someone else"
	if v := verified(t, f.sealed()); !v.OK {
		t.Errorf("without a head, a journal sealed afresh gives %v", v.Violations)
	}
	if v := verified(t, f.sealed(), FormatHead(earlier)); v.OK || v.Violations[0].Commit != earlier.Seq {
		t.Errorf("with one, it gives %+v", v)
	}
	if v := verified(t, shorter, FormatHead(w.last.Head)); v.OK || v.Violations[0].Commit != earlier.Seq+1 {
		t.Errorf("a journal that lost its end gives %+v", v)
	}
	if _, err := w.Verify(w.ctx, wire.VerifyQuery{Head: "12:abc"}); !wire.Is(err, events.Invalid) {
		t.Errorf("a mistyped head gives %v", err)
	}
}

func TestATrimmedJournalVerifiesFromItsBaseLiveExportedAndBackedUp(t *testing.T) {
	w := busyWorld(t)
	dropped := w.last.Head
	w.until("07:11")
	w.trim()
	base := w.last.Seq
	if v := verified(t, w.exported(wire.ExportQuery{})); !v.OK || v.Head != w.last.Head {
		t.Errorf("with nothing after the base: %+v", v)
	}
	w.until("10:01")
	var backup bytes.Buffer
	try(journal.WriteBackup(w.ctx, &backup, w.log, must(w.log.OpenOutput(w.ctx))))
	stream := must(FromStream(strings.NewReader(w.exported(wire.ExportQuery{}))))
	for i, a := range []*Auditor{w.Auditor, w.offline(), opened(t, backup.String()), stream} {
		if v := must(a.Verify(w.ctx, wire.VerifyQuery{})); !v.OK || v.Base != base || v.Head != w.last.Head || v.Dispatches == 0 {
			t.Errorf("auditor %d finds %+v", i, v)
		}
	}
	if told := must(opened(t, backup.String()).Why(w.ctx, home, wire.WhyQuery{Name: "hourly"})); !strings.Contains(told.Summary, "10:00:00 UTC succeeded") {
		t.Errorf("the backup says: %s", told.Summary)
	}
	for _, got := range []string{
		refusal(w.Verify(w.ctx, wire.VerifyQuery{Head: FormatHead(dropped)})),
		refusal(w.Replay(w.ctx, home, wire.ReplayQuery{At: monday("02:00")})),
		refusal(w.offline().Replay(w.ctx, home, wire.ReplayQuery{At: monday("02:00")})),
	} {
		if !strings.Contains(got, "has been trimmed") {
			t.Errorf("asking about the trimmed part gives %s", got)
		}
	}
}

func TestFilesThatCannotBeVerifiedAreRefusedClearly(t *testing.T) {
	for contents, want := range map[string]string{
		"":                          "neither a whole export",
		`{"type":"run.created"}`:    "with `belfry audit export` and no filter",
		"PK\x03\x04 cut short":      "nor a whole backup",
		`{"export":2,"other":true}`: "upgrade belfry",
	} {
		path := filepath.Join(t.TempDir(), "file")
		try(os.WriteFile(path, []byte(contents), 0o600))
		if got := refusal(Open(path)); !strings.Contains(got, want) {
			t.Errorf("%q gives %s", contents, got)
		}
	}
}

// Every later version must read this file.
func TestAnExportOfFormat1StillVerifies(t *testing.T) {
	const path = "testdata/export-1.jsonl"
	if _, err := os.Stat(path); err != nil && *update {
		w := newWorld(t, "00:30")
		w.host("db1", 4)
		w.create("flaky", profile("broken"), `"max_attempts":2`)
		w.trim()
		w.until("01:30")
		try(os.WriteFile(path, []byte(w.exported(wire.ExportQuery{})), 0o644))
	}
	if v := verified(t, string(must(os.ReadFile(path)))); !v.OK || v.Base == 0 || v.Dispatches != 2 {
		t.Errorf("it gives %+v", v)
	}
}

// The first release wrote this one. It ran a step whose need was skipped, overlapped a deleted schedule's run, and reran with a new due time.
func TestAJournalOfTheFirstReleaseVerifiesAndIsExplained(t *testing.T) {
	file := opened(t, string(must(os.ReadFile("testdata/released.jsonl"))))
	if v := must(file.Verify(t.Context(), wire.VerifyQuery{})); !v.OK || v.Dispatches != 4 {
		t.Errorf("it gives %+v", v)
	}
	if told := must(file.Why(t.Context(), home, wire.WhyQuery{Name: "backup"})); !strings.Contains(told.Summary, "succeeded on local") {
		t.Errorf("why says: %s", told.Summary)
	}
}
