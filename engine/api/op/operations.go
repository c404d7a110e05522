package op

import (
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
)

// Schedules.
var (
	ListSchedules = declare[wire.ScheduleQuery, wire.Page[wire.Schedule]]("Schedules", "listSchedules",
		"GET /projects/{project}/schedules", Viewer, "List schedules by name")
	CreateSchedule = declare[events.ScheduleDraft, wire.Schedule]("Schedules", "createSchedule",
		"POST /projects/{project}/schedules", Member, "Create a schedule", created)
	GetSchedule = declare[None, wire.Schedule]("Schedules", "getSchedule",
		"GET /projects/{project}/schedules/{name}", Viewer, "Read a schedule")
	ReplaceSchedule = declare[With[wire.Precondition, events.ScheduleDraft], wire.Schedule]("Schedules", "replaceSchedule",
		"PUT /projects/{project}/schedules/{name}", Member, "Replace a schedule; what is left out returns to its default")
	DeleteSchedule = declare[None, None]("Schedules", "deleteSchedule",
		"DELETE /projects/{project}/schedules/{name}", Member, "Delete a schedule; runs that have begun finish")
	PauseSchedule = declare[None, wire.Schedule]("Schedules", "pauseSchedule",
		"POST /projects/{project}/schedules/{name}/pause", Member, "Stop new automatic runs")
	ResumeSchedule = declare[None, wire.Schedule]("Schedules", "resumeSchedule",
		"POST /projects/{project}/schedules/{name}/resume", Member, "Arm a schedule from now, or a once for its instant again")
	TriggerSchedule = declare[wire.RunOptions, wire.Started]("Schedules", "triggerSchedule",
		"POST /projects/{project}/schedules/{name}/trigger", Member, "Run a schedule now")
	BackfillSchedule = declare[wire.Backfill, wire.Backfilled]("Schedules", "backfillSchedule",
		"POST /projects/{project}/schedules/{name}/backfill", Member, "Run, or preview, the occurrences in a past range", large)
	PreviewCron = declare[wire.CronPreview, wire.Upcoming]("Schedules", "previewCron",
		"POST /projects/{project}/cron/preview", Viewer, "Say when a cron would fire", large)
)

// Runs.
var (
	ListRuns = declare[wire.RunQuery, wire.Page[wire.Run]]("Runs", "listRuns",
		"GET /projects/{project}/runs", Viewer, "List runs, newest first")
	StartRun = declare[wire.NewRun, wire.Started]("Runs", "startRun",
		"POST /projects/{project}/runs", Member, "Run a script, workflow or profile by hand")
	GetRun = declare[wire.RunWait, wire.Run]("Runs", "getRun",
		"GET /projects/{project}/runs/{run}", Viewer, "Read a run, by its id or a start of it that no other has")
	ListRunSteps = declare[wire.StepQuery, wire.Page[wire.Step]]("Runs", "listRunSteps",
		"GET /projects/{project}/runs/{run}/steps", Viewer, "List a run's steps and all of their items")
	ApproveStep = declare[wire.Review, wire.Run]("Runs", "approveStep",
		"POST /projects/{project}/runs/{run}/steps/{step}/approve", Member, "Approve a step, with the role that it asks for")
	RejectStep = declare[wire.Review, wire.Run]("Runs", "rejectStep",
		"POST /projects/{project}/runs/{run}/steps/{step}/reject", Member, "Reject a step, which fails it")
	ListRunEvents = declare[wire.Paging, wire.Page[wire.RunEvent]]("Runs", "listRunEvents",
		"GET /projects/{project}/runs/{run}/events", Viewer, "List a run's events, oldest first")
	GetRunLogs = declare[wire.LogQuery, None]("Runs", "getRunLogs",
		"GET /projects/{project}/runs/{run}/logs", Viewer, "Read or follow what a run printed", sends(Text))
	CancelRun = declare[wire.CancelOptions, wire.Run]("Runs", "cancelRun",
		"POST /projects/{project}/runs/{run}/cancel", Member, "End a run; its failure and always steps still run, until a second cancel")
	Rerun = declare[wire.RerunOptions, wire.Started]("Runs", "rerun",
		"POST /projects/{project}/runs/{run}/rerun", Member, "Run the current target with this run's inputs and due time, or only what failed")
	ListScheduleRuns = declare[wire.RunQuery, wire.Page[wire.Run]]("Runs", "listScheduleRuns",
		"GET /projects/{project}/schedules/{name}/runs", Viewer, "List a schedule's runs, newest first")
	GetScheduleRun = declare[None, wire.Run]("Runs", "getScheduleRun",
		"GET /projects/{project}/schedules/{name}/runs/{run}", Viewer, "Read one of a schedule's runs")
	RerunScheduleRun = declare[wire.RerunOptions, wire.Started]("Runs", "rerunScheduleRun",
		"POST /projects/{project}/schedules/{name}/runs/{run}/rerun", Member, "Run the schedule's current target with this run's inputs, or only what failed")
)

// Scripts and workflows.
var (
	ListScripts = declare[wire.Paging, wire.Page[wire.Script]]("Scripts and workflows", "listScripts",
		"GET /projects/{project}/scripts", Viewer, "List scripts by name")
	GetScript = declare[None, wire.Script]("Scripts and workflows", "getScript",
		"GET /projects/{project}/scripts/{folder}/{name}", Viewer, "Read a script", large)
	SaveScript = declare[With[wire.SavePrecondition, wire.ScriptSource], wire.Script]("Scripts and workflows", "saveScript",
		"PUT /projects/{project}/scripts/{folder}/{name}", Editor, "Create or replace a script")
	DeleteScript = declare[wire.Removal, None]("Scripts and workflows", "deleteScript",
		"DELETE /projects/{project}/scripts/{folder}/{name}", Editor, "Delete a script")
	RunScript = declare[wire.RunOptions, wire.Started]("Scripts and workflows", "runScript",
		"POST /projects/{project}/scripts/{folder}/{name}/run", Member, "Run a script by hand")
	ListWorkflows = declare[wire.Paging, wire.Page[wire.Workflow]]("Scripts and workflows", "listWorkflows",
		"GET /projects/{project}/workflows", Viewer, "List workflows by name")
	GetWorkflow = declare[None, wire.Workflow]("Scripts and workflows", "getWorkflow",
		"GET /projects/{project}/workflows/{folder}/{name}", Viewer, "Read a workflow", large)
	SaveWorkflow = declare[With[wire.SavePrecondition, events.WorkflowSpec], wire.Workflow]("Scripts and workflows", "saveWorkflow",
		"PUT /projects/{project}/workflows/{folder}/{name}", Editor, "Create or replace a workflow")
	DeleteWorkflow = declare[wire.Removal, None]("Scripts and workflows", "deleteWorkflow",
		"DELETE /projects/{project}/workflows/{folder}/{name}", Editor, "Delete a workflow")
	RunWorkflow = declare[wire.RunOptions, wire.Started]("Scripts and workflows", "runWorkflow",
		"POST /projects/{project}/workflows/{folder}/{name}/run", Member, "Run a workflow by hand")
)

// Endpoints.
var (
	ListEndpoints = declare[wire.EndpointQuery, wire.Page[wire.Endpoint]]("Endpoints", "listEndpoints",
		"GET /projects/{project}/endpoints", Viewer, "List endpoints by path")
	GetEndpoint = declare[wire.RouteQuery, wire.Endpoint]("Endpoints", "getEndpoint",
		"GET /projects/{project}/endpoints/show", Viewer, "Read an endpoint, with the steps and scripts that are published", large)
	SaveEndpoint = declare[With[wire.SavePrecondition, events.EndpointSpec], wire.Endpoint]("Endpoints", "saveEndpoint",
		"PUT /projects/{project}/endpoints", Editor, "Create or replace an endpoint's draft; its roles apply at once")
	PublishEndpoint = declare[With[wire.PublishPrecondition, events.Route], wire.Endpoint]("Endpoints", "publishEndpoint",
		"POST /projects/{project}/endpoints/publish", Editor, "Freeze what an endpoint's target is now")
	DeleteEndpoint = declare[wire.EndpointRemoval, None]("Endpoints", "deleteEndpoint",
		"DELETE /projects/{project}/endpoints", Editor, "Delete an endpoint and its publication")
)

// Cards.
var (
	ListCards = declare[wire.CardQuery, wire.Page[wire.Card]]("Cards", "listCards",
		"GET /projects/{project}/cards", Viewer, "List cards, newest first")
	AddCard = declare[events.CardSpec, wire.Card]("Cards", "addCard",
		"POST /projects/{project}/cards", Member, "Put a card on the board", created)
	GetCard = declare[None, wire.Card]("Cards", "getCard",
		"GET /projects/{project}/cards/{card}", Viewer, "Read a card")
	ClaimCard = declare[wire.CardClaim, *wire.Card]("Cards", "claimCard",
		"POST /projects/{project}/cards/claim", Member, "Claim a card, or renew its lease")
	FinishCard = declare[wire.CardResult, wire.Card]("Cards", "finishCard",
		"POST /projects/{project}/cards/{card}/done", Member, "Close a card as done")
	FailCard = declare[wire.CardResult, wire.Card]("Cards", "failCard",
		"POST /projects/{project}/cards/{card}/fail", Member, "Close a card as failed")
	DropCard = declare[wire.CardRemoval, None]("Cards", "dropCard",
		"DELETE /projects/{project}/cards/{card}", Member, "Take a card off the board, whoever holds it")
)

// Hosts.
var (
	ListHosts = declare[wire.Paging, wire.Page[wire.Host]]("Hosts", "listHosts",
		"GET /v1/hosts", AnyToken, "List the hosts that serve the token's projects")
	JoinHost = declare[wire.NewHost, wire.JoinedHost]("Hosts", "joinHost",
		"POST /v1/hosts", ServerAdmin, "Issue a host's join token", created)
	GetHost = declare[None, wire.Host]("Hosts", "getHost",
		"GET /v1/hosts/{hostId}", Viewer, "Read a host")
	RemoveHost = declare[wire.Removal, None]("Hosts", "removeHost",
		"DELETE /v1/hosts/{hostId}", ServerAdmin, "Forget a host, its schedules and its token")
	DrainHost = declare[None, wire.Host]("Hosts", "drainHost",
		"POST /v1/hosts/{hostId}/drain", Member, "Let a host's work finish and send it no more")
	UndrainHost = declare[None, wire.Host]("Hosts", "undrainHost",
		"POST /v1/hosts/{hostId}/undrain", Member, "Send a drained host work again")
	HostEligibility = declare[wire.EligibilityQuery, wire.Page[events.HostVerdict]]("Hosts", "hostEligibility",
		"GET /v1/factory/hosts/eligibility", AnyToken, "Say of each host whether it could take some work")
)

// Sandboxes.
var (
	ListSandboxes = declare[wire.Paging, wire.Page[wire.Sandbox]]("Sandboxes", "listSandboxes",
		"GET /v1/sandboxes", AnyToken, "List the sandboxes that serve the token's projects")
	CreateSandbox = declare[events.SandboxSpec, wire.Sandbox]("Sandboxes", "createSandbox",
		"POST /v1/sandboxes", ServerAdmin, "Add a sandbox to the fleet and launch it", created)
	GetSandbox = declare[None, wire.Sandbox]("Sandboxes", "getSandbox",
		"GET /v1/sandboxes/{hostId}", Viewer, "Read a sandbox")
	ReplaceSandbox = declare[With[wire.SandboxPrecondition, events.SandboxSpec], wire.Sandbox]("Sandboxes", "replaceSandbox",
		"PUT /v1/sandboxes/{hostId}", Member, "Replace a sandbox's definition")
	DeleteSandbox = declare[wire.Removal, None]("Sandboxes", "deleteSandbox",
		"DELETE /v1/sandboxes/{hostId}", ServerAdmin, "Forget a sandbox")
	StartSandbox = declare[None, wire.Sandbox]("Sandboxes", "startSandbox",
		"POST /v1/sandboxes/{hostId}/start", Member, "Launch a sandbox that is stopped or has failed")
	StopSandbox = declare[None, wire.Sandbox]("Sandboxes", "stopSandbox",
		"POST /v1/sandboxes/{hostId}/stop", Member, "Stop a sandbox until someone starts it")
)

// Host schedules.
var (
	ListAllHostSchedules = declare[wire.HostScheduleQuery, wire.Page[wire.HostSchedule]]("Host schedules", "listAllHostSchedules",
		"GET /v1/belai/schedules", AnyToken, "List the schedules of every host that the token can see")
	ListHostSchedules = declare[wire.HostScheduleQuery, wire.Page[wire.HostSchedule]]("Host schedules", "listHostSchedules",
		"GET /v1/belai/hosts/{hostId}/schedules", Viewer, "List a host's schedules, oldest first")
	CreateHostSchedule = declare[wire.NewHostSchedule, wire.HostSchedule]("Host schedules", "createHostSchedule",
		"POST /v1/belai/hosts/{hostId}/schedules", Member, "Add a schedule that the host fires itself", created)
	GetHostSchedule = declare[None, wire.HostSchedule]("Host schedules", "getHostSchedule",
		"GET /v1/belai/hosts/{hostId}/schedules/{sid}", Viewer, "Read a host schedule")
	PatchHostSchedule = declare[wire.HostSchedulePatch, wire.HostSchedule]("Host schedules", "patchHostSchedule",
		"PATCH /v1/belai/hosts/{hostId}/schedules/{sid}", Member, "Change the fields that the body names")
	DeleteHostSchedule = declare[None, None]("Host schedules", "deleteHostSchedule",
		"DELETE /v1/belai/hosts/{hostId}/schedules/{sid}", Member, "Delete a host schedule")
	RunHostSchedule = declare[None, wire.HostRunRequested]("Host schedules", "runHostSchedule",
		"POST /v1/belai/hosts/{hostId}/schedules/{sid}/run", Member, "Ask an online host to fire a schedule now")
)

// Projects.
var (
	ListProjects = declare[wire.Paging, wire.Page[wire.Project]]("Projects", "listProjects",
		"GET /projects", AnyToken, "List the projects that the token can see")
	CreateProject = declare[wire.NewProject, wire.Project]("Projects", "createProject",
		"POST /projects", ServerAdmin, "Create a project", created)
	GetProject = declare[None, wire.Project]("Projects", "getProject",
		"GET /projects/{project}", Viewer, "Read a project")
	PauseProject = declare[None, wire.Project]("Projects", "pauseProject",
		"POST /projects/{project}/pause", Admin, "Stop all of a project's schedules from firing")
	ResumeProject = declare[None, wire.Project]("Projects", "resumeProject",
		"POST /projects/{project}/resume", Admin, "Let a project's schedules fire again")
	GetSettings = declare[None, events.Settings]("Projects", "getSettings",
		"GET /projects/{project}/settings", Viewer, "Read a project's settings")
	PatchSettings = declare[With[wire.SettingsQuery, events.SettingsPatch], events.Settings]("Projects", "patchSettings",
		"PATCH /projects/{project}/settings", Admin, "Change the settings that the body names")
	ListLocks = declare[wire.Paging, wire.Page[wire.Lock]]("Projects", "listLocks",
		"GET /projects/{project}/locks", Viewer, "List the locks that have a count, are held or are wanted")
)

// Projects as files.
var (
	Export = declare[None, events.Export]("Projects as files", "export",
		"GET /projects/{project}/export", Viewer, "Read all of a project's definitions at one moment")
	PreviewPush = declare[wire.Push, events.PushPreview]("Projects as files", "previewPush",
		"POST /projects/{project}/push/preview", Viewer, "Check a push, and see its next due times and hosts", pushBody, large)
	Push = declare[wire.Push, None]("Projects as files", "push",
		"POST /projects/{project}/push", Member, "Make a set of changes, all or none. Each takes the role that it would alone", pushBody)
)

// Tokens.
var (
	WhoAmI = declare[None, wire.Identity]("Tokens", "whoAmI",
		"GET /v1/whoami", AnyToken, "Describe the token")
	ListTokens = declare[wire.Paging, wire.Page[wire.Token]]("Tokens", "listTokens",
		"GET /projects/{project}/tokens", Admin, "List a project's tokens")
	CreateToken = declare[wire.NewToken, wire.IssuedToken]("Tokens", "createToken",
		"POST /projects/{project}/tokens", Admin, "Issue a token for a project", created)
	RevokeToken = declare[None, None]("Tokens", "revokeToken",
		"DELETE /projects/{project}/tokens/{token}", Admin, "Revoke a project's token by its id")
	ListServerTokens = declare[wire.Paging, wire.Page[wire.Token]]("Tokens", "listServerTokens",
		"GET /v1/tokens", ServerAdmin, "List the tokens of server admins and hosts")
	CreateServerToken = declare[wire.NewToken, wire.IssuedToken]("Tokens", "createServerToken",
		"POST /v1/tokens", ServerAdmin, "Issue a server admin's token", created)
	RevokeServerToken = declare[None, None]("Tokens", "revokeServerToken",
		"DELETE /v1/tokens/{token}", ServerAdmin, "Revoke any token by its id")
)

// Audit.
var (
	Why = declare[wire.WhyQuery, wire.Story]("Audit", "why",
		"GET /projects/{project}/why", Viewer, "Say why a schedule, a host schedule or a run did what it did", large)
	ListScheduleEdits = declare[wire.Paging, wire.Page[wire.Edit]]("Audit", "listScheduleEdits",
		"GET /projects/{project}/schedules/{name}/history", Viewer, "List a schedule's edits, newest first")
	Forecast = declare[wire.ForecastQuery, wire.Forecast]("Audit", "forecast",
		"GET /projects/{project}/forecast", Viewer, "Say what will fire, where it could run, and which caps it will exceed", large)
	Replay = declare[wire.ReplayQuery, wire.Replay]("Audit", "replay",
		"GET /projects/{project}/replay", Viewer, "Show the project as it stood at a time or a commit", slow)
	Diff = declare[wire.DiffQuery, wire.Diff]("Audit", "diff",
		"GET /projects/{project}/replay/diff", Viewer, "List how the project differs between two moments", slow)
	ListEvents = declare[wire.EventQuery, wire.Page[events.Entry]]("Audit", "listEvents",
		"GET /v1/events", AnyToken, "List the events that the token may see, newest first")
	FollowEvents = declare[wire.FollowQuery, None]("Audit", "followEvents",
		"GET /v1/events/follow", AnyToken, "Send events as they are committed, one a line", sends(JSONLines))
	ExportEvents = declare[wire.ExportQuery, None]("Audit", "exportEvents",
		"GET /v1/audit/export", AnyToken, "Export events; with no filter, the whole journal, for a server admin", sends(JSONLines))
	Verify = declare[wire.VerifyQuery, wire.Verification]("Audit", "verify",
		"GET /v1/audit/verify", ServerAdmin, "Check the hash chain and the engine's promises", slow)
	Rebuild = declare[None, wire.Rebuilt]("Audit", "rebuild",
		"POST /v1/rebuild", ServerAdmin, "Make this server's history anew from the journal", slow)
)

// Server.
var (
	Health = declare[None, None]("Server", "health",
		"GET /healthz", Anyone, "Answer while the process lives", sends(Text))
	Readiness = declare[None, None]("Server", "readiness",
		"GET /readyz", Anyone, "Answer 200 if a write would succeed, and otherwise 503", sends(Text))
	Metrics = declare[None, None]("Server", "metrics",
		"GET /metrics", Anyone, "Give Prometheus the server's health, and with a token, its projects' metrics", sends(Text))
	OpenAPI = declare[None, None]("Server", "openAPI",
		"GET /openapi.json", Anyone, "Describe the API", sends(JSON))
	NeedsYou = declare[wire.Paging, wire.Page[wire.Need]]("Server", "needsYou",
		"GET /v1/needs-you", AnyToken, "List what a person must act on")
	GetCluster = declare[None, wire.Cluster]("Server", "getCluster",
		"GET /v1/cluster", AnyToken, "Say how the servers stand")
	GetFiring = declare[None, wire.Firing]("Server", "getFiring",
		"GET /v1/firing", ServerAdmin, "Say whether firing is held, and what a release would set off")
	HoldFiring = declare[wire.FiringHold, wire.Firing]("Server", "holdFiring",
		"POST /v1/firing/hold", ServerAdmin, "Stop every project's schedules, retries and new dispatches")
	ReleaseFiring = declare[wire.FiringRelease, wire.Firing]("Server", "releaseFiring",
		"POST /v1/firing/release", ServerAdmin, "End a hold")
	BackUp = declare[None, None]("Server", "backUp",
		"GET /v1/backup", ServerAdmin, "Download a backup of the journal and of runs' output", sends("application/zip"))
	Diagnose = declare[None, []doctor.Check]("Server", "diagnose",
		"GET /v1/doctor", ServerAdmin, "Check the servers' clocks, zone data, fsync, replicas, disks and versions")
)

// CallEndpoint has an operation for each method that an endpoint may have.
var CallEndpoint = map[string]*Route{
	"GET": call[wire.RunWait]("Get"), "DELETE": call[wire.RunWait]("Delete"),
	"POST": call[callInput]("Post"), "PUT": call[callInput]("Put"), "PATCH": call[callInput]("Patch"),
}

type callInput = With[wire.RunWait, events.JSON]

func call[In any](method string) *Route {
	return declare[In, wire.Started]("Endpoints", "callEndpoint"+method, strings.ToUpper(method)+" /projects/{project}/call/{path...}", Viewer,
		"Run a published endpoint whose roles admit the token; the JSON body, or else the query, is its inputs", accepted).Route
}
