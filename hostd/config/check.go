package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/userfile"
)

// MaxOfferBytes leaves most of a message for reports.
const MaxOfferBytes = 256 << 10

func invalid(field, rule string, args ...any) *events.Problem {
	return events.Problemf(events.Invalid, field, rule, args...)
}

func between[N ~int | ~int64 | ~float64](field string, value, least, most N) error {
	if value < least || value > most {
		return invalid(field, "%v is outside %v to %v", value, least, most).Try("give a value in that range")
	}
	return nil
}

// eachEntry checks a map in the order of its keys, so that the same fault is always the one reported.
func eachEntry[K ~string, V any](field string, entries map[K]V, checkKey func(K) error, check func(V) error) error {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if err := cmp.Or(checkKey(key), check(entries[key])); err != nil {
			return events.Within(field+"."+string(key), err)
		}
	}
	return nil
}

func eachItem[T any](field string, items []T, check func(T) error) error {
	for i, item := range items {
		if err := check(item); err != nil {
			return events.Within(fmt.Sprintf("%s[%d]", field, i), err)
		}
	}
	return nil
}

// check reports the first fault that can be seen without looking at the machine.
func (h *Host) check() error {
	attached := map[events.RepoName]bool{}
	err := cmp.Or(
		events.Within("id", h.ID.Check()),
		between("max_workers", h.MaxWorkers, 1, 1_000_000),
		between("max_output", h.MaxOutput, 1<<10, 1<<30),
		between("max_outbox", h.MaxOutbox, 64<<10, 1<<40),
		between("stop_grace_secs", h.StopGraceSecs, 0, 3600),
		checkEngine(h.ContainerEngine),
		eachEntry("scripts", h.Scripts, events.ProjectName.Check, Scripts.check),
		eachEntry("profiles", h.Profiles, events.ProfileName.Check, h.checkProfile),
		eachEntry("crews", h.Crews, events.ProfileName.Check, h.checkCrew),
		eachItem("directories", h.Directories, func(dir string) error { return required("", dir) }),
		eachItem("repos", h.Repos, func(repo Repo) error {
			if attached[repo.Name] {
				return invalid("name", "%q is listed twice", repo.Name).Try("remove one")
			}
			attached[repo.Name] = true
			return repo.check()
		}),
	)
	if err != nil {
		return err
	}
	offer := h.Offer()
	if encoded, _ := json.Marshal(offer); len(encoded) > MaxOfferBytes {
		return invalid("", "its names, labels and directories take %d bytes, and the limit is %d", len(encoded), MaxOfferBytes).Try("split them over several hosts")
	}
	return offer.Check()
}

func required(field, value string) error {
	if strings.TrimSpace(value) == "" {
		return invalid(field, "needs a value")
	}
	return nil
}

func (r Repo) check() error {
	switch {
	case r.Clone != "" && r.Clone != CloneNever && r.Clone != CloneOnDemand:
		return invalid("clone", "%q is not a known value", r.Clone).Try("use %s or %s", CloneOnDemand, CloneNever)
	case r.Clone == CloneOnDemand && r.URL == "":
		return invalid("clone", "on_demand needs a url").Try("add the url to clone from")
	case r.Checkout != "" && r.Checkout != CheckoutShared && r.Checkout != CheckoutWorktree:
		return invalid("checkout", "%q is not a known value", r.Checkout).Try("use %s or %s", CheckoutWorktree, CheckoutShared)
	case r.Checkout != CheckoutWorktree && (r.Ref != "" || r.KeepSecs != 0):
		return invalid("", "has ref or keep_secs, which are for worktrees").Try("add checkout: worktree, or remove them")
	case r.Ref != "" && (!refName.MatchString(r.Ref) || strings.Contains(r.Ref, "..") || len(r.Ref) > maxRefBytes):
		return invalid("ref", "%.200q is not a branch or tag", r.Ref).Try("write it like main or release/1.2")
	}
	return cmp.Or(events.Within("name", r.Name.Check()), required("path", r.Path), between("keep_secs", r.KeepSecs, 0, maxKeepSecs))
}

const maxRefBytes, maxKeepSecs = 200, 10 * 365 * 24 * 3600

var refName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_./+@-]*$`)

func (h *Host) checkCrew(crew Crew) error {
	if len(crew.Members) == 0 {
		return invalid("members", "is empty").Try("list at least one, like {profile: builder}")
	}
	workers := 0
	err := eachItem("members", crew.Members, func(member Member) error {
		workers += member.Count()
		if _, known := h.Profiles[member.Profile]; !known {
			return invalid("profile", "there is no profile %q in this file", member.Profile).Try("%s", h.SuggestProfile(member.Profile))
		}
		return between("replicas", member.Count(), 1, 1000)
	})
	if err == nil && workers > h.MaxWorkers {
		return invalid("", "has %d workers and max_workers is %d, so it could never start", workers, h.MaxWorkers).Try("raise max_workers or lower replicas")
	}
	if common, limited := h.crewProjects(crew); err == nil && limited && len(common) == 0 {
		return invalid("members", "have no project in common, so it could never start").Try("add one to the projects of each")
	}
	return err
}

// SuggestProfile is the remedy for a name that the catalogue lacks.
func (h *Host) SuggestProfile(typed events.ProfileName) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(h.Profiles)) {
		names = append(names, string(name))
	}
	if nearest := userfile.Nearest(string(typed), names); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "add it under profiles in the host's file"
}

func (h *Host) checkProfile(p Profile) error {
	if p.Projects != nil && len(p.Projects) == 0 {
		return invalid("projects", "is empty").Try("name those that may run it, or leave the key out to allow all")
	}
	return cmp.Or(p.check(), eachItem("projects", p.Projects, func(project events.ProjectName) error {
		if len(h.Projects) > 0 && !slices.Contains(h.Projects, project) {
			return invalid("", "%q is not among the host's own projects", project).Try("add it there, or correct it")
		}
		return project.Check()
	}))
}

func (p Profile) check() error {
	switch {
	case p.HTTP != nil && p.NATS != nil, p.IsCall() == (len(p.Command) > 0):
		return invalid("", "needs exactly one of command, http and nats").Try("write it like {command: [/usr/local/bin/backup, --full]}")
	case p.IsCall() && (p.Board || p.User != "" || p.Dir != "" || p.MaxMemory != 0 || p.Container != nil || p.EnvCommand != nil || p.Secrets != nil):
		return invalid("", "is a call, and board, user, dir, max_memory, container, env_command and secrets are for commands").Try("remove them")
	case p.HTTP != nil:
		return cmp.Or(events.Within("http", p.HTTP.check()), p.Process.check())
	case p.NATS != nil:
		return cmp.Or(events.Within("nats", p.NATS.check()), p.Process.check())
	}
	return cmp.Or(required("command[0]", p.Command[0]), eachItem("secrets", p.Secrets, events.SecretName.Check), p.Process.check())
}

func (c *HTTP) check() error {
	if !slices.Contains([]string{"", http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet}, c.Method) {
		return invalid("method", "%q is not a known method", c.Method).Try("use POST, PUT, PATCH, DELETE or GET")
	}
	return required("url", c.URL)
}

func (c *NATS) check() error {
	if strings.ContainsAny(c.Subject, " \t\r\n*>") || slices.Contains(strings.Split(c.Subject, "."), "") {
		return invalid("subject", "%q is not a subject to send to", c.Subject).Try("use words joined by dots, like images.resize")
	}
	return required("url", c.URL)
}

func (p Process) check() error {
	if p.EnvCommand != nil && (len(p.EnvCommand) == 0 || p.EnvCommand[0] == "") {
		return invalid("env_command", "names no program").Try("write it like [/usr/local/bin/print-env, backup]")
	}
	if p.MaxMemory != 0 && p.MaxMemory < 1<<20 {
		return invalid("max_memory", "%d bytes is too little to start anything", p.MaxMemory).Try("give a unit, like 512MiB")
	}
	if p.Container != nil && p.MaxMemory != 0 && p.MaxMemory < minContainerMemory {
		return invalid("max_memory", "%d bytes is too little for a container", p.MaxMemory).Try("give at least %dMiB", minContainerMemory>>20)
	}
	return cmp.Or(
		events.Within("container", p.Container.check()),
		between("timeout_secs", p.TimeoutSecs, 0, events.MaxTimeoutSecs),
		eachEntry("env", p.Env, checkVariable, func(string) error { return nil }),
		eachItem("pass_env", p.PassEnv, func(name string) error {
			if strings.HasPrefix(name, "BELFRY_") {
				return invalid("", "the daemon's own variables are never passed on").Try("put %s under env or in an env_file", name)
			}
			return checkVariable(name)
		}),
	)
}

func checkVariable(name string) error {
	if !secret.ValidName(name) {
		return invalid("", "%q is not a variable's name", name).Try("use letters, digits and _")
	}
	return nil
}
