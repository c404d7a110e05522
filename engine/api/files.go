package api

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"path"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/transfer"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

var downloads = &limit{"downloads of files", 8, 20 * time.Second}

func init() {
	handle(op.ListRunFiles, listRunFiles)
	handleStream(op.DownloadStepFiles, downloads, downloadStepFiles)
}

// listRunFiles has a cursor of two positions: the step's in the run, and the file's in the step.
func listRunFiles(c *call, query wire.FilesQuery) (page wire.Page[wire.RunFile], err error) {
	var firstStep, firstFile uint
	if _, err := fmt.Sscanf(cmp.Or(query.Cursor, "0.0"), "%d.%d\n", &firstStep, &firstFile); err != nil {
		return page, badCursor(query.Paging)
	}
	run, err := c.findRun()
	if err != nil {
		return page, err
	}
	if query.Step != "" && run.Step(query.Step) == nil {
		return page, decide.NotFound("step", query.Step)
	}
	page.Items = []wire.RunFile{}
	for at := firstStep; at < uint(len(run.Steps)); at, firstFile = at+1, 0 {
		step := run.Steps[at]
		if step.Files == nil || query.Step != "" && query.Step != step.ID && query.Step != step.Parent {
			continue
		}
		files, err := filesOf(c, run, step)
		if err != nil {
			return page, explainFiles(step.ID, err)
		}
		for i := firstFile; i < uint(len(files)); i++ {
			if len(page.Items) == pageSize(query.Paging) {
				page.Next = fmt.Sprintf("%d.%d", at, i)
				return page, nil
			}
			page.Items = append(page.Items, files[i])
		}
	}
	return page, nil
}

// openFiles refuses an erased run's files even while some of their bytes are left.
func openFiles(c *call, run *projections.Run, step *projections.Step) (*transfer.Archive, error) {
	if run.Erased != nil && step.CarriedFrom == "" {
		return nil, journal.ErrFilesGone
	}
	return c.node.Transfers().OpenArchive(c.ctx, *step.Files)
}

func filesOf(c *call, run *projections.Run, step *projections.Step) (listed []wire.RunFile, _ error) {
	var files []*zip.File
	archive, err := openFiles(c, run, step)
	if err == nil {
		files, err = archive.Files()
	}
	if errors.Is(err, journal.ErrFilesGone) {
		return []wire.RunFile{{Step: step.ID, Bytes: step.Files.Bytes, Gone: true}}, nil
	}
	for _, f := range files {
		listed = append(listed, wire.RunFile{Step: step.ID, Path: f.Name, Bytes: f.FileInfo().Size(), Link: f.Mode().Type() == fs.ModeSymlink})
	}
	return listed, err
}

func downloadStepFiles(c *call, query wire.DownloadQuery, out *stream) error {
	run, err := c.node.View().Run(c.ctx, c.Project, c.Run)
	if err != nil {
		return err
	}
	step, err := existing(run.Step(c.Step), "step", c.Step)
	if err != nil {
		return err
	}
	if step.Files == nil {
		return events.Problemf(events.NotFound, "", "step %s has left no files", c.Step).Try("list the run's files to see which steps and items have")
	}
	archive, err := openFiles(c, run, step)
	switch {
	case err != nil:
	case query.Path == "":
		_, err = archive.WriteTo(attachment{out, string(c.Step) + ".zip"})
	default:
		err = sendFile(archive, query.Path, attachment{out, path.Base(query.Path)})
	}
	return explainFiles(c.Step, err)
}

func sendFile(archive *transfer.Archive, name string, w io.Writer) error {
	files, err := archive.Files()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(files, func(f *zip.File) bool { return f.Name == path.Clean(name) })
	if at < 0 {
		return events.Problemf(events.NotFound, "path", "the step left no file %.200q", name).Try("list the run's files")
	}
	content, err := files[at].Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.Copy(w, content); err != nil {
		return err
	}
	_, err = w.Write(nil) // An empty file needs its name too.
	return err
}

// attachment has a browser save an answer and never show it. Its header waits for the first write, as a refusal may come until then.
type attachment struct {
	out  *stream
	name string
}

func (a attachment) Write(p []byte) (int, error) {
	if !a.out.begun {
		a.out.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
	}
	return a.out.Write(p)
}

func explainFiles(step events.StepID, err error) error {
	kind := events.NotFound
	switch {
	case errors.Is(err, transfer.ErrDamaged):
		kind = wire.Internal
	case !errors.Is(err, journal.ErrFilesGone):
		return err
	}
	return events.Problemf(kind, "", "the files of step %s cannot be read: %v", step, err).Try("run the step again")
}
