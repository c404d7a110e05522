package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine"
	"github.com/belfry/belfry/events"
)

const simSandbox = "box"

var simSchedules = []string{"a", "b", "c", "d", "e", "f"}

// command ignores refusals: the simulated user asks for things at random.
func command[R any](c engine.Command[R]) func(*engine.Engine) {
	return func(e *engine.Engine) { _, _ = engine.Do(e, "ada", c) }
}

func (s *simulation) furnish() {
	for i, id := range []events.HostID{"ash", "birch", "cedar", simSandbox} {
		h := &simHost{simulation: s, id: id, offer: events.Offer{
			MaxWorkers: 2 + i, AllowScripts: i != 1, Labels: map[string]string{"zone": pick(s, "eu", "us")},
			Profiles: []events.ProfileOffer{{Name: "job"}, {Name: "agent", Board: true}, {Name: "launch"}},
			Crews:    []events.ProfileOffer{{Name: "pair", Workers: 2}},
			Repos:    []events.RepoOffer{{Name: "acme/api", CheckedOut: i%2 == 0, OnDemand: i == 3}},
		}}
		h.wipe()
		if s.hosts = append(s.hosts, h); id != simSandbox {
			s.send(s.round(command(engine.JoinHost{ID: id})))
			h.start()
		}
	}
	s.tick(time.Second)
	s.tick(time.Second)
	s.send(s.round(func(e *engine.Engine) {
		must(engine.Do(e, "ada", engine.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](
			`{"autonomy":{"no_host_ttl_hours":0.05,"claim_ttl_minutes":0.5},"alerts":[{"webhook":"ops"},{"profile":"job"}]}`)}))
		must(engine.Do(e, "ada", engine.SaveSandbox{Spec: parse[events.SandboxSpec](
			`{"id":"box","launcher":"launch","repos":["acme/api"],"maintenance":[{"cron":"*/10 * * * *","duration_secs":60}]}`)}))
		must(engine.Do(e, "ada", engine.SaveScript{Project: home, Name: "sim/script", Source: "true"}))
		must(engine.Do(e, "ada", s.someWorkflow()))
		for _, name := range simSchedules {
			must(engine.Do(e, "ada", engine.CreateSchedule{Project: home, Draft: s.someDraft(name)}))
		}
	}))
}

func (s *simulation) someCommand() func(*engine.Engine) {
	name, host := pick(s, simSchedules...), pick(s, s.hosts...).id
	cancel := engine.CancelRun{Project: home, Run: pick(s, append(slices.Sorted(maps.Keys(s.state.Runs)), "none")...)}
	settings := fmt.Sprintf(`{"autonomy":{"concurrency":%d,"parked_concurrency":%d,"no_host_ttl_hours":%v},"locks":{"x":%d}}`,
		pick(s, 0, 0, 1, 3), pick(s, 1, 50), pick(s, 0.02, 0.2), pick(s, 1, 2))
	switch s.IntN(24) {
	case 0, 1:
		return command(engine.CreateSchedule{Project: home, Draft: s.someDraft(name)})
	case 2, 3, 4:
		return command(engine.ReplaceSchedule{ScheduleRef: ref(name), Draft: s.someDraft(name)})
	case 5:
		return pick(s, command(engine.DeleteSchedule{ScheduleRef: ref(name)}), command(engine.PauseSchedule{ScheduleRef: ref(name)}))
	case 6, 7:
		return command(engine.ResumeSchedule{ScheduleRef: ref(name)})
	case 8, 9:
		return command(engine.TriggerSchedule{ScheduleRef: ref(name)})
	case 10, 11:
		return command(cancel)
	case 12:
		return command(engine.Backfill{ScheduleRef: ref(name), From: s.now.Add(-time.Minute), To: s.now})
	case 13:
		return command(s.someWorkflow())
	case 14, 15:
		return command(engine.RunTarget{Project: home, Target: events.Target{Kind: events.TargetWorkflow, Name: "sim/flow"}})
	case 16:
		return command(engine.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](settings)})
	case 17:
		return command(engine.DrainHost{ID: host, Drained: s.oneIn(3)})
	case 18:
		return command(engine.PauseProject{Project: home, Paused: s.oneIn(5)})
	case 19:
		return pick(s, command(engine.StopSandbox{ID: simSandbox}), command(engine.StartSandbox{ID: simSandbox}))
	case 20:
		return pick(s, command(engine.AddCard{Project: home, Spec: events.CardSpec{Title: "chore"}}), command(engine.ClaimCard{Project: home, LeaseSecs: 20}))
	case 21:
		return command(engine.SaveScript{Project: home, Name: "sim/script", Source: fmt.Sprint("echo ", s.Int())})
	case 22:
		if s.oneIn(5) {
			return command(engine.HoldFiring{Detail: "simulated"})
		}
	}
	return command(engine.ReleaseFiring{Reset: s.oneIn(6)})
}

// sometimes gives each field one chance in five.
func (s *simulation) sometimes(fields ...string) string {
	var chosen strings.Builder
	for _, field := range fields {
		if s.oneIn(5) {
			chosen.WriteString("," + field)
		}
	}
	return chosen.String()
}

func (s *simulation) someExecution() string {
	return s.sometimes(
		`"repo":"acme/api"`, `"runOn":"`+pick(s, "own", "sandbox", "host:ash", "label:zone=eu")+`"`, `"runOnFallback":"`+pick(s, "none", "any")+`"`,
		`"locks":`+pick(s, `["x"]`, `["y"]`, `["x","y"]`), pick(s, `"each_host":{"max_parallel":2}`, `"max_wait_secs":30`, `"timeout_secs":5`))
}

func (s *simulation) someDraft(name string) events.ScheduleDraft {
	soon := func() string { return s.now.Add(time.Duration(s.IntN(400)-60) * time.Second).Format(time.RFC3339) }
	fields := pick(s, `"trigger":{"kind":"interval","every_secs":10}`, `"trigger":{"kind":"interval","every_secs":47}`, once(soon()),
		`"trigger":{"kind":"cron","cron":"* * * * *","timezone":"America/New_York"}`)
	fields += "," + pick(s, `"on_overlap":"skip"`, `"on_overlap":"queue","queue_cap":2`, `"on_overlap":"parallel"`, `"on_overlap":"replace"`)
	fields += `,"target":` + pick(s, `{"kind":"profile","name":"job"}`, `{"kind":"script","name":"sim/script"}`, `{"kind":"workflow","name":"sim/flow"}`)
	fields += fmt.Sprintf(`,"max_attempts":%d,"retry_backoff_secs":%d`, pick(s, 1, 3), pick(s, 1, 25))
	return draft(name, fields+s.someExecution()+s.sometimes(
		pick(s, `"catch_up":false`, `"catch_up_window_secs":5`), `"retry_lost":true`, `"retry_backoff":"exponential"`, `"no_retry_exit_codes":[1]`,
		`"pause_after_failures":2`, `"max_runs_per_day":5`, `"expect_success_within_secs":90`, `"jitter_secs":30`, pick(s, `"enabled":false`, `"enabled":true`),
		`"blackouts":[{"cron":"*/5 * * * *","duration_secs":45}]`, pick(s, `"start_at":"`, `"end_at":"`)+soon()+`"`))
}

func (s *simulation) someWorkflow() engine.SaveWorkflow {
	steps := make([]string, 1+s.IntN(4))
	for i := range steps {
		steps[i] = fmt.Sprintf(`{"id":"s%d",%s%s`, i, pick(s, `"profile":"job"`, `"profile":"agent"`, `"crew":"pair"`, `"script":"sim/script"`), s.someExecution())
		if i > 0 && !s.oneIn(3) {
			steps[i] += fmt.Sprintf(`,"needs":["s%d"]`, s.IntN(i))
		}
		steps[i] += "}"
	}
	return engine.SaveWorkflow{Project: home, Name: "sim/flow", Spec: parse[events.WorkflowSpec](`{"steps":[` + strings.Join(steps, ",") + `]}`)}
}
