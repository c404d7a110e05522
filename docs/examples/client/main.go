// Command client shows the Go client: it saves a script, schedules it, runs it now and prints its output.
// It reads BELFRY_URL and BELFRY_TOKEN.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	api, err := client.New(client.Config{URL: cmp.Or(os.Getenv("BELFRY_URL"), "127.0.0.1:7420"), Token: os.Getenv("BELFRY_TOKEN")})
	if err != nil {
		return err
	}
	defer api.Close()

	const project = events.DefaultProject
	if _, err := api.SaveScript(ctx, project, "examples/greet", `echo "Hello from $BELFRY_SCHEDULE with $BELFRY_INPUTS"`); err != nil {
		return err
	}
	draft := events.ScheduleDraft{
		Name:    "greet",
		Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: "0 9 * * MON", Timezone: "Europe/London"},
		Target:  events.Target{Kind: events.TargetScript, Name: "examples/greet"},
		Inputs:  `{"to":"world"}`,
	}
	schedule, err := api.CreateSchedule(ctx, project, draft)
	if wire.Is(err, events.Conflict) {
		schedule, err = api.Schedule(ctx, project, draft.Name)
	}
	if err != nil {
		return err
	}
	fmt.Println("Next due:", schedule.NextDueAt)

	started, err := api.TriggerSchedule(ctx, project, schedule.Name, wire.RunOptions{})
	if err != nil {
		return err
	}
	if err := api.CopyLogs(ctx, os.Stdout, project, started.Request, wire.LogQuery{Follow: true}); err != nil {
		return err
	}
	finished, err := api.AwaitRun(ctx, project, started.Request)
	if err != nil {
		return err
	}
	fmt.Println("Status:", finished.Status)
	return nil
}
