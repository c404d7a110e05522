package decide

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/expr"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// A project's live runs that events started are bounded. Past either limit, senders are asked to wait.
const (
	MostEventRuns  = 100_000
	MostEventBytes = 64 << 20
)

var eventScope = expr.NewScope([]string{"event"}, nil)

// CheckTrigger compiles a trigger's condition.
func CheckTrigger(t trigger.Trigger) error {
	if t.If == "" {
		return nil
	}
	program, err := eventScope.Compile(t.If)
	if err == nil {
		err = program.CheckCondition()
	}
	if err != nil {
		return events.Problemf(events.Invalid, "trigger.if", "%s", err).Try(`write CEL over event, such as event.body.ref == "refs/heads/main" or event.output.rows > 0`)
	}
	return nil
}

// Verdict is what a trigger's condition made of an event. The zero value lets it run.
type Verdict struct {
	RuledOut bool
	Error    string
}

// Judge evaluates a trigger's condition, which reads event.body as JSON if it is that, and else as text.
// It needs no state, and a webhook's or a message's is judged before it is sent to the leader.
func Judge(t trigger.Trigger, event events.Delivery, body []byte) Verdict {
	verdict, _ := judge(t, event, body)
	return verdict
}

func judge(t trigger.Trigger, event events.Delivery, body []byte) (_ Verdict, cost int) {
	if t.If == "" {
		return Verdict{}, 0
	}
	program, err := eventScope.Compile(t.If)
	var holds bool
	if err == nil {
		encoded, _ := events.Marshal(event.WithoutBody()) // Its JSON was checked when it came.
		fields := events.JSON(encoded).Members()
		if !json.Valid(body) {
			body, _ = json.Marshal(string(body)) // Text always encodes.
		}
		fields["body"], fields["headers"] = events.JSON(body), cmp.Or(event.Headers, events.EmptyObject)
		holds, cost, err = program.Condition(expr.Values{Objects: map[string]string{"event": string(events.ObjectOf(fields))}})
	}
	if err != nil {
		return Verdict{Error: events.Clip(err.Error())}, cost
	}
	return Verdict{RuledOut: !holds}, cost
}

// Incoming is one webhook or message.
type Incoming struct {
	Event events.Delivery
	Key   *Key
	// TooLarge says that it comes without its body or headers, and is only to be recorded as skipped.
	TooLarge bool
	Verdict
}

// Deliver records webhooks or messages, in order. Each one that it takes has a run, which may be a skipped one.
type Deliver struct {
	ScheduleRef
	// Trigger is the one by which they were verified and judged.
	Trigger trigger.Trigger
	Events  []Incoming
}

// Receipt names the run of an event.
type Receipt struct {
	Run events.RunID
	// Repeat says that an earlier delivery made the run.
	Repeat bool
	// Skipped is why the run is over already.
	Skipped events.Reason
}

// Delivered has a receipt for each of the first events. If there were more, Refusal says why they were not taken.
type Delivered struct {
	Receipts []Receipt
	Refusal  *events.Problem
}

func (c Deliver) decide(e *Engine) (Delivered, error) {
	return onSchedule(e, c.ScheduleRef, func(p *projections.Project, s *projections.Schedule) (answer Delivered, _ error) {
		if s.Trigger != c.Trigger {
			return answer, events.Problemf(events.Busy, "", "the trigger of %s has just changed", s.Name).Try("send it again")
		}
		for i := range c.Events {
			receipt, err := e.receive(p, s, &c.Events[i])
			if err != nil {
				answer.Refusal, _ = errors.AsType[*events.Problem](err)
				break
			}
			answer.Receipts = append(answer.Receipts, receipt)
		}
		return answer, nil
	})
}

func (e *Engine) receive(p *projections.Project, s *projections.Schedule, in *Incoming) (Receipt, error) {
	if repeat, err := e.isRepeat(in.Key); err != nil {
		return Receipt{}, err
	} else if repeat {
		return Receipt{Run: in.Key.Run, Repeat: true}, nil
	}
	created := &events.RunCreated{Cause: in.Event.Cause(), Attempt: 1, DueAt: e.now, Event: &in.Event}
	e.nameRun(created, in.Key)
	skip := e.reasonToSkipEvent(s, created.Run, in.Verdict)
	switch {
	case in.TooLarge:
		message := fmt.Sprintf("its body is over %d MiB, or its headers are over %d KiB", events.MaxBodyBytes>>20, events.MaxHeadersBytes>>10)
		skip = &events.RunSkipped{Reason: events.SkipTooLarge, Message: message}
	case skip == nil && (p.EventRuns >= MostEventRuns || p.EventBytes >= MostEventBytes):
		return Receipt{}, events.Problemf(events.Busy, "", "project %s has %d events to finish first", p.Name, p.EventRuns).Try("send it again later")
	case skip == nil:
	case skip.Reason == events.SkipQueueFull,
		// A message can wait in its stream, while a webhook that is refused may never come again.
		in.Event.Kind == trigger.NATS && (skip.Reason == events.WasPaused || skip.Reason == events.SkipProjectPaused):
		return Receipt{}, events.Problemf(events.Busy, "", "%s", skip.Message).Try("send it again later")
	}
	e.fireEvent(s, created, skip, in.Verdict)
	receipt := Receipt{Run: created.Run}
	if skip != nil {
		receipt.Skipped = skip.Reason
	}
	return receipt, nil
}

func (e *Engine) reasonToSkipEvent(s *projections.Schedule, run events.RunID, verdict Verdict) *events.RunSkipped {
	switch {
	case verdict.RuledOut:
		return &events.RunSkipped{Reason: events.Condition, Message: "its condition is false: " + s.Trigger.If}
	case s.Paused != nil:
		return &events.RunSkipped{Reason: events.WasPaused, Message: fmt.Sprintf("%s has been paused since %s", s.Name, words.Clock(s.Paused.At))}
	case s.Bounds().Within(e.now).IsZero():
		return &events.RunSkipped{Reason: events.SkipOutOfRange, Message: "it came before start_at or after end_at"}
	}
	return e.reasonToSkip(s, run, e.now, 0)
}

// fireEvent records an event as a run, or as a skipped one.
func (e *Engine) fireEvent(s *projections.Schedule, created *events.RunCreated, skip *events.RunSkipped, verdict Verdict) {
	if skip != nil {
		skip.About, skip.DueAt, skip.Event = aboutSchedule(s), created.DueAt, created.Event
		skip.Run = created.Run
		e.emit(skip)
		if created.Keyed {
			e.rememberKey(created.Run)
		}
		return
	}
	created.DayEnds = e.dayEnds(s)
	if verdict.Error == "" && s.Policy.OnOverlap == events.OverlapReplace {
		e.replaceRuns(s, created.Run)
	}
	e.createRun(s, created)
	if run := e.state.Runs[created.Run]; run != nil && verdict.Error != "" {
		e.finishRun(run, failure(events.BadExpression, "its trigger's if: %s", verdict.Error))
	}
}

// fireFollowers follows the last attempt of a schedule's run.
func (e *Engine) fireFollowers(p *projections.Project, run *projections.Run) {
	if len(p.Followers(run.Schedule)) == 0 || run.Reason == events.Replaced || run.Reason == events.SkipLogOnly {
		return
	}
	event := &events.Delivery{Kind: trigger.After, Schedule: run.Schedule, Run: run.ID, Status: run.Status, Reason: run.Reason, Output: run.Output()}
	if len(event.Output) > events.MaxStepOutputBytes {
		event.Output, event.OutputOmitted = "", true
	}
	e.follow(p, event, run.Request, run.DueAt)
}

// follow starts the followers that wait for such an end of a request.
func (e *Engine) follow(p *projections.Project, event *events.Delivery, request events.RunID, due time.Time) {
	for _, s := range p.Followers(event.Schedule) {
		on := s.Trigger.On
		if on == trigger.OnAny || on == trigger.OnSuccess && event.Status == events.Succeeded || on == trigger.OnFailure && event.Status == events.Failed && event.Reason != events.Cancelled {
			verdict, cost := judge(s.Trigger, *event, nil)
			e.agenda.charge(p.Name, cost/costPerTask)
			created := &events.RunCreated{About: events.About{Run: events.FollowerRunID(s.ID, request)}, Cause: events.CauseAfter, Attempt: 1, DueAt: due, Event: event}
			e.asSystem(func() { e.fireEvent(s, created, e.reasonToSkipEvent(s, created.Run, verdict), verdict) })
		}
	}
}

// checkChain refuses a schedule that would follow itself, however indirectly. follows has what each other schedule follows.
func checkChain(follows map[events.ScheduleName]events.ScheduleName, spec *events.ScheduleSpec) error {
	chain := []string{string(spec.Name)}
	for next := events.ScheduleName(spec.Trigger.Schedule); next != ""; next = follows[next] {
		chain = append(chain, string(next))
		if next == spec.Name {
			return events.Problemf(events.Invalid, "trigger.schedule", "the schedules form a cycle: %.500s", strings.Join(chain, " after ")).Try("give one of them another trigger")
		}
		if len(chain) > events.MaxChain {
			return events.Problemf(events.Invalid, "trigger.schedule", "it would end a chain of more than %d schedules", events.MaxChain).Try("make some of them the steps of a workflow")
		}
	}
	return nil
}

func tooManyFollowers(followed string) error {
	return events.Problemf(events.Invalid, "trigger.schedule", "%s would have more than %d followers", followed, events.MaxFollowers).Try("make some of them the steps of a workflow")
}

func tooManyConsumers() error {
	return events.Problemf(events.Invalid, "trigger.kind", "a project has at most %d NATS triggers", events.MaxConsumers).Try("give one of them a wider subject")
}

func isConsumer(p *projections.Project, name events.ScheduleName) bool {
	s := p.Schedule(name)
	return s != nil && s.Trigger.Kind == trigger.NATS
}

// checkFollows checks an event trigger against the project's other schedules.
func checkFollows(p *projections.Project, spec *events.ScheduleSpec) error {
	if spec.Trigger.Kind == trigger.NATS && !isConsumer(p, spec.Name) && p.Consumers.Len() >= events.MaxConsumers {
		return tooManyConsumers()
	}
	switch followed := events.ScheduleName(spec.Trigger.Schedule); {
	case followed == "" || p.Follows()[spec.Name] == followed:
		return nil
	case followed != spec.Name && p.Schedule(followed) == nil:
		return events.Problemf(events.Invalid, "trigger.schedule", "project %s has no schedule %s", p.Name, followed).Try("create it first, or check its name")
	case len(p.Followers(followed)) >= events.MaxFollowers:
		return tooManyFollowers(spec.Trigger.Schedule)
	}
	return checkChain(p.Follows(), spec)
}

// checkChains looks at the schedules as the whole push leaves them.
func (t *pushTrial) checkChains() {
	t.checkConsumers()
	follows, followers := map[events.ScheduleName]events.ScheduleName{}, map[events.ScheduleName]int{}
	for follower, followed := range t.project.Follows() {
		follows[cmp.Or(t.renamed[follower], follower)] = cmp.Or(t.renamed[followed], followed)
	}
	for _, key := range t.deletes {
		if key.Kind == events.ItemSchedule {
			delete(follows, events.ScheduleName(key.Name))
		}
	}
	for _, save := range t.saves {
		if save.spec != nil && (save.spec.Trigger.Schedule != "" || follows[save.spec.Name] != "") {
			follows[save.spec.Name] = events.ScheduleName(save.spec.Trigger.Schedule)
		}
	}
	for _, followed := range follows {
		followers[followed]++
	}
	for _, save := range t.saves {
		switch {
		case save.spec == nil || save.spec.Trigger.Schedule == "":
		case followers[follows[save.spec.Name]] > events.MaxFollowers:
			t.refuse(save.ItemKey, tooManyFollowers(save.spec.Trigger.Schedule))
		default:
			t.refuse(save.ItemKey, checkChain(follows, save.spec))
		}
	}
}

func (t *pushTrial) checkConsumers() {
	consumers := map[string]bool{}
	for s := range t.project.Consumers.After(0) {
		consumers[string(s.Name)] = true
	}
	for _, key := range t.deletes {
		if key.Kind == events.ItemSchedule {
			delete(consumers, key.Name)
		}
	}
	for _, save := range t.saves {
		if save.spec != nil {
			delete(consumers, save.Stored().Name)
		}
	}
	for _, save := range t.saves {
		if save.spec != nil && save.spec.Trigger.Kind == trigger.NATS {
			consumers[save.Name] = true
			if len(consumers) > events.MaxConsumers {
				t.refuse(save.ItemKey, tooManyConsumers())
			}
		}
	}
}
