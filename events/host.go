package events

import (
	"maps"
	"slices"
	"time"
)

// Offer is what a host can do. It names profiles and never says what they run.
type Offer struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Projects, if given, narrows what the join token allows.
	Projects     []ProjectName  `json:"projects,omitempty"`
	MaxWorkers   int            `json:"max_workers"`
	AllowScripts bool           `json:"allow_scripts,omitempty"`
	Directories  []string       `json:"directories,omitempty"`
	Repos        []RepoOffer    `json:"repos,omitempty"`
	Profiles     []ProfileOffer `json:"profiles,omitempty"`
	Crews        []ProfileOffer `json:"crews,omitempty"`
	// Timezone is the host's local zone, by IANA name if it knows one.
	Timezone string `json:"timezone,omitempty"`
	Version  string `json:"version,omitempty"`
	Platform string `json:"platform,omitempty"`
	// Level rises with each release that takes dispatches which the one before would misread.
	Level int `json:"level,omitempty"`
}

// CardLevel is the Level from which a host gives a card to an ordinary profile, stops single workers, and marks their output.
const CardLevel = 2

// RepoOffer is a repository that is attached to a host.
type RepoOffer struct {
	Name       RepoName `json:"name"`
	CheckedOut bool     `json:"checked_out,omitempty"`
	OnDemand   bool     `json:"on_demand,omitempty"`
}

// ProfileOffer is a profile or a crew.
type ProfileOffer struct {
	Name ProfileName `json:"name"`
	// Board says that the profile, or some member of the crew, claims cards itself.
	Board bool `json:"board,omitempty"`
	// Workers is how many slots a crew takes.
	Workers int `json:"workers,omitempty"`
	// Projects, if given, are the only ones that may run it.
	Projects []ProjectName `json:"projects,omitempty"`
	// Private says that it has secrets or a user. On a host that serves several projects, it must name its Projects.
	Private bool `json:"private,omitempty"`
}

// Allows reports whether the project may run it, as far as the list of projects goes.
func (p ProfileOffer) Allows(project ProjectName) bool {
	return len(p.Projects) == 0 || slices.Contains(p.Projects, project)
}

// Check reports an offer that the engine will not take.
func (o *Offer) Check() error {
	short := func(text string) error { return checkLength("", len(text), 1024, "bytes") }
	profile := func(p ProfileOffer) error {
		return first(p.Name.Check(), checkRange("workers", p.Workers, 0, o.MaxWorkers), checkEach("projects", p.Projects, MaxOfferItems, ProjectName.Check))
	}
	return first(
		checkRange("max_workers", o.MaxWorkers, 1, 1000000),
		checkEach("labels", slices.Sorted(maps.Keys(o.Labels)), MaxListItems, func(key string) error { return first(label.check(key), short(o.Labels[key])) }),
		checkEach("projects", o.Projects, MaxOfferItems, ProjectName.Check),
		checkEach("directories", o.Directories, MaxOfferItems, short),
		checkEach("repos", o.Repos, MaxOfferItems, func(r RepoOffer) error { return r.Name.Check() }),
		checkEach("profiles", o.Profiles, MaxOfferItems, profile),
		checkEach("crews", o.Crews, MaxOfferItems, profile),
		Within("version", short(o.Timezone+o.Version+o.Platform)),
		CheckSize("", o, MaxEventBytes),
	)
}

// HostJoined admits a host, or changes the projects it may serve.
type HostJoined struct {
	About
	Projects []ProjectName `json:"projects"`
	// AllProjects makes the engine add each new project.
	AllProjects bool `json:"all_projects,omitempty"`
}

// HostRemoved forgets a host or sandbox, and its schedules.
type HostRemoved struct {
	About
	// Ledger is the one that the host last had, if it ever connected.
	Ledger LedgerID `json:"ledger,omitempty"`
}

// HostOnline binds the host to a ledger. A new ledger has heard of no host schedule.
type HostOnline struct {
	About
	Ledger LedgerID `json:"ledger"`
	Boot   uint64   `json:"boot"`
}

// HostOffered carries the whole offer.
type HostOffered struct {
	About
	Offer Offer `json:"offer"`
}

// HostOffline keeps the host's last offer.
type HostOffline struct {
	About
	// Clean says that the daemon said goodbye.
	Clean    bool      `json:"clean,omitempty"`
	LastSeen time.Time `json:"last_seen"`
	// Fault is the host's word on why it can take no work, such as a full disk.
	Fault string `json:"fault,omitempty"`
	// CardsReturnAt ends the leases of its workers, unless the host is back by then.
	CardsReturnAt time.Time `json:"cards_return_at"`
	// AlertAt is when the absence becomes worth telling.
	AlertAt time.Time `json:"alert_at,omitzero"`
}

// HostDrained lets work on the host finish, and sends it no more while Drained.
type HostDrained struct {
	About
	Drained bool `json:"drained"`
}

// HostReconciled follows the last of a host's recalled dispatches.
type HostReconciled struct {
	About
	Epoch EpochID `json:"epoch"`
}

// Shed is what a full outbox dropped.
type Shed struct {
	LogBytes int64 `json:"log_bytes,omitempty"`
	Results  int   `json:"results,omitempty"`
}

// HostShed says what will never arrive.
type HostShed struct {
	About
	Report ReportNumber `json:"report"`
	Shed
}

// ReportNumber rises with each report that a ledger puts in its outbox.
type ReportNumber uint64
