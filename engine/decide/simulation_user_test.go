package decide_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const simSandbox = "box"

// simNames has two more, which only a rename gives.
var (
	simNames     = []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	simSchedules = simNames[:6]
)

// command ignores refusals: the simulated user asks for things at random.
func command[R any](c decide.Command[R]) func(*decide.Engine) { return commandBy("ada", c) }

func commandBy[R any](by events.Actor, c decide.Command[R]) func(*decide.Engine) {
	return func(e *decide.Engine) { _, _ = decide.Do(e, by, c) }
}

func (s *simulation) furnish() {
	for i, id := range []events.HostID{"ash", "birch", "cedar", simGuestHost, simSandbox} {
		h := &simHost{simulation: s, id: id, offer: events.Offer{
			Level: hostproto.Level, MaxWorkers: 2 + i, AllowScripts: i != 1, Labels: map[string]string{"zone": pick(s, "eu", "us")},
			Profiles: []events.ProfileOffer{{Name: "job", Private: true}, {Name: "agent", Board: true}, {Name: "launch"}},
			Crews:    []events.ProfileOffer{{Name: "pair", Workers: 2}},
			Repos:    []events.RepoOffer{{Name: "acme/api", CheckedOut: i%2 == 0, OnDemand: id == simSandbox}},
		}}
		h.wipe()
		s.hosts = append(s.hosts, h)
		if id != simSandbox && id != simGuestHost {
			s.send(s.round(command(decide.JoinHost{ID: id})))
		}
		if id != simSandbox {
			h.start()
		}
	}
	s.tick(time.Second)
	s.tick(time.Second)
	s.send(s.round(func(e *decide.Engine) {
		must(decide.Do(e, "ada", decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](
			`{"autonomy":{"no_host_ttl_hours":0.05,"claim_ttl_minutes":0.5},"alerts":[{"webhook":"ops","remind_every_secs":60},{"profile":"job"},{"pagerduty":"PAGER"}]}`)}))
		must(decide.Do(e, "ada", decide.SaveSandbox{Spec: parse[events.SandboxSpec](
			`{"id":"box","launcher":"launch","repos":["acme/api"],"maintenance":[{"cron":"*/10 * * * *","duration_secs":60}]}`)}))
		must(decide.Do(e, "ada", decide.SaveScript{Project: home, Name: "sim/script", Source: "true"}))
		must(decide.Do(e, "ada", s.someWorkflow()))
		for _, name := range simSchedules {
			must(decide.Do(e, "ada", decide.CreateSchedule{Project: home, Draft: s.someDraft(name)}))
		}
	}))
}

func (s *simulation) someCommand() func(*decide.Engine) {
	if s.oneIn(5) {
		return s.someCardCommand()
	}
	if s.oneIn(25) {
		return s.someCredentialCommand()
	}
	if s.oneIn(15) {
		return s.someUpkeepCommand()
	}
	name, host := pick(s, simSchedules...), pick(s, s.hosts...).id
	cancel := decide.CancelRun{Project: home, Run: pick(s, append(slices.Sorted(maps.Keys(s.state.Runs)), "none")...)}
	settings := fmt.Sprintf(`{"autonomy":{"concurrency":%d,"parked_concurrency":%d,"no_host_ttl_hours":%v},"locks":{"x":%d}}`,
		pick(s, 0, 0, 1, 3), pick(s, 1, 50), pick(s, 0.02, 0.2), pick(s, 1, 2))
	switch s.IntN(28) {
	case 0, 1:
		return command(decide.CreateSchedule{Project: home, Draft: s.someDraft(name)})
	case 2, 3, 4:
		return command(decide.ReplaceSchedule{ScheduleRef: ref(name), Draft: s.someDraft(name)})
	case 5:
		return pick(s, command(decide.DeleteSchedule{ScheduleRef: ref(name)}), command(decide.PauseSchedule{ScheduleRef: ref(name)}))
	case 27:
		if s.oneIn(2) {
			return command(decide.RenameSchedule{ScheduleRef: ref(name), To: events.ScheduleName(pick(s, simNames...))})
		}
	case 6, 7:
		return command(decide.ResumeSchedule{ScheduleRef: ref(name)})
	case 8, 9:
		return command(decide.TriggerSchedule{ScheduleRef: ref(name)})
	case 10, 11:
		return command(cancel)
	case 12:
		return command(decide.Backfill{ScheduleRef: ref(name), From: s.now.Add(-time.Minute), To: s.now})
	case 13:
		return command(s.someWorkflow())
	case 14, 15:
		return command(decide.RunTarget{Project: home, Target: events.Target{Kind: events.TargetWorkflow, Name: "sim/flow"}})
	case 16:
		return command(decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](settings)})
	case 17:
		return command(decide.DrainHost{ID: host, Drained: s.oneIn(3)})
	case 18:
		return command(decide.PauseProject{Project: home, Paused: s.oneIn(5)})
	case 19:
		return pick(s, command(decide.StopSandbox{ID: simSandbox}), command(decide.StartSandbox{ID: simSandbox}))
	case 20:
		return s.someCardCommand()
	case 21:
		return command(decide.SaveScript{Project: home, Name: "sim/script", Source: fmt.Sprint("echo ", s.Int())})
	case 23, 24:
		return command(s.someAnswer())
	case 25, 26:
		return command(s.someRerun())
	case 22:
		if s.oneIn(5) {
			return command(decide.HoldFiring{Detail: "simulated"})
		}
	}
	return command(decide.ReleaseFiring{Reset: s.oneIn(6)})
}

func (s *simulation) someCardCommand() func(*decide.Engine) {
	spec := events.CardSpec{
		Title: "chore", Profile: pick[events.ProfileName](s, "agent", "agent", "job"), Repo: pick[events.RepoName](s, "", "acme/api"),
		Priority: s.IntN(3), MaxAttempts: s.IntN(3), RetryBackoffSecs: s.IntN(3), Start: s.oneIn(2),
	}
	live := pick(s, append(slices.Sorted(maps.Keys(s.state.Projects[home].Cards)), "none")...)
	switch n := s.IntN(12); {
	case n == 0:
		return command(decide.ClaimCard{Project: home, LeaseSecs: 20})
	case n < 4:
		return command(decide.CloseCard{Project: home, Card: live, Status: pick(s, events.CardCancelled, events.CardCancelled, events.CardDropped, events.CardDone)})
	case n < 6 && len(s.closed) > 0:
		return command(decide.NewRetryCard(*s.closed[pick(s, slices.Sorted(maps.Keys(s.closed))...)], s.state.Position.Seq))
	case n == 7:
		scope := events.SilenceScope{Schedule: events.ScheduleName(pick(s, "", pick(s, simSchedules...)))}
		return command(decide.Silence{Project: home, Draft: events.SilenceDraft{SilenceScope: scope, ForSecs: 1 + s.IntN(60), Reason: "simulated"}})
	case n == 6:
		budget := fmt.Sprintf(`{"budget":{"daily_cost":%d,"daily_cards":%d}}`, pick(s, 0, 0, 9), pick(s, 0, 0, 12))
		return command(decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](budget)})
	}
	return command(decide.AddCard{Project: home, Spec: spec})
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
		pick(s, `"catch_up":false`, `"catch_up_window_secs":5`), `"retry_lost":true`, `"expect_duration_secs":3`, `"retry_backoff":"exponential"`, `"no_retry_exit_codes":[1]`,
		`"pause_after_failures":2`, `"max_runs_per_day":5`, `"expect_success_within_secs":90`, `"jitter_secs":30`, pick(s, `"enabled":false`, `"enabled":true`),
		`"blackouts":[{"cron":"*/5 * * * *","duration_secs":45}]`, pick(s, `"start_at":"`, `"end_at":"`)+soon()+`"`))
}

func (s *simulation) someWorkflow() decide.SaveWorkflow {
	steps := make([]string, 1+s.IntN(5))
	for i := range steps {
		fields := s.sometimes(`"optional":true`, `"if":"`+pick(s, "true", "false", "due_at.getSeconds() < 30", "inputs.absent")+`"`)
		if i > 0 && !s.oneIn(3) {
			fields += fmt.Sprintf(`,"needs":["s%d"]`, s.IntN(i)) + s.sometimes(`"when":"`+pick(s, "always", "failure")+`"`)
		}
		if s.oneIn(10) {
			steps[i] = fmt.Sprintf(`{"id":"s%d","approval":{"timeout_secs":40}%s}`, i, fields)
			continue
		}
		execution := s.someExecution()
		if !strings.Contains(execution, "each_host") {
			execution += s.sometimes(pick(s, `"for_each":["x","y","z"],"max_parallel":2`, `"for_each":"lists.range(4)"`))
		}
		fields += execution + s.sometimes(`"max_attempts":3,"retry_backoff_secs":5`, `"retry_lost":true`)
		steps[i] = fmt.Sprintf(`{"id":"s%d",%s%s}`, i, pick(s, `"profile":"job"`, `"profile":"agent"`, `"crew":"pair"`, `"script":"sim/script"`, `"run":"true"`), fields)
	}
	spec := fmt.Sprintf(`{"fail_fast":%t,"steps":[%s]}`, !s.oneIn(3), strings.Join(steps, ","))
	return decide.SaveWorkflow{Project: home, Name: "sim/flow", Spec: parse[events.WorkflowSpec](spec)}
}

// someAnswer approves or rejects the oldest approval.
func (s *simulation) someAnswer() decide.ReviewStep {
	answer := decide.ReviewStep{Project: home, Approved: !s.oneIn(3), Caller: events.RoleMember}
	if step := s.state.Projects[home].Approvals.First(); step != nil {
		answer.Run, answer.Step = step.Run().ID, step.ID
	}
	return answer
}

func (s *simulation) someRerun() decide.RunTarget {
	rerun := decide.RunTarget{Project: home}
	if original := s.finished[pick(s, append(slices.Sorted(maps.Keys(s.finished)), "none")...)]; original != nil {
		rerun.Target, rerun.Inputs = original.Target, original.Inputs
		rerun.Of, _ = decide.OriginalOf(original, !s.oneIn(4))
	}
	return rerun
}
