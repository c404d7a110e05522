package op

import "github.com/belfry/belfry/engine/api/wire"

// The files that steps left.
var (
	ListRunFiles = declare[wire.FilesQuery, wire.Page[wire.RunFile]]("Runs", "listRunFiles",
		"GET /projects/{project}/runs/{run}/files", Viewer, "List the files that a run's steps left")
	DownloadStepFiles = declare[wire.DownloadQuery, None]("Runs", "downloadStepFiles",
		"GET /projects/{project}/runs/{run}/steps/{step}/files", Viewer, "Download a step's files as a zip archive, or one of them", sends("application/octet-stream"))
)
