package edit

import (
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

type sandbox = events.SandboxSpec

// Sandbox is every field of a sandbox but its id.
func Sandbox() []Field[sandbox] {
	return slices.Concat([]Field[sandbox]{
		One("launcher profile", "launcher", "the profile that launches it", Text, func(s *sandbox) *events.ProfileName { return &s.Launcher }).Required(),
		One("launcher-run-on hosts", "launcher_run_on", "where the launcher runs: own (default), host:ID or label:KEY=VALUE", Text, func(s *sandbox) *events.RunOn { return &s.LauncherRunOn }),
		Many("repo names", "repos", "repositories attached to it", Commas(Text[events.RepoName]), func(s *sandbox) *[]events.RepoName { return &s.Repos }),
		Many("profile names", "profiles", "profiles and crews that it is expected to offer", Commas(Text[events.ProfileName]), func(s *sandbox) *[]events.ProfileName { return &s.Profiles }),
		Many("projects names", "projects", "projects that it serves (default this one)", Commas(Text[events.ProjectName]), func(s *sandbox) *[]events.ProjectName { return &s.Projects }).Required(),
		Many("maintenance window", "maintenance", `take no new work during 2027-12-25, "CRON for 2h" or FROM..TO; repeatable`, Windows, func(s *sandbox) *[]events.Window { return &s.Maintenance }),
	}, Within(Inputs(), func(s *sandbox) *events.JSON { return &s.Inputs }))
}

type hostSchedule = wire.HostSchedulePatch

// HostSchedule is the definition of a host schedule.
func HostSchedule() []Field[hostSchedule] {
	return []Field[hostSchedule]{
		One("profile name", "profile", "the host's profile to start", Pointer(Text[events.ProfileName]), func(h *hostSchedule) **events.ProfileName { return &h.Profile }),
		One("cron expression", "cron", "when, in the host's local time", Pointer(Text[string]), func(h *hostSchedule) **string { return &h.Cron }),
		One("dir path", "dir", "one of the directories that the host offers", Pointer(Text[string]), func(h *hostSchedule) **string { return &h.Dir }),
		One("disabled", "enabled", "save it paused", Pointer(Not), func(h *hostSchedule) **bool { return &h.Enabled }),
	}
}

// Endpoint is an endpoint's target and roles.
func Endpoint() []Field[events.EndpointSpec] {
	return append(Within(Target()[:2], func(e *events.EndpointSpec) *events.Target { return &e.Target }),
		Many("roles roles", "roles", "who may call it: the lowest role that may, and scheduler for schedules (default admins)",
			Commas(Word[events.Role]), func(e *events.EndpointSpec) *[]events.Role { return &e.Roles }))
}

// Card is a card's fields beside its title.
func Card() []Field[events.CardSpec] {
	return []Field[events.CardSpec]{
		One("body text", "body", "what is to be done, or @FILE", TextOrFile, func(c *events.CardSpec) *string { return &c.Body }),
		One("profile name", "profile", "only workers of this profile take it", Text, func(c *events.CardSpec) *events.ProfileName { return &c.Profile }),
		One("repo name", "repo", "only hosts with this repository take it", Text, func(c *events.CardSpec) *events.RepoName { return &c.Repo }),
		One("start", "start", "start --profile for this card, instead of waiting for a worker", Bool, func(c *events.CardSpec) *bool { return &c.Start }),
		One("priority n", "priority", "higher goes first, from -1000 to 1000", Int, func(c *events.CardSpec) *int { return &c.Priority }),
		One("key text", "key", "add nothing if a card has had this key", Text, func(c *events.CardSpec) *string { return &c.Key }),
		One("max-attempts n", "max_attempts", "crashes, timeouts and lost leases until it fails (default 3)", NotZero(Int), func(c *events.CardSpec) *int { return &c.MaxAttempts }),
		One("retry-delay duration", "retry_backoff_secs", "wait after a failed attempt, doubling each time (default 10s with --start)", NotZero(Seconds), func(c *events.CardSpec) *int { return &c.RetryBackoffSecs }),
	}
}

// CardResult is what closing a card records.
func CardResult() []Field[wire.CardResult] {
	return []Field[wire.CardResult]{
		One("message text", "message", "what came of it", Text, func(r *wire.CardResult) *string { return &r.Message }),
		One("output json", "output", "JSON for later steps, or @FILE", JSON, func(r *wire.CardResult) *events.JSON { return &r.Output }),
	}
}

// CardClaim narrows a claim, and sets its lease.
func CardClaim() []Field[wire.CardClaim] {
	return []Field[wire.CardClaim]{
		One("profile name", "profile", "pass over cards meant for another profile", Text, func(c *wire.CardClaim) *events.ProfileName { return &c.Profile }),
		One("repo name", "repo", "pass over cards for another repository", Text, func(c *wire.CardClaim) *events.RepoName { return &c.Repo }),
		One("lease duration", "lease_secs", "the card returns to the board after this long (default 30m)", NotZero(Seconds), func(c *wire.CardClaim) *int { return &c.LeaseSecs }),
		One("renew", "renew", "extend the lease on a card that you hold", Bool, func(c *wire.CardClaim) *bool { return &c.Renew }),
	}
}
