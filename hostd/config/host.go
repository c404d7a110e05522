// Package config reads a host's file: who it is, and the catalogue of what it may run.
package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// Host is a host's file.
type Host struct {
	ID              events.HostID                  `json:"id" doc:"The name under which the host was joined."`
	Labels          map[string]string              `json:"labels,omitempty" doc:"For runOn: label:key=value."`
	Projects        []events.ProjectName           `json:"projects,omitempty" doc:"Narrows the projects that the join token allows."`
	MaxWorkers      int                            `json:"max_workers,omitempty" doc:"How much work runs at once."`
	AllowScripts    bool                           `json:"allow_scripts,omitempty" doc:"Lets projects' editors run any code here."`
	Scripts         map[events.ProjectName]Scripts `json:"scripts,omitempty" doc:"How each project's scripts run."`
	Directories     []string                       `json:"directories,omitempty" doc:"Where host schedules may run."`
	Repos           []Repo                         `json:"repos,omitempty"`
	Profiles        map[events.ProfileName]Profile `json:"profiles,omitempty"`
	Crews           map[events.ProfileName]Crew    `json:"crews,omitempty"`
	MaxOutput       Size                           `json:"max_output,omitempty" doc:"Output kept of one process or call."`
	MaxOutbox       Size                           `json:"max_outbox,omitempty" doc:"Output and results kept while no server is in reach."`
	StopGraceSecs   float64                        `json:"stop_grace_secs,omitempty" doc:"Time between TERM and KILL."`
	CgroupDir       string                         `json:"cgroup_dir,omitempty" doc:"A cgroup (v2) in which max_memory may be enforced."`
	ContainerEngine string                         `json:"container_engine,omitempty" doc:"podman (the default) or docker, or the path of either."`
}

// Process says how a script or a command runs.
type Process struct {
	User        string            `json:"user,omitempty" doc:"Needs a daemon that runs as root."`
	Dir         string            `json:"dir,omitempty" doc:"The working directory; by default the user's home."`
	Env         map[string]string `json:"env,omitempty" doc:"Variables that are not secret."`
	EnvFile     string            `json:"env_file,omitempty" doc:"A file of secret variables, which are masked in all that the host reports."`
	EnvCommand  []string          `json:"env_command,omitempty" doc:"A program and its arguments, run at each start. What it prints is taken as an env file."`
	PassEnv     []string          `json:"pass_env,omitempty" doc:"Variables to take from the daemon's environment."`
	TimeoutSecs int               `json:"timeout_secs,omitempty"`
	MaxMemory   Size              `json:"max_memory,omitempty" doc:"Enforced where cgroups allow."`
	Container   *Container        `json:"container,omitempty" doc:"Runs it in a container."`
}

// Scripts says how one project's scripts run.
type Scripts struct {
	Process
	EnvDir string `json:"env_dir,omitempty" doc:"A directory of env files. NAME.env is for the scripts of schedule NAME alone."`
}

// Profile is a command, an HTTP call or a NATS request.
type Profile struct {
	Command  []string             `json:"command,omitempty" doc:"The program and its arguments. No shell reads them."`
	HTTP     *HTTP                `json:"http,omitempty"`
	NATS     *NATS                `json:"nats,omitempty"`
	Board    bool                 `json:"board,omitempty" doc:"The command is started with -drain and claims cards itself."`
	Projects []events.ProjectName `json:"projects,omitempty" doc:"The projects that may run it. Required with env_file, env_command or user on a host that serves several."`
	Secrets  []events.SecretName  `json:"secrets,omitempty" doc:"The project secrets that a step may give it."`
	Process
}

// private counts a board worker's secrets, since it goes on to take other projects' cards.
func (p *Profile) private() bool {
	return p.EnvFile != "" || p.EnvCommand != nil || p.User != "" || p.Board && len(p.Secrets) > 0
}

// NeedsProjects reports whether the profile cannot run, as it is, on a host that serves several projects.
func (p *Profile) NeedsProjects() bool { return p.private() && len(p.Projects) == 0 }

// IsCall reports whether the daemon does the work itself, with no process.
func (p *Profile) IsCall() bool { return p.HTTP != nil || p.NATS != nil }

// HTTP is a call. In its URL and headers, ${NAME} stands for a variable of the profile.
type HTTP struct {
	URL     string            `json:"url"`
	Method  string            `json:"method,omitempty" enum:"POST,PUT,PATCH,DELETE,GET"`
	Headers map[string]string `json:"headers,omitempty"`
	CAFile  string            `json:"ca_file,omitempty" doc:"Trusted in place of the system's authorities."`
}

// NATS is a request. In its URL, ${NAME} stands for a variable of the profile.
type NATS struct {
	URL         string `json:"url"`
	Subject     string `json:"subject"`
	Credentials string `json:"credentials,omitempty" doc:"A .creds file."`
	CAFile      string `json:"ca_file,omitempty" doc:"Trusted in place of the system's authorities."`
}

// Crew is profiles that start together.
type Crew struct {
	Members []Member `json:"members"`
}

// Member is one profile of a crew.
type Member struct {
	Profile  events.ProfileName `json:"profile"`
	Replicas *int               `json:"replicas,omitempty" doc:"Default 1."`
}

// Count is how many workers the member stands for.
func (m Member) Count() int {
	if m.Replicas == nil {
		return 1
	}
	return *m.Replicas
}

// Workers lists the crew's profiles, once for each replica.
func (c Crew) Workers() (workers []events.ProfileName) {
	for _, member := range c.Members {
		workers = append(workers, slices.Repeat([]events.ProfileName{member.Profile}, member.Count())...)
	}
	return workers
}

// Repo is a git repository that is attached to the host.
type Repo struct {
	Name  events.RepoName `json:"name"`
	Path  string          `json:"path,omitempty"`
	URL   string          `json:"url,omitempty"`
	Clone Clone           `json:"clone,omitempty" enum:"never,on_demand"`

	Checkout Checkout `json:"checkout,omitempty" enum:"shared,worktree" doc:"With worktree, each piece of work gets a fresh git worktree."`
	Ref      string   `json:"ref,omitempty" doc:"The branch or tag of origin that worktrees start from; by default its HEAD."`
	KeepSecs int      `json:"keep_secs,omitempty" doc:"How long a worktree stays after a failure, or with work that exists nowhere else; by default a week."`
}

// Checkout says where work in a repository runs.
type Checkout string

const (
	CheckoutShared   Checkout = "shared"
	CheckoutWorktree Checkout = "worktree"
)

// Clone says whether the host may clone a repository.
type Clone string

const (
	CloneNever    Clone = "never"
	CloneOnDemand Clone = "on_demand"
)

// Defaults is a host that offers nothing.
func Defaults() Host {
	return Host{MaxWorkers: 4, MaxOutput: 4 << 20, MaxOutbox: 256 << 20, StopGraceSecs: 10, ContainerEngine: "podman"}
}

// Builtin is the host of a development server that was given no file.
func Builtin() Host {
	h := Defaults()
	h.ID, h.AllowScripts, h.MaxWorkers = "local", true, 64
	return h
}

// Offer is what the server may know of the file. No repository is marked as checked out.
func (h *Host) Offer() events.Offer {
	offer := events.Offer{Level: hostproto.Level, Labels: h.Labels, Projects: h.Projects, MaxWorkers: h.MaxWorkers, AllowScripts: h.AllowScripts, Directories: h.Directories}
	for _, repo := range h.Repos {
		offer.Repos = append(offer.Repos, events.RepoOffer{Name: repo.Name, OnDemand: repo.Clone == CloneOnDemand})
	}
	for _, name := range slices.Sorted(maps.Keys(h.Profiles)) {
		profile := h.Profiles[name]
		offer.Profiles = append(offer.Profiles, events.ProfileOffer{Name: name, Board: profile.Board, Projects: profile.Projects, Private: profile.private()})
	}
	for _, name := range slices.Sorted(maps.Keys(h.Crews)) {
		offer.Crews = append(offer.Crews, h.crewOffer(name))
	}
	return offer
}

func (h *Host) crewOffer(name events.ProfileName) events.ProfileOffer {
	crew := h.Crews[name]
	offer := events.ProfileOffer{Name: name, Workers: len(crew.Workers())}
	offer.Projects, _ = h.crewProjects(crew)
	for _, member := range crew.Members {
		profile := h.Profiles[member.Profile]
		offer.Board, offer.Private = offer.Board || profile.Board, offer.Private || profile.private()
		if profile.NeedsProjects() {
			offer.Projects = nil // Another member's list does not speak for this one.
		}
	}
	return offer
}

// crewProjects returns those that every member allows, and whether any member has a list.
func (h *Host) crewProjects(crew Crew) (common []events.ProjectName, limited bool) {
	for _, member := range crew.Members {
		switch allowed := h.Profiles[member.Profile].Projects; {
		case len(allowed) == 0:
		case limited:
			common = slices.DeleteFunc(common, func(project events.ProjectName) bool { return !slices.Contains(allowed, project) })
		default:
			common, limited = slices.Clone(allowed), true
		}
	}
	return common, limited
}

// Size is a number of bytes, written like 512MiB.
type Size int64

// UnmarshalText counts KB, MB and GB in thousands, and the other units in 1024s.
func (s *Size) UnmarshalText(text []byte) error {
	typed := strings.ToLower(strings.TrimSpace(string(text)))
	digits := strings.TrimRight(typed, "kmgtib")
	unit, known := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
		"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40,
	}[typed[len(digits):]]
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if bytes := number * unit; known && err == nil && bytes >= 0 && bytes < math.MaxInt64 {
		*s = Size(bytes)
		return nil
	}
	return fmt.Errorf("%q is not a size; write it like 512MiB or 2GiB", text)
}
