package api

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListSinks, listSinks)
	handle(op.AddSink, func(c *call, sink events.AlertSink) (events.Settings, error) {
		sink, err := sink.Checked()
		if err == nil {
			err = c.resolveSink(sink)
		}
		if err != nil {
			return events.Settings{}, err
		}
		return submit(c, decide.AddSink{Project: c.Project, Sink: sink})
	})
	handle(op.RemoveSinks, func(c *call, name wire.SinkName) (none, error) {
		return submitOnly(c, decide.RemoveSinks{Project: c.Project, Receiver: name.Sink})
	})
	handle(op.TestSinks, testSinks)
	handle(op.ListSilences, func(c *call, paging wire.Paging) (wire.Page[events.Silence], error) {
		return readProject(c, func(p *projections.Project) (wire.Page[events.Silence], error) {
			return pageWhere(p.Alerts.Silences, paging, func(s events.Silence) bool { return s.Until.After(c.Now()) })
		})
	})
	handle(op.Silence, func(c *call, draft events.SilenceDraft) (events.Silence, error) {
		return submit(c, decide.Silence{Project: c.Project, Draft: draft})
	})
	handle(op.Unsilence, func(c *call, _ none) (none, error) {
		return submitOnly(c, decide.Unsilence{Project: c.Project, ID: c.Silence})
	})
}

func (c *call) sinks() ([]events.AlertSink, error) {
	return readProject(c, func(p *projections.Project) ([]events.AlertSink, error) { return p.Settings.Alerts, nil })
}

func listSinks(c *call, paging wire.Paging) (wire.Page[wire.Sink], error) {
	sinks, err := readProject(c, func(p *projections.Project) (sinks []wire.Sink, _ error) {
		for _, sink := range p.Settings.Alerts {
			outbox := p.Alerts.Outbox(sink.Receiver())
			sinks = append(sinks, wire.Sink{Name: outbox.Receiver, AlertSink: sink, Problem: outbox.Error, AnsweredAt: outbox.AnsweredAt, Pending: len(p.Alerts.Queue(outbox.Receiver))})
		}
		return sinks, nil
	})
	if err != nil {
		return wire.Page[wire.Sink]{}, err
	}
	for i, sink := range sinks {
		if sink.Profile != "" {
			err = c.findProfile(sink.Profile)
		} else {
			err = c.node.Sender().Find(c.ctx, c.Project, sink.AlertSink)
		}
		if problem, lasting := errors.AsType[*events.Problem](err); lasting {
			sinks[i].Problem = problem.Error()
		}
	}
	return pageByPosition(sinks, paging)
}

// findProfile counts hosts that are away, by what they last offered.
func (c *call) findProfile(name events.ProfileName) error {
	offered, err := read(c, func(state *projections.State) (bool, error) {
		return slices.ContainsFunc(state.Fleet, func(h *projections.Host) bool {
			offer, has := h.Offered(events.WorkProfile, name)
			return has && h.Serves(c.Project) && offer.Allows(c.Project)
		}), nil
	})
	if err == nil && !offered {
		return events.Problemf(events.Invalid, "", "no host of project %s offers profile %s", c.Project, name).Try("check the name, or first start a host that has it")
	}
	return err
}

func (c *call) resolveSink(sink events.AlertSink) error {
	service, _ := sink.Service()
	if sink.Profile != "" {
		return events.Within(string(service), c.findProfile(sink.Profile))
	}
	return events.Within(string(service), c.node.Sender().Resolve(c.ctx, c.Project, sink))
}

// resolveSinks refuses a new receiver that leads nowhere. Those that the project has already are left alone,
// so that one which has broken since holds up no other change, and malformed ones are left to the engine.
func (c *call) resolveSinks(sinks []events.AlertSink) error {
	stored, err := c.sinks()
	for i := 0; i < min(len(sinks), events.MaxSinks) && err == nil; i++ {
		sink, malformed := sinks[i].Checked()
		if malformed == nil && !slices.ContainsFunc(stored, func(old events.AlertSink) bool { return old.Receiver() == sink.Receiver() }) {
			err = events.Within(fmt.Sprintf("alerts[%d]", i), c.resolveSink(sink))
		}
	}
	return err
}

// unresolvedSinks is resolveSinks for a push. It finds nothing for one who may not change the settings.
func (c *call) unresolvedSinks(changes []events.Change) (*events.ItemRefusal, error) {
	at := slices.IndexFunc(changes, func(change events.Change) bool { return change.Save != nil && change.Save.Settings != nil })
	if at < 0 || c.May(c.Project, events.RoleAdmin) != nil {
		return nil, nil //nolint:nilerr // The push itself refuses them.
	}
	err := c.resolveSinks(changes[at].Save.Settings.Alerts)
	if problem, lasting := errors.AsType[*events.Problem](err); lasting {
		return &events.ItemRefusal{Item: changes[at].ItemKey, Problem: *problem}, nil
	}
	return nil, err
}

// checkNoSinkUses keeps a project from losing its alerts with a secret.
func (c *call) checkNoSinkUses(secret events.SecretName) error {
	sinks, err := c.sinks()
	if at := slices.IndexFunc(sinks, func(s events.AlertSink) bool { return s.Secret() == secret }); at >= 0 {
		return events.Problemf(events.Conflict, "", "secret %s holds the address of sink %s", secret, sinks[at].Receiver()).Try("remove the sink first, or give the secret a new value")
	}
	return err
}

// profileTestSecs is how long a test waits for a profile's run.
const profileTestSecs = 20

func testSinks(c *call, name wire.SinkName) (wire.SinkAnswers, error) {
	all, err := c.sinks()
	sinks := slices.DeleteFunc(events.Receivers(all), func(s events.AlertSink) bool { return name.Sink != "" && !name.Sink.Includes(s.Receiver()) })
	if err == nil && len(sinks) == 0 && name.Sink != "" {
		err = decide.NoSuchSink()
	}
	if err == nil {
		err = c.ReserveWait(c.ctx, c.Project)
	}
	if err != nil {
		return wire.SinkAnswers{}, err
	}
	answers := make([]wire.SinkAnswer, len(sinks))
	var sending sync.WaitGroup
	for i, sink := range sinks {
		answers[i].Sink = sink.Receiver()
		if sink.Profile == "" {
			body := c.testNotice(sink)
			sending.Go(func() {
				answer, err := c.node.Sender().Send(c.ctx, c.Project, sink, body)
				answers[i].Delivered, answers[i].Answer = err == nil, answer.Status
				if err != nil {
					answers[i].Answer = err.Error()
				}
			})
		}
	}
	deadline := c.Now().Add(events.Seconds(profileTestSecs))
	for i, sink := range sinks {
		if sink.Profile != "" {
			answers[i].Run, err = submit(c, decide.RunTarget{
				Project: c.Project, Target: events.Target{Kind: events.TargetProfile, Name: string(sink.Profile)}, Inputs: decide.NoticeInputs(c.testNotice(sink)),
				Execution: &events.Execution{MaxWaitSecs: profileTestSecs, TimeoutSecs: decide.NoticeRunTimeoutSecs},
			})
			if err != nil {
				answers[i].Answer = err.Error()
			}
		}
	}
	for i := range answers {
		c.Run = answers[i].Run
		if c.Run != "" {
			answers[i].Delivered, answers[i].Answer = testRunAnswer(c.awaitRun(wire.RunWait{Secs: max(1, int(deadline.Sub(c.Now()).Seconds()))}))
		}
	}
	sending.Wait()
	for _, answer := range answers {
		if answer.Delivered {
			_, _ = submit(c, decide.PassSinkTest{Project: c.Project, Receiver: answer.Sink}) // The next delivery does the same.
		}
	}
	return wire.SinkAnswers{Answers: answers}, nil
}

func testRunAnswer(run *projections.Run, err error) (delivered bool, answer string) {
	if err != nil {
		return false, err.Error()
	}
	phase, _, message := run.Standing()
	state := string(run.Status)
	if run.Status == events.Running {
		state = "is still " + string(phase)
	}
	return run.Status == events.Succeeded, strings.TrimSuffix(fmt.Sprintf("run %s %s: %s", words.ShortID(run.ID), state, message), ": ")
}

// testNotice is resolved at once in PagerDuty.
func (c *call) testNotice(sink events.AlertSink) events.NoticeBody {
	alert := events.Alert{Kind: events.AlertTest, Message: fmt.Sprintf("%s is checking that alerts arrive here; nothing is wrong", c.token.Name)}
	alert.Subject, alert.Link = "test", c.node.EngineConfig().Link(c.Project, &alert.AlertDetails)
	body := events.NoticeBody{
		Project: c.Project, Text: alert.Headline(c.Project), Details: []events.Alert{alert},
		Alerts: []events.AlertGroup{{Kind: alert.Kind, Count: 1, Examples: []string{alert.Message}}},
	}
	if sink.PagerDuty != "" {
		alert.Resolved = true
		body.Details = append(body.Details, alert)
	}
	return body
}
