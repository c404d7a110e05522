package client

import (
	"context"
	"io"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// RunFiles lists the files that a run's steps left.
func (c Operations) RunFiles(ctx context.Context, project events.ProjectName, id events.RunID, query wire.FilesQuery) (wire.Page[wire.RunFile], error) {
	return Do(ctx, c, op.ListRunFiles, op.Path{Project: project, Run: id}, query)
}

// Download returns one of a step's files, or with no path a zip archive of them all. The caller closes it.
// Reading fails, and does not just end, if the checksum is wrong.
func (c *Client) Download(ctx context.Context, project events.ProjectName, id events.RunID, step events.StepID, path string) (io.ReadCloser, error) {
	return stream(ctx, c, op.DownloadStepFiles, op.Path{Project: project, Run: id, Step: step}, wire.DownloadQuery{Path: path})
}
