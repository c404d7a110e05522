package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupExplain, forecastCommand) }

func forecastCommand() *cobra.Command {
	var query wire.ForecastQuery
	var eachFire bool
	ahead := 24 * time.Hour
	cmd := inquiryCommand(&cobra.Command{
		Use:   "forecast",
		Short: "Say what will fire, where it could run, and which caps it will exceed",
		Long: `Run the server's decisions ahead, as if definitions and hosts stay as they are and each step takes
as long as its latest ones did. With --file, it starts at the file's last commit.`,
		Example: `  belfry forecast
  belfry forecast --for 7d --prefix backup- --fires`,
		Args: argsAsInUse,
	}, func(q *inquiry, _ []string) error {
		if ahead < time.Second {
			return fmt.Errorf("--for: %s is too short; give a second or more, such as 24h", ahead)
		}
		query.Secs = int(ahead.Seconds())
		forecast, err := q.source.Forecast(q.ctx, q.project, query)
		if err != nil {
			return err
		}
		return q.Result(forecast, func() {
			q.Line("%s from %s to %s.", words.Count(forecast.Total, "fire"), display.Time(forecast.From), display.Time(forecast.To))
			if forecast.To.Sub(forecast.From) < events.Seconds(query.Secs) {
				q.Line("It ends there because there is too much to work through.")
			}
			printForecast(q.Printer, forecast, eachFire)
		})
	})
	flags := cmd.Flags()
	flags.Var(when.DurationFlag(&ahead), "for", "how far to look")
	flags.StringVar(&query.Prefix, "prefix", "", "list only schedules whose names start with this")
	flags.IntVar(&query.Limit, "limit", wire.MaxPage, "most rows in each list")
	flags.BoolVar(&eachFire, "fires", false, "also list each fire")
	return cmd
}

func printForecast(p *display.Printer, forecast wire.Forecast, eachFire bool) {
	if len(forecast.Schedules) > 0 {
		p.Heading("Schedules")
		t := p.Table("NAME", "FIRST", "FIRES", "NOT RUN", "TAKES", "COULD RUN ON")
		for _, s := range forecast.Schedules {
			takes := ""
			if s.TakesSecs > 0 {
				takes = words.Duration(time.Duration(s.TakesSecs * float64(time.Second)))
			}
			t.Row(s.Name, display.Time(s.First), s.Fires, s.Skipped, takes, display.Clip(couldRunOn(s.Placements), 80))
		}
		t.Print()
	}
	if eachFire && len(forecast.Fires) > 0 {
		p.Heading("Fires")
		t := p.Table("AT", "NAME", "NOT RUN BECAUSE")
		for _, fire := range forecast.Fires {
			t.Row(display.Time(fire.At), fire.Name, fire.Skip)
		}
		t.Print()
		noteUnlisted(p, len(forecast.Fires), forecast.Total)
	}
	if len(forecast.Warnings) > 0 {
		p.Heading("Caps exceeded")
	} else if forecast.Total > 0 {
		p.Heading("No cap is exceeded.")
	}
	for _, warning := range forecast.Warnings {
		p.Line("%s", local(warning.Sentence))
	}
}

func couldRunOn(placements []wire.Placement) string {
	var parts []string
	for _, placement := range placements {
		var hosts []string
		for _, verdict := range placement.Hosts[:min(placement.Able, len(placement.Hosts), 3)] {
			hosts = append(hosts, string(verdict.Host))
		}
		if more := placement.Able - len(hosts); more > 0 {
			hosts = append(hosts, fmt.Sprintf("%d more", more))
		} else if hosts == nil {
			hosts = []string{"no host"}
		}
		if part := strings.Join(hosts, ", "); len(placements) > 1 {
			parts = append(parts, placement.Work+": "+part)
		} else {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "; ")
}
