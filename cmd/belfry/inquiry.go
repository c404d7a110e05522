package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// source answers questions about the journal. A server's client is one, and so is a file.
type source interface {
	Why(context.Context, events.ProjectName, wire.WhyQuery) (wire.Story, error)
	ScheduleHistory(context.Context, events.ProjectName, events.ScheduleName, wire.Paging) (wire.Page[wire.Edit], error)
	Forecast(context.Context, events.ProjectName, wire.ForecastQuery) (wire.Forecast, error)
	Replay(context.Context, events.ProjectName, wire.ReplayQuery, func(wire.Progress)) (wire.Replay, error)
	Diff(context.Context, events.ProjectName, wire.DiffQuery, func(wire.Progress)) (wire.Diff, error)
	Events(context.Context, wire.EventQuery) (wire.Page[events.Entry], error)
}

// fileSource reports its progress by itself.
type fileSource struct{ *audit.Auditor }

// Whoever holds a copy of the journal can read all of it.
var holderOfFile = audit.Access{Everything: true}

func (f fileSource) Replay(ctx context.Context, project events.ProjectName, q wire.ReplayQuery, _ func(wire.Progress)) (wire.Replay, error) {
	return f.Auditor.Replay(ctx, project, q)
}

func (f fileSource) Diff(ctx context.Context, project events.ProjectName, q wire.DiffQuery, _ func(wire.Progress)) (wire.Diff, error) {
	return f.Auditor.Diff(ctx, project, q)
}

func (f fileSource) Events(ctx context.Context, q wire.EventQuery) (wire.Page[events.Entry], error) {
	return f.Auditor.Events(ctx, holderOfFile, q)
}

// inquiry is one run of a command that asks a source. For a file, it has no api.
type inquiry struct {
	*session
	source source
	file   *audit.Auditor
	bar    *display.Progress
}

func (q *inquiry) progress(p wire.Progress) {
	if p.Done > p.Total || p.Total > 1<<62 {
		p.Total = 0
	}
	q.bar.Set(int(p.Done), int(p.Total))
}

// Result clears the progress bar first.
func (q *inquiry) Result(value any, forPeople func()) error {
	q.bar.Done()
	return q.session.Result(value, forPeople)
}

// local puts the instants in a sentence in the reader's zone, as they are in tables.
func local(sentence string) string { return words.Retime(sentence, display.Time) }

// inquiryCommand runs cmd against a server, with --file against an export or a backup, or with --archive against an archive.
func inquiryCommand(cmd *cobra.Command, run func(q *inquiry, args []string) error) *cobra.Command {
	addClientFlags(cmd)
	path := cmd.Flags().String("file", "", "read this export or backup in place of a server")
	completeFlag(cmd, "file", completeFiles)
	cmd.Flags().String("archive", "", "read the archive at this `URL` in place of a server")
	cmd.MarkFlagsMutuallyExclusive("file", "archive", "url")
	cmd.MarkFlagsMutuallyExclusive("file", "archive", "context")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ask := func(s *session, file *audit.Auditor) error {
			q := &inquiry{session: s, source: s.api, bar: s.Progress("Reading the journal")}
			defer q.bar.Done()
			if file != nil {
				q.file = file.Reporting(q.progress)
				q.source = fileSource{q.file}
			}
			return run(q, args)
		}
		if !cmd.Flags().Changed("file") && !cmd.Flags().Changed("archive") {
			return withSession(cmd, func(s *session) error { return ask(s, nil) })
		}
		file, err := openJournalFile(cmd, *path)
		if err != nil {
			return err
		}
		project := cmp.Or(cmd.Flag("project").Value.String(), os.Getenv("BELFRY_PROJECT"), string(events.DefaultProject))
		err = ask(&session{Printer: printerOf(cmd), ctx: cmd.Context(), cmd: cmd, project: events.ProjectName(project)}, file)
		if cmd.Context().Err() != nil {
			err = interrupted
		}
		return errors.Join(err, file.Close())
	}
	return cmd
}

func openJournalFile(cmd *cobra.Command, path string) (*audit.Auditor, error) {
	switch {
	case cmd.Flags().Changed("archive"):
		from, err := archive.Open(cmd.Flag("archive").Value.String(), os.Getenv)
		if err != nil {
			return nil, err
		}
		return audit.OpenArchive(cmd.Context(), from)
	case path == "":
		return nil, errors.New("--file needs the path of an export or a backup")
	case path != "-":
		return audit.Open(path)
	case cmd.Name() != "verify":
		return nil, errors.New("only `belfry audit verify` can read standard input; save the export to a file")
	}
	return audit.FromStream(cmd.InOrStdin())
}
