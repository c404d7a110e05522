package ingest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/google/uuid"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// PingBodyLimit is how much of a ping's body is kept.
const PingBodyLimit = 100_000

// A key has the form of a UUID, which Healthchecks' clients insist on. It starts like the schedule's id, by which the
// monitor is found, and the rest is a MAC. So no key is stored.
const keyPrefixBytes, keyPrefixChars = 6, 13

func deriveKey(secret events.SecretValue, id events.ScheduleID, number int) uuid.UUID {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s/%d", id, number)
	key, _ := uuid.Parse(string(id)) // The engine made it.
	copy(key[keyPrefixBytes:], mac.Sum(nil))
	key[6], key[8] = key[6]&0x0f|0x40, key[8]&0x3f|0x80 // version 4, RFC 9562 variant
	return key
}

// monitor is the command for a monitor's pings, without the ping.
func monitor(s *projections.Schedule) decide.ReceivePing {
	return decide.ReceivePing{ScheduleRef: decide.ScheduleRef{Project: s.Project, Name: s.Name}, ID: s.ID, KeyNumber: s.Watched().PingKey}
}

func (s *Service) keyOf(ctx context.Context, m decide.ReceivePing, create bool) (uuid.UUID, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	secret, err := s.node.Secrets().PingSecret(ctx, m.Project, create)
	return deriveKey(secret, m.ID, m.KeyNumber), orUnavailable(err)
}

// PingKey returns a monitor's present key.
func (s *Service) PingKey(ctx context.Context, ref decide.ScheduleRef) (string, error) {
	var found decide.ReceivePing
	err := s.node.Read(ctx, func(state *projections.State) {
		if schedule := scheduleIn(state, ref); schedule != nil && schedule.IsMonitor() {
			found = monitor(schedule)
		}
	})
	if err != nil {
		return "", err
	}
	if found.ID == "" {
		return "", events.Problemf(events.NotFound, "", "there is no monitor %.80q", ref.Name).Try("only a schedule whose target is a ping has a key")
	}
	key, err := s.keyOf(ctx, found, true)
	return key.String(), err
}

var errNoMonitor = events.Problemf(events.NotFound, "", "no monitor has this key").Try("`belfry schedule ping NAME` gives its URL")

func (s *Service) findMonitor(ctx context.Context, text string) (none decide.ReceivePing, _ error) {
	given, err := uuid.Parse(text)
	if err != nil {
		return none, errNoMonitor
	}
	var candidates []decide.ReceivePing
	err = s.node.Read(ctx, func(state *projections.State) {
		for _, schedule := range state.MonitorsStarting(given.String()[:keyPrefixChars]) {
			candidates = append(candidates, monitor(schedule))
		}
	})
	if err != nil {
		return none, err
	}
	for _, m := range candidates {
		key, err := s.keyOf(ctx, m, false)
		if err != nil && !wire.Is(err, events.NotFound) {
			return none, err
		}
		if err == nil && hmac.Equal(key[:], given[:]) {
			return m, nil
		}
	}
	return none, errNoMonitor
}

// parsePing reads what follows the key in the path, and the query.
func parsePing(signal string, r *http.Request) (ping events.Ping, _ error) {
	switch kind := events.PingKind(signal); kind {
	case "":
		ping.Kind = events.PingSuccess
	case events.PingStart, events.PingFail, events.PingLog:
		ping.Kind = kind
	default:
		status, err := strconv.ParseUint(signal, 10, 64)
		if err != nil {
			return ping, events.Problemf(events.NotFound, "", "%.40q is not a kind of ping", signal).Try("use start, fail, log or an exit status")
		}
		if status > 255 {
			return ping, events.Problemf(events.Invalid, "", "invalid url format: the exit status %d is outside 0 to 255", status)
		}
		ping.Kind, ping.ExitCode = events.PingFail, new(int(status))
		if status == 0 {
			ping.Kind = events.PingSuccess
		}
	}
	if query := r.URL.Query(); query.Has("rid") {
		rid, err := uuid.Parse(query.Get("rid"))
		if err != nil {
			return ping, events.Problemf(events.Invalid, "rid", "invalid uuid format").Try("make one with uuidgen")
		}
		ping.RID = rid.String()
	}
	return ping, nil
}

// Ping records a request from a monitored job.
func (s *Service) Ping(r *http.Request, key, signal string) error {
	ctx := r.Context()
	command, err := s.findMonitor(ctx, key)
	if err != nil {
		return s.countRefusal(r, err)
	}
	command.Ping, err = parsePing(signal, r)
	if err != nil {
		return err
	}
	if !s.pings.allow(command.ID, s.node.Now(), pingsPerMonitor) {
		return busy("the monitor has had more than %d pings in a second", pingsPerMonitor)
	}
	if r.ContentLength != 0 {
		if err := s.storeOutput(r, command.Project, &command.Ping); err != nil {
			return err
		}
	}
	_, err = node.Submit(ctx, s.node, "", command)
	return err
}

// storeOutput comes before the ping is decided, so that a run never ends ahead of its log.
func (s *Service) storeOutput(r *http.Request, project events.ProjectName, ping *events.Ping) error {
	release, err := s.memory.reserve(r.Context(), project, PingBodyLimit)
	if err != nil {
		return err
	}
	defer release()
	body, err := io.ReadAll(io.LimitReader(bodyReader{r.Body}, PingBodyLimit))
	if err != nil || len(body) == 0 {
		return err
	}
	_, _ = io.CopyN(io.Discard, r.Body, events.MaxBodyBytes) // A client may not read the answer until it has sent everything.
	ping.Bytes, ping.Output = len(body), storageID(events.MainStep)
	run, _ := ping.Output.Parts()
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	// The ping counts even if its body is lost, which the log then says.
	_ = s.node.Storage().StoreOutput(ctx, "", []hostproto.LogChunk{{Dispatch: ping.Output, Data: body, AtMs: s.node.Now().UnixMilli()}}, map[events.RunID]events.ProjectName{run: project})
	return nil
}
