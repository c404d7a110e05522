package mcp

import (
	"cmp"
	"context"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

type whyArguments struct {
	Name string    `json:"name" minLength:"1" doc:"A schedule's name, a run's id, or a host schedule's HOST/PROFILE"`
	At   time.Time `json:"at,omitempty" doc:"When it should have run; default the latest occurrence"`
}

type schedulesArguments struct {
	Paging
	Search string `json:"search,omitempty" doc:"Only those with this text in their name or target"`
}

type runsArguments struct {
	Paging
	Schedule events.ScheduleName `json:"schedule,omitempty"`
	Status   events.Status       `json:"status,omitempty" enum:"running,succeeded,failed,skipped"`
}

type runArguments struct {
	ID events.RunID `json:"id" minLength:"1"`
}

type triggerArguments struct {
	Name events.ScheduleName `json:"name" minLength:"1"`
	wire.RunOptions
}

type cardsArguments struct {
	Paging
	Status events.CardStatus `json:"status,omitempty" doc:"Such as open, claimed, done or failed"`
}

func (p Project) tools() []tool {
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true}
	startsWork := &sdk.ToolAnnotations{DestructiveHint: new(true)} // The work may do anything.
	return []tool{
		newTool("status", reads, "Show how the servers, the hosts and the project stand, and what needs a person.",
			func(context.Context, struct{}) ([]string, error) { return asJSON(p.Status()) }),
		newTool("why", reads, "Say why a schedule or a run did what it did, or did nothing.",
			func(ctx context.Context, in whyArguments) ([]string, error) {
				return asJSON(p.API.Why(ctx, p.Name, wire.WhyQuery{Name: in.Name, At: in.At}))
			}),
		newTool("list_schedules", reads, "List schedules by name, with their triggers, next due times and latest results.",
			func(ctx context.Context, in schedulesArguments) ([]string, error) {
				return list(in.Paging, func(paging wire.Paging) (wire.Page[wire.Schedule], error) {
					return p.API.Schedules(ctx, p.Name, wire.ScheduleQuery{Paging: paging, Search: in.Search})
				})
			}),
		newTool("list_runs", reads, "List runs, newest first, without their steps.",
			func(ctx context.Context, in runsArguments) ([]string, error) {
				return list(in.Paging, func(paging wire.Paging) (wire.Page[wire.Run], error) {
					page, err := p.API.Runs(ctx, p.Name, wire.RunQuery{Paging: paging, Schedule: in.Schedule, Status: in.Status})
					for i := range page.Items {
						page.Items[i].Steps = nil
					}
					return page, err
				})
			}),
		newTool("get_run", reads, "Show one run with its steps and their outputs.",
			func(ctx context.Context, in runArguments) ([]string, error) {
				return asJSON(p.API.Run(ctx, p.Name, in.ID))
			}),
		newTool("logs", reads, "Read what a run printed: its end, or the part from an offset.", p.logs),
		newTool("preview_cron", reads, "Say a cron expression in words, and when it would fire. Nothing is saved.",
			func(ctx context.Context, in wire.CronPreview) ([]string, error) {
				return asJSON(p.API.PreviewCron(ctx, p.Name, in))
			}),
		newTool("trigger_schedule", startsWork, "Run a schedule now, even if it is paused. It answers at once; request_id is the run's id.",
			func(ctx context.Context, in triggerArguments) ([]string, error) {
				return asJSON(p.API.TriggerSchedule(ctx, p.Name, in.Name, in.RunOptions))
			}),
		newTool("list_cards", reads, "List the cards of the project's board, newest first.",
			func(ctx context.Context, in cardsArguments) ([]string, error) {
				return list(in.Paging, func(paging wire.Paging) (wire.Page[wire.Card], error) {
					return p.API.Cards(ctx, p.Name, wire.CardQuery{Paging: paging, Status: in.Status})
				})
			}),
		newTool("add_card", startsWork, "Put a piece of work on the project's board, for a worker or an agent to take.",
			func(ctx context.Context, in events.CardSpec) ([]string, error) {
				return asJSON(p.API.AddCard(ctx, p.Name, in))
			}),
	}
}

// Paging is part of the arguments of each list.
type Paging struct {
	Limit  int    `json:"limit,omitempty" minimum:"1" maximum:"200" doc:"Most items to return; default 20"`
	Cursor string `json:"cursor,omitempty" doc:"The next_cursor of the previous answer"`
}

const defaultLimit = 20

// list asks for fewer items until they fit an answer, so that its cursor skips none.
func list[T any](paging Paging, fetch func(wire.Paging) (wire.Page[T], error)) ([]string, error) {
	type answer struct {
		Next  string `json:"next_cursor,omitempty"`
		Items []T    `json:"items"`
	}
	for limit := cmp.Or(paging.Limit, defaultLimit); ; {
		page, err := fetch(wire.Paging{Limit: limit, Cursor: paging.Cursor})
		texts, err := asJSON(answer{page.Next, page.Items}, err)
		limit = min(limit, len(page.Items)) / 2
		if err != nil || len(texts[0]) <= MaxAnswerBytes || limit == 0 {
			return texts, err
		}
	}
}
