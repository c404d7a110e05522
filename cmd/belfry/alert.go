package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupAdmin, alertCommand) }

func alertCommand() *cobra.Command {
	sinks, silences := pageOf(op.ListSinks), pageOf(op.ListSilences)
	completeSinks := completeList(sinks, func(s wire.Sink) (string, string) { return string(s.Name), "" })
	completeSilences := completeList(silences, func(s events.Silence) (string, string) { return words.ShortID(s.ID), s.Words() })
	return parentCommand(&cobra.Command{
		Use: "alert", Aliases: []string{"alerts"}, Short: "Say where alerts go, test that, and silence them",
		Example: `  belfry secret set OPS_SLACK    # asks for the webhook's URL
  belfry alert add slack:OPS_SLACK
  belfry alert test
  belfry alert silence nightly --for 2h --reason 'moving the database'`,
	},
		alertAddCommand(),
		listCommand(listOf("List sinks, and how their deliveries stand"), pages(sinks), printSinks, try("Nobody is told of alerts.", "alert add --help")),
		deleteCommand("remove SINK...", "Remove sinks; their secrets stay", completeSinks, "Removed sink", func(s *session, name events.Receiver) error {
			_, err := client.Do(s.ctx, s.api.Operations, op.RemoveSinks, op.Path{Project: s.project}, wire.SinkName{Sink: name})
			return err
		}),
		alertTestCommand(completeSinks), alertSilenceCommand(),
		listCommand(&cobra.Command{Use: "silences", Short: "List the silences in force"}, pages(silences), printSilences, func(*session) string { return "Nothing is silenced." }),
		actionCommand("unsilence ID", "End a silence; what it covered that still stands is told", completeSilences, unsilence,
			func(s *session, _ deleted) { s.Line("Ended the silence.") }))
}

func unsilence(s *session, typed string) (deleted, error) {
	silences, err := everything(func(paging wire.Paging) (wire.Page[events.Silence], error) { return pageOf(op.ListSilences)(s, paging) })
	if err != nil {
		return deleted{}, err
	}
	silence, err := edit.Pick(silences, typed, "silence", s.suggest("alert silences"), func(s events.Silence) (string, string) { return string(s.ID), string(s.ID) })
	if err != nil {
		return deleted{}, err
	}
	_, err = client.Do(s.ctx, s.api.Operations, op.Unsilence, op.Path{Project: s.project, Silence: silence.ID}, op.None{})
	return deleted{[]string{string(silence.ID)}}, err
}

func printSinks(p *display.Printer, sinks []wire.Sink) {
	table := p.Table("SINK", "GETS", "PENDING", "LAST ATTEMPT")
	for _, sink := range sinks {
		table.Row(sink.Name, sink.Words(), sink.Pending, sink.AnsweredAt)
	}
	table.Print()
	for _, sink := range sinks {
		if sink.Problem != "" {
			p.Line("%s is failing: %s.", sink.Name, sink.Problem)
		}
	}
}

func printSilences(p *display.Printer, silences []events.Silence) {
	table := p.Table("ID", "COVERS", "UNTIL", "BY", "REASON")
	for _, silence := range silences {
		table.Row(words.ShortID(silence.ID), silence.Words(), silence.Until, silence.CreatedBy, silence.Reason)
	}
	table.Print()
}

func alertAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add SERVICE:NAME", Short: "Send alerts to e-mail, Slack, Teams, Discord, ntfy, PagerDuty, a webhook or a profile",
		Long: `Send alerts to a sink. One that leads nowhere is refused.

  email:SECRET       the secret holds smtp://USER:PASSWORD@HOST:587, or smtps://
  slack:SECRET       the secret holds a webhook's URL; so for teams and discord
  ntfy:SECRET        the secret holds a topic's URL
  pagerduty:SECRET   the secret holds https://KEY@events.pagerduty.com/v2/enqueue
  webhook:NAME       the servers have a URL in BELFRY_WEBHOOK_<NAME>
  profile:NAME       a host runs it, with the notice as its inputs

The kinds of alert are ` + display.List(events.AlertKinds) + ".",
		Example: `  belfry alert add slack:DATA_SLACK --label team=data --log-lines 20 --remind-every 4h
  belfry alert add pagerduty:ON_CALL --on failure,overdue,host_offline
  belfry alert add email:SMTP --from belfry@example.com --to ops@example.com`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(),
	}
	flags := edit.Add(cmd, edit.Sink())
	return clientCommand(cmd, func(s *session, args []string) error {
		sink, err := events.ParseSink(args[0])
		if err == nil {
			err = flags.Apply(&sink)
		}
		if err != nil {
			return err
		}
		settings, err := client.Do(s.ctx, s.api.Operations, op.AddSink, op.Path{Project: s.project}, sink)
		if err != nil {
			return flags.Blame(err)
		}
		return s.Result(settings, func() {
			s.Line("%s gets %s.", sink.Receiver(), sink.Words())
			s.Hint("Try it with `%s`.", s.suggest("alert test"))
		})
	})
}

func alertTestCommand(complete cobra.CompletionFunc) *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "test [SINK]", Short: "Send a test through each sink, or one, and report the answers",
		Long: "Send a test through each sink, or one, and report the answers. It fails unless all are delivered.\n\nIn PagerDuty it opens an incident of severity info, and resolves it at once.",
		Args: argsAsInUse, ValidArgsFunction: completeEach(complete),
	}, func(s *session, args []string) error {
		tested, err := client.Do(s.ctx, s.api.Operations, op.TestSinks, op.Path{Project: s.project}, wire.SinkName{Sink: events.Receiver(optional(args, 0))})
		if err != nil {
			return err
		}
		if len(tested.Answers) == 0 {
			return fmt.Errorf("project %s has no sinks, so nobody is told of alerts; see `belfry alert add --help`", s.project)
		}
		var failed []string
		for _, answer := range slices.DeleteFunc(slices.Clone(tested.Answers), func(a wire.SinkAnswer) bool { return a.Delivered }) {
			failed = append(failed, string(answer.Sink))
		}
		err = s.Result(tested, func() {
			table := s.Table("SINK", "RESULT", "ANSWER")
			for _, answer := range tested.Answers {
				result := display.State("failed")
				if answer.Delivered {
					result = "delivered"
				}
				table.Row(answer.Sink, result, answer.Answer)
			}
			table.Print()
		})
		if err == nil && len(failed) > 0 {
			err = errors.New("the test did not reach " + strings.Join(failed, ", "))
		}
		return err
	})
}

func alertSilenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "silence [SCHEDULE]", Short: "Keep some alerts from their sinks for a while",
		Long: `Keep some alerts from their sinks for a while. With no schedule, --label, --host or --on, it covers the whole project.

They are still recorded, and still show in belfry status. Those that stand when it ends are told then.`,
		Example: `  belfry alert silence nightly --for 2h --reason 'moving the database'
  belfry alert silence --label team=data --until 'tomorrow 09:00' --reason 'warehouse upgrade'
  belfry alert silence --host ash --on host_offline --for 30m --reason reboot`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}
	flags := edit.Add(cmd, edit.Silence())
	return clientCommand(cmd, func(s *session, args []string) error {
		var draft events.SilenceDraft
		draft.Schedule = events.ScheduleName(optional(args, 0))
		if err := edit.OneOf(flags.Given("for", "until"), true, "say when it ends, with --for 2h or --until TIME"); err != nil {
			return err
		}
		if err := flags.Apply(&draft); err != nil {
			return err
		}
		if strings.TrimSpace(draft.Reason) == "" {
			return errors.New("say why with --reason, for whoever is on call")
		}
		silence, err := client.Do(s.ctx, s.api.Operations, op.Silence, op.Path{Project: s.project}, draft)
		if err != nil {
			return flags.Blame(err)
		}
		return s.Result(silence, func() {
			s.Line("Silenced %s until %s.", silence.Words(), s.When(silence.Until.Round(time.Second)))
			s.Hint("End it early with `%s`.", s.suggest("alert unsilence %s", words.ShortID(silence.ID)))
		})
	})
}
