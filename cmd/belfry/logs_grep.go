package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/follow"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// grepFlags are those of logs that search.
type grepFlags struct {
	wire.LogSearch
	most int
	// dependent are the flags that mean nothing without --grep.
	dependent []string
}

func addGrepFlags(cmd *cobra.Command) *grepFlags {
	f, flags := new(grepFlags), cmd.Flags()
	flags.StringVar(&f.Grep, "grep", "", "search the output of many runs for lines that match this regular `expression`")
	flags.BoolVarP(&f.IgnoreCase, "ignore-case", "i", false, "with --grep, ignore letter case")
	flags.StringVar((*string)(&f.Status), "status", "", "with --grep, only runs that are running, succeeded or failed")
	flags.IntVarP(&f.most, "limit", "n", 1000, "with --grep, most lines to show, or 0 for all")
	f.dependent = append(addRunScopeFlags(cmd, &f.RunScope), "ignore-case", "status", "limit")
	cmd.MarkFlagsMutuallyExclusive("grep", "follow")
	cmd.MarkFlagsMutuallyExclusive("grep", "attempt")
	return f
}

// asked reports whether the command is a search.
func (f *grepFlags) asked(cmd *cobra.Command) (bool, error) {
	for _, name := range f.dependent {
		if cmd.Flags().Changed(name) && !cmd.Flags().Changed("grep") {
			return false, fmt.Errorf("--%s narrows a search; add --grep, or find the run with `belfry runs`", name)
		}
	}
	return cmd.Flags().Changed("grep"), nil
}

// search prints each page as it comes. Like grep, it fails if no line matches.
func (f *grepFlags) search(s *session, subject follow.Subject, step events.StepID) error {
	f.Schedule, f.Step = subject.Schedule, step
	if subject.OneRun {
		f.Schedule, f.Run = "", subject.Run.ID
	}
	all, shown := wire.LogMatches{Matches: []wire.LogMatch{}}, 0
	for more := true; more; more = all.Next != "" && (f.most <= 0 || shown < f.most) {
		f.Cursor, f.Limit = all.Next, max(f.most-shown, 0)
		bar := s.Progress("Searching runs")
		page, err := s.api.SearchLogs(s.ctx, s.project, f.LogSearch, func(p wire.Progress) { bar.Set(all.Searched+int(p.Done), all.Searched+int(p.Total)) })
		bar.Done()
		if err != nil {
			return err
		}
		all.Searched, all.Incomplete, all.Next, shown = all.Searched+page.Searched, all.Incomplete+page.Incomplete, page.Next, shown+len(page.Matches)
		for _, m := range page.Matches {
			if s.JSON {
				all.Matches = append(all.Matches, m)
			} else {
				s.Line("%s %s %s %s:%d: %s", display.Time(m.CreatedAt), cmp.Or(string(m.Schedule), m.Target.String()), words.ShortID(m.Run), cmp.Or(m.Step, "ping"), m.Line, m.Text)
			}
		}
	}
	err := s.Result(all, func() {
		if all.Next != "" {
			s.Note("There are more. Add --limit with a larger number, or 0 for all.")
		} else {
			s.Hint("%s in %s.", words.Count(shown, "line"), words.Count(all.Searched, "run"))
		}
		if all.Incomplete > 0 {
			s.Note("Output of %s was erased or is no longer kept, and was not searched.", words.Count(all.Incomplete, "run"))
		}
	})
	if err == nil && shown == 0 {
		return exitStatus(1)
	}
	return err
}
