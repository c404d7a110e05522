package op

import "github.com/belfry/belfry/engine/api/wire"

// Renaming, searching, erasing and deleting.
var (
	RenameSchedule = declare[wire.Rename, wire.Schedule]("Schedules", "renameSchedule",
		"POST /projects/{project}/schedules/{name}/rename", Member, "Rename a schedule, which keeps its history, due time and alerts")
	SearchLogs = declare[wire.LogSearch, wire.LogMatches]("Runs", "searchLogs",
		"GET /projects/{project}/logs", Viewer, "Search what runs printed", slow)
	EraseRun = declare[wire.Erase, wire.Run]("Runs", "eraseRun",
		"POST /projects/{project}/runs/{run}/erase", Admin, "Erase a finished run's output and files, on record", slow)
	DeleteProject = declare[wire.Removal, None]("Projects", "deleteProject",
		"DELETE /projects/{project}", ServerAdmin, "Delete a project that is empty, or with force, all that it holds; its past stays readable")
)
