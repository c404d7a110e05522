package main

import (
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupExplain, func() *cobra.Command {
		return parentCommand(&cobra.Command{Use: "audit", Short: "Verify the journal, or export it"}, auditVerifyCommand(), auditExportCommand())
	})
}

func auditVerifyCommand() *cobra.Command {
	var query wire.VerifyQuery
	cmd := inquiryCommand(&cobra.Command{
		Use:   "verify",
		Short: "Check the hash chain, and that the engine kept its promises",
		Long: `Check the hash chain, that nothing started twice, that each due occurrence is accounted for, that overlap
policies and locks held, and that each dispatch went to a host that could take it. The check runs on this
machine. It exits with 1, and names the first bad commit, if anything is wrong.

Keep the head that it prints somewhere else. With --head, a later check proves that nothing up to it was rewritten.`,
		Example: `  belfry audit verify
  belfry audit verify --head 1200:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  belfry audit verify --file journal.jsonl`,
		Args: argsAsInUse,
	}, func(q *inquiry, _ []string) error {
		auditor := q.file
		if auditor == nil {
			export, err := q.api.ExportEvents(q.ctx, wire.ExportQuery{})
			if err != nil {
				return err
			}
			defer export.Close()
			auditor, err = audit.FromStream(export)
			if err != nil {
				return err
			}
		}
		found, err := auditor.Reporting(q.progress).Verify(q.ctx, query)
		if errors.Is(err, io.ErrUnexpectedEOF) && q.file == nil {
			// A server breaks an export off at damage, and only its own check can say where that is.
			found, err = q.api.Verify(q.ctx, query, q.progress)
		}
		if err == nil {
			err = q.Result(found, func() { printVerification(q.Printer, found) })
		}
		if err == nil && !found.OK {
			return exitStatus(1)
		}
		return err
	})
	cmd.Flags().StringVar(&query.Head, "head", "", "a head printed earlier, which the journal must still hold")
	_ = cmd.Flags().MarkHidden("project") // The flag was just added.
	return cmd
}

func printVerification(p *display.Printer, v wire.Verification) {
	if v.OK {
		p.Line("The journal is sound.")
	} else {
		p.Line("The journal is NOT sound. The first bad commit is %d.", v.Violations[0].Commit)
	}
	for _, violation := range v.Violations {
		p.Line("  %s", violation.Error())
	}
	if v.More > 0 {
		p.Line("  and %d more", v.More)
	}
	for _, change := range v.ZoneChanges {
		p.Line("The zone data for %s has changed since, which is no violation. It affects %s, first in commit %d: %s.",
			change.Zone, words.Count(change.Count, "record"), change.Commit, change.Message)
	}
	if v.Base > 0 {
		p.Line("It has been trimmed, so its snapshot is trusted for all up to commit %d.", v.Base)
	}
	if v.Held > 0 {
		p.Line("It holds the earlier head, at commit %d.", v.Held)
	}
	t := p.Table()
	t.Field("Events", v.Head.Events)
	t.Field("Occurrences", v.Occurrences)
	t.Field("Dispatches", v.Dispatches)
	t.Field("Last commit", display.Time(v.At))
	t.Field("Head", audit.FormatHead(v.Head))
	t.Print()
}

func auditExportCommand() *cobra.Command {
	var filter func() wire.EventFilter
	var format, path string
	cmd := inquiryCommand(&cobra.Command{
		Use:   "export",
		Short: "Write out the whole journal, or the events that filters select",
		Long: `With no filter, write the whole journal as JSON Lines, which belfry audit verify --file checks on any
machine. That takes a server admin's token. With a filter or as CSV, write the events that the token may see.`,
		Example: `  belfry audit export --out journal.jsonl
  belfry audit export --project default --since 30d --type schedule --out edits.csv`,
		Args: argsAsInUse,
	}, func(q *inquiry, _ []string) error {
		if format == "" && strings.EqualFold(filepath.Ext(path), ".csv") {
			format = string(wire.CSV)
		}
		write, err := exporter(q, wire.ExportQuery{EventFilter: filter(), Format: wire.ExportFormat(strings.ToLower(format))})
		if err != nil {
			return err
		}
		if path != "" && path != "-" {
			return fsutil.Replace(path, write)
		}
		if display.IsTerminal(q.Out) {
			q.bar.Done()
		}
		out := q.Output()
		return errors.Join(write(out), out.Close())
	})
	filter = addEventFilterFlags(cmd)
	cmd.Flags().StringVar(&format, "format", "", "jsonl or csv (default jsonl, or csv if --out ends in .csv)")
	cmd.Flags().StringVarP(&path, "out", "o", "", "write to this file, whole or not at all, in place of standard output")
	completeFlag(cmd, "format", completeWords(string(wire.JSONLines), string(wire.CSV)))
	completeFlag(cmd, "out", completeFiles)
	return cmd
}

func exporter(q *inquiry, query wire.ExportQuery) (func(io.Writer) error, error) {
	if q.file != nil {
		return q.file.Export(q.ctx, holderOfFile, query)
	}
	export, err := q.api.ExportEvents(q.ctx, query)
	return func(w io.Writer) error {
		defer export.Close()
		if _, err = io.Copy(w, export); errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the server broke the export off; if it does so again, `belfry audit verify` says whether the journal is damaged")
		}
		return err
	}, err
}
