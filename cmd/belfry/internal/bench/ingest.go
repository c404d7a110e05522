package bench

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const (
	eventBody  = `{"ref":"refs/heads/main","after":"9f1c6a0e5b7d4c3a2f1e0d9c8b7a6f5e4d3c2b1a"}`
	secretName = "BENCH"
	senders    = 256
)

// createTriggered makes the one schedule of a workload, with the default overlap: its runs queue.
func (r *rig) createTriggered(ctx context.Context, t trigger.Trigger, secret string) (wire.Schedule, error) {
	if r.Call == Process {
		return wire.Schedule{}, errNeedsCalls
	}
	if err := r.api.SetSecret(ctx, project, secretName, events.SecretValue(secret)); err != nil {
		return wire.Schedule{}, err
	}
	return r.api.CreateSchedule(ctx, project, draft(0, t))
}

// timeLone sends events one at a time, and times each from before it is sent until its call arrives. It returns how many it sent.
func (r *rig) timeLone(ctx context.Context, send func(context.Context, int) error) (int, error) {
	times := make([]time.Duration, min(r.Items, 100))
	for i := range times {
		began := time.Now()
		err := send(ctx, i)
		for first := true; err == nil && (first || r.receiver.arrived() <= i); first = false {
			err = sleep(ctx, 20*time.Millisecond)
		}
		if err != nil {
			return 0, err
		}
		times[i] = r.receiver.arrivalTimes()[i].Sub(began)
	}
	slices.Sort(times)
	r.figures.addMillis("lone_start_p50_ms", rank(times, 0.5))
	r.figures.addMillis("lone_start_p90_ms", rank(times, 0.9))
	return len(times), nil
}

// Webhooks times lone GitHub deliveries, and then how fast many with distinct ids are recorded.
func Webhooks(ctx context.Context, r *rig) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	secret := events.NewTokenSecret()
	schedule, err := r.createTriggered(ctx, trigger.Trigger{Kind: trigger.Webhook, Verify: trigger.GitHub, Secret: secretName}, secret)
	if err != nil {
		return err
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(eventBody))
	url, signature := r.servers[0].URL+wire.WebhookPath(project, schedule.Name), fmt.Sprintf("sha256=%x", mac.Sum(nil))
	sender := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	defer sender.CloseIdleConnections()
	send := func(ctx context.Context, i int) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(eventBody))
		if err != nil {
			return err
		}
		request.Header = http.Header{"X-Hub-Signature-256": {signature}, "X-Github-Delivery": {strconv.Itoa(i)}}
		response, err := sender.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != http.StatusAccepted {
			err = fmt.Errorf("a webhook was answered %s", answer)
		}
		return err
	}
	sent, err := r.timeLone(ctx, send)
	if err != nil {
		return err
	}
	rate, err := r.inParallel(ctx, "Sending webhooks", r.Items, senders, func(ctx context.Context, i int) error { return send(ctx, sent+i) })
	r.figures.add("recorded_per_s", rate)
	return err
}

// Messages times lone messages on a NATS of its own, and then how fast a backlog is recorded and acknowledged.
// It needs belfry dev, which may reach loopback.
func Messages(ctx context.Context, r *rig) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	const name = "bench"
	url, js, err := r.startSource()
	if err == nil {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Storage: jetstream.MemoryStorage})
	}
	if err != nil {
		return err
	}
	schedule, err := r.createTriggered(ctx, trigger.Trigger{Kind: trigger.NATS, URLSecret: secretName, Stream: name}, url)
	if err != nil {
		return err
	}
	send := func(ctx context.Context, _ int) error { return errorOf(js.Publish(ctx, name, []byte(eventBody))) }
	sent, err := r.timeLone(ctx, send)
	if err == nil {
		_, err = r.api.PauseSchedule(ctx, project, schedule.Name)
	}
	if err == nil {
		_, err = r.inParallel(ctx, "Publishing", r.Items, senders, send)
	}
	if err != nil {
		return err
	}
	began := time.Now()
	_, err = r.api.ResumeSchedule(ctx, project, schedule.Name)
	for err == nil {
		var consumer jetstream.Consumer
		consumer, err = js.Consumer(ctx, name, "belfry-"+string(schedule.ID))
		if err == nil && consumer.CachedInfo().AckFloor.Stream == uint64(sent+r.Items) {
			r.figures.add("recorded_per_s", float64(r.Items)/time.Since(began).Seconds())
			return nil
		}
		err = errors.Join(err, sleep(ctx, 20*time.Millisecond))
	}
	return err
}

func (r *rig) startSource() (url string, _ jetstream.JetStream, _ error) {
	source, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: filepath.Join(r.site.Dir, "source"), NoSigs: true, NoLog: true,
	})
	if err != nil {
		return "", nil, err
	}
	source.Start()
	r.closers = append(r.closers, source.Shutdown)
	if !source.ReadyForConnections(waitTimeout) {
		return "", nil, errors.New("the source's NATS server did not start")
	}
	conn, err := nats.Connect(source.ClientURL())
	if err != nil {
		return "", nil, err
	}
	r.closers = append(r.closers, conn.Close)
	js, err := jetstream.New(conn)
	return source.ClientURL(), js, err
}

// Monitors compares the memory of many monitors with that of as many schedules, each on a server of its own.
func Monitors(ctx context.Context, r *rig) error {
	plain, err := once(ctx, func(ctx context.Context, other *rig) error {
		return other.hold(ctx, "schedule", events.Target{Kind: events.TargetProfile, Name: profile})
	}, r.Options)
	if err != nil {
		return err
	}
	r.figures = plain.figures
	return r.hold(ctx, "monitor", events.Target{Kind: events.TargetPing})
}

// hold measures after a restart, which leaves out the garbage of the requests that created them.
func (r *rig) hold(ctx context.Context, noun string, target events.Target) error {
	empty := r.usage()
	_, err := r.create(ctx, r.Schedules, time.Time{}, func(i int) events.ScheduleDraft {
		d := draft(i, trigger.Trigger{Kind: trigger.Cron, Cron: fmt.Sprintf("%d %d 29 2 *", i%60, i/60%24)})
		d.Target = target
		return d
	})
	if err != nil {
		return err
	}
	r.servers[0].Stop()
	if err := errors.Join(r.servers[0].Start(ctx), sleep(ctx, 2*time.Second)); err != nil {
		return err
	}
	if full := r.usage(); full.known {
		r.figures.add("private_bytes_per_"+noun, (full.privateMiB-empty.privateMiB)*(1<<20)/float64(r.Schedules))
	}
	return nil
}
