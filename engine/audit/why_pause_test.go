package audit

import "github.com/belfry/belfry/engine/decide"

func init() {
	stories["paused-briefly"] = func(s *story, _ *machine) {
		const everyTen = `"trigger":{"kind":"interval","every_secs":10}`
		s.until("00:30:59")
		s.create("often", everyTen)
		s.create("unlucky", `"trigger":{"kind":"cron","cron":"32 0 * * *"}`)
		s.until("00:31:13")
		do(s.world, decide.PauseSchedule{ScheduleRef: ref("often")})
		do(s.world, decide.PauseSchedule{ScheduleRef: ref("unlucky")})
		s.until("00:31:42")
		do(s.world, decide.ResumeSchedule{ScheduleRef: ref("often")})
		s.until("00:32:30")
		do(s.world, decide.ResumeSchedule{ScheduleRef: ref("unlucky")})
		s.why("often", "00:31")
		s.why("often", "00:31:15")
		s.why("often", "00:31:30")
		s.why("unlucky")
		s.until("00:33")
		s.edit("unlucky", `"trigger":{"kind":"cron","cron":"0 12 * * *"}`)
		s.why("unlucky")
	}
}
