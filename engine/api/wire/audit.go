package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// WhyQuery names what to explain.
type WhyQuery struct {
	Name string    `query:"name" required:"true" doc:"A schedule's name, a run's id, a card's id or key, or a host schedule's id or HOST/PROFILE"`
	At   time.Time `query:"at,omitempty" doc:"When it should have run; default the latest occurrence"`
}

// Story says in plain sentences why something did or did not run.
type Story struct {
	Summary string       `json:"summary"`
	Run     events.RunID `json:"run_id,omitempty" doc:"The run that the summary is about"`
	Lines   []StoryLine  `json:"lines" doc:"What happened, in order"`
	Now     []string     `json:"now,omitempty" doc:"How things stand at present"`
}

// StoryLine is one thing that happened.
type StoryLine struct {
	At      time.Time    `json:"at"`
	Commit  uint64       `json:"commit,omitempty" doc:"Where the journal says so"`
	Text    string       `json:"text"`
	Details []string     `json:"details,omitempty" doc:"Such as why each host was passed over"`
	Run     events.RunID `json:"run_id,omitempty" doc:"Another run that the line speaks of"`
}

// Moment is a place in the journal.
type Moment struct {
	Seq uint64    `json:"seq" doc:"The last commit that counts; 0 before the first"`
	At  time.Time `json:"at,omitzero" doc:"The time of that commit"`
}

// Progress says how far through the journal a long read has come, in commits.
type Progress struct {
	Done  uint64 `json:"done"`
	Total uint64 `json:"total"`
}

// ReplayQuery asks for a project as it stood. With neither at nor seq, that is now.
type ReplayQuery struct {
	At     time.Time `query:"at,omitempty"`
	Seq    uint64    `query:"seq,omitempty" doc:"A commit, in place of at"`
	Prefix string    `query:"prefix,omitempty" doc:"Only schedules whose names start with this, and their runs"`
	Limit  int       `query:"limit,omitempty" doc:"Most items in each list; default 1000, at most 10000"`
}

// Replay is a project as it stood at one commit.
type Replay struct {
	Moment
	Leader         events.Leader    `json:"leader"`
	Hold           *events.Hold     `json:"hold,omitempty"`
	Paused         *events.Pause    `json:"paused,omitempty" doc:"Set if the whole project was paused"`
	Schedules      []Schedule       `json:"schedules"`
	SchedulesTotal int              `json:"schedules_total"`
	Definitions    []events.ItemKey `json:"definitions,omitempty" doc:"Its settings, scripts, workflows and endpoints, which replay/definition gives whole"`
	Hosts          []PastHost       `json:"hosts"`
	Runs           []Run            `json:"runs" doc:"Those that were active, newest first"`
	RunsTotal      int              `json:"runs_total"`
	Cards          []Card           `json:"cards" doc:"Those that people had put on the board and were open or claimed, newest first"`
	CardsTotal     int              `json:"cards_total"`
	OverBudget     string           `json:"over_budget,omitempty" doc:"Set if the daily budget was used up"`
	Eligibility    []Placement      `json:"eligibility" doc:"For each kind of work that the listed schedules and runs have"`
}

// PastHost is a host as it stood.
type PastHost struct {
	ID         events.HostID             `json:"id"`
	Online     bool                      `json:"online"`
	Sentence   string                    `json:"sentence,omitempty" doc:"Why it took no work"`
	Used       int                       `json:"workers"`
	MaxWorkers int                       `json:"max_workers"`
	Profiles   []events.ProfileName      `json:"profiles,omitempty" doc:"Profiles and crews"`
	Schedules  []events.HostScheduleSpec `json:"schedules,omitempty"`
}

// Placement says where one kind of work can run.
type Placement struct {
	Work string `json:"work" doc:"Such as: profile backup in acme/api on label:zone=eu"`
	Able int    `json:"able" doc:"How many hosts can take it when they have room"`
	events.PassedOver
}

// DiffQuery asks what changed between two moments. One that is left out is now.
type DiffQuery struct {
	ReplayQuery
	ToAt  time.Time `query:"to_at,omitempty"`
	ToSeq uint64    `query:"to_seq,omitempty"`
}

// Diff is how a project differs between two commits.
type Diff struct {
	From    Moment       `json:"from"`
	To      Moment       `json:"to"`
	Changes []Difference `json:"changes"`
	Total   int          `json:"changes_total"`
}

// Difference is one thing that is not the same at both.
type Difference struct {
	Kind   string             `json:"kind" enum:"fleet,project,script,workflow,endpoint,schedule,host,host_schedule,run,card"`
	Name   string             `json:"name,omitempty"`
	Change string             `json:"change" enum:"added,removed,changed"`
	Fields []events.FieldDiff `json:"fields,omitempty"`
}

// Edit is one change to a schedule, or to the script, workflow or endpoint that it runs.
type Edit struct {
	Commit uint64             `json:"commit"`
	At     time.Time          `json:"at"`
	By     events.Actor       `json:"by,omitempty" doc:"Left out when Belfry acted by itself"`
	Type   events.Type        `json:"type"`
	Text   string             `json:"text"`
	Fields []events.FieldDiff `json:"fields,omitempty"`
	Diff   string             `json:"diff,omitempty" doc:"A script's change, as unified hunks"`
}

// EventFilter selects events. One that selects by nothing is the zero value.
type EventFilter struct {
	Project  events.ProjectName  `query:"project,omitempty"`
	Fleet    bool                `query:"fleet,omitempty" doc:"With project, also the events of its hosts and of the servers"`
	Schedule events.ScheduleName `query:"schedule,omitempty"`
	Run      events.RunID        `query:"run_id,omitempty"`
	Host     events.HostID       `query:"host,omitempty"`
	Actor    events.Actor        `query:"actor,omitempty" doc:"The name of the token that made the change"`
	Type     string              `query:"type,omitempty" doc:"Types or families, with commas between: run.finished,schedule"`
	Since    time.Time           `query:"since,omitempty" doc:"At or after this"`
	Until    time.Time           `query:"until,omitempty" doc:"At or before this"`
}

// DefaultEventsPage is the length of a page of events.
const DefaultEventsPage = 50

// EventQuery lists events, newest first.
type EventQuery struct {
	EventFilter
	Paging
}

// FollowQuery asks for events as they are committed.
type FollowQuery struct {
	EventFilter
	After uint64 `query:"after,omitempty" doc:"Start after this commit; default since, or else the journal's end"`
}

// ExportFormat is how a filtered export is written.
type ExportFormat string

const (
	JSONLines ExportFormat = "jsonl"
	CSV       ExportFormat = "csv"
)

// ExportQuery asks for events, oldest first.
type ExportQuery struct {
	EventFilter
	Format ExportFormat `query:"format,omitempty" enum:"jsonl,csv" doc:"Default jsonl"`
}

// Whole reports whether the export is the journal itself, which can be verified.
func (q ExportQuery) Whole() bool { return q.EventFilter == EventFilter{} && q.Format != CSV }

// ForecastQuery asks what will fire from now on.
type ForecastQuery struct {
	Secs   int    `query:"for_secs,omitempty" doc:"How far to look; default a day, at most 366"`
	Prefix string `query:"prefix,omitempty" doc:"List only schedules whose names start with this; all of them still count toward caps"`
	Limit  int    `query:"limit,omitempty" doc:"Most fires and schedules to list; default 1000, at most 10000"`
}

// Forecast is what will fire, if definitions and hosts stay as they are and runs take as long as they have.
type Forecast struct {
	From      time.Time          `json:"from"`
	To        time.Time          `json:"to" doc:"Sooner than was asked if there were too much to work through"`
	Fires     []ComingFire       `json:"fires"`
	Total     int                `json:"fires_total"`
	Schedules []ScheduleForecast `json:"schedules" doc:"Those that fire, soonest first"`
	Warnings  []ForecastWarning  `json:"warnings"`
}

// ComingFire is one occurrence.
type ComingFire struct {
	At   time.Time     `json:"at" doc:"With its jitter"`
	Name string        `json:"name" doc:"A schedule's name, or a host schedule's HOST/PROFILE"`
	Skip events.Reason `json:"skip,omitempty" doc:"Why it is expected not to run"`
}

// ScheduleForecast sums up one schedule's fires.
type ScheduleForecast struct {
	Name       string      `json:"name"`
	First      time.Time   `json:"first"`
	Fires      int         `json:"fires"`
	Skipped    int         `json:"skipped,omitempty"`
	TakesSecs  float64     `json:"takes_secs,omitempty" doc:"The median of its latest runs; left out if it has had none"`
	Placements []Placement `json:"placements"`
}

// ForecastWarning is a cap that will be exceeded, or work that has nowhere to run.
type ForecastWarning struct {
	Cap      string    `json:"cap" enum:"firing_held,no_host,max_workers,concurrency,parked_concurrency,lock,overlap,queue_cap,max_runs_per_day"`
	First    time.Time `json:"first"`
	Fires    int       `json:"fires" doc:"How many fires it touches"`
	Sentence string    `json:"sentence"`
}

// Rebuilt answers a rebuild of one server's views.
type Rebuilt struct {
	Head events.Head `json:"head"`
}

// Progressing is a line of an answer that reports progress first. Exactly one field is set.
type Progressing[T any] struct {
	Progress *Progress       `json:"progress,omitempty"`
	Result   *T              `json:"result,omitempty"`
	Problem  *events.Problem `json:"problem,omitempty"`
}
