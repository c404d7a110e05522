package main

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/transfer"
)

func init() {
	addCommand(groupExplain, filesCommand)
	addCommand(groupExplain, downloadCommand)
}

func filesCommand() *cobra.Command {
	return listCommand(&cobra.Command{
		Use: "files RUN [STEP]", Short: "List the files that a run's steps left",
		Example:           `  belfry files 3f2a9c1e`,
		ValidArgsFunction: completeEach(completeRuns),
	}, listRunFiles, printRunFiles, func(*session) string { return "No step that has ended left files in $BELFRY_FILES_OUT." })
}

func listRunFiles(s *session, args []string, paging wire.Paging) (wire.Page[wire.RunFile], error) {
	return s.api.RunFiles(s.ctx, s.project, events.RunID(args[0]), wire.FilesQuery{Paging: paging, Step: events.StepID(optional(args, 1))})
}

func printRunFiles(p *display.Printer, files []wire.RunFile) {
	table := p.Table("STEP", "SIZE", "PATH")
	for _, f := range files {
		size := humanize.IBytes(uint64(f.Bytes))
		if f.Gone {
			f.Path = "(no longer kept)"
		} else if f.Link {
			size = "link"
		}
		table.Row(f.Step, size, f.Path)
	}
	table.Print()
}

func downloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "download RUN [STEP] [PATH]", Short: "Download the files that a run's steps left",
		Long: `Download a run's files, or one step's, into a new directory for each step, as in $BELFRY_FILES_IN.
With a PATH, print that one file instead.`,
		Example: `  belfry download 3f2a9c1e --to results
  belfry download 3f2a9c1e extract rows > rows.csv`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeRuns),
	}
	to := cmd.Flags().String("to", ".", "the directory in which to make the steps' directories")
	return clientCommand(cmd, func(s *session, args []string) error {
		run := events.RunID(args[0])
		if len(args) == 3 {
			if cmd.Flags().Changed("to") || args[2] == "" {
				return errors.New("one file is printed: give its PATH, and redirect it with > instead of --to")
			}
			w := s.Output()
			return errors.Join(s.download(w, run, events.StepID(args[1]), args[2]), w.Close())
		}
		files, err := everything(func(paging wire.Paging) (wire.Page[wire.RunFile], error) { return listRunFiles(s, args, paging) })
		if err != nil {
			return err
		}
		if len(files) == 0 {
			return events.Problemf(events.NotFound, "", "there is nothing to download").Try("have a step leave files in $BELFRY_FILES_OUT, and wait for it to end")
		}
		made := []string{}
		for _, f := range slices.CompactFunc(files, func(a, b wire.RunFile) bool { return a.Step == b.Step }) {
			dir := filepath.Join(*to, filepath.Base(string(f.Step)))
			if failure := s.downloadStep(run, f.Step, dir); failure != nil {
				err = errors.Join(err, failure)
			} else {
				made = append(made, dir)
			}
		}
		return errors.Join(err, s.Result(made, func() {
			for _, dir := range made {
				s.Line("%s", dir)
			}
		}))
	})
}

func (s *session) download(w io.Writer, run events.RunID, step events.StepID, path string) error {
	body, err := s.api.Download(s.ctx, s.project, run, step, path)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("the download from step %s broke off: %w", step, err)
	}
	return nil
}

// downloadStep makes dir whole or not at all, and replaces nothing.
func (s *session) downloadStep(run events.RunID, step events.StepID, dir string) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s already exists; remove it, or choose another place with --to", dir)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(filepath.Dir(dir), ".belfry-download-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	f, err := os.Create(filepath.Join(temp, "zip"))
	if err != nil {
		return err
	}
	if err := errors.Join(s.download(f, run, step, ""), f.Close()); err != nil {
		return err
	}
	archive, err := zip.OpenReader(f.Name())
	if err != nil {
		return err
	}
	defer archive.Close()
	root, err := os.OpenRoot(temp)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := transfer.Unpack(s.ctx, &archive.Reader, root, "files", nil); err != nil {
		return err
	}
	return os.Rename(filepath.Join(temp, "files"), dir)
}
