package decide_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// FuzzHostMessage requires that nothing a host says breaks the engine, makes
// a journal that will not replay, or touches another host's run.
func FuzzHostMessage(f *testing.F) {
	for _, reports := range []string{
		`{"dispatch_id":"OWN","ended":{"status":"succeeded","output":{"a":1}}}`,
		`{"dispatch_id":"OTHERS","ended":{"status":"failed","reason":"no_machine"}},{"dispatch_id":"OTHERS","recalled":true}`,
		`{"dispatch_id":"OWN","refused":{"refusal":"cap"}},{"dispatch_id":"OWN","started":"0000-01-01T00:00:00+01:00"}`,
		`{"dispatch_id":"OWN","ended":{"finished_at":"9999-12-31T23:59:59-01:00"}}`,
		`{"dispatch_id":"OWN","card":{"action":"claim","profile":"job"}},{"dispatch_id":"OWN","card":{"action":"done"}}`,
		`{"holds":{"spec":{"id":"x","cron":"junk","version":9223372036854775807}}},{"n":1,"fired":{"host_schedule_id":"x","outcome":"started"}}`,
		`{"n":1,"missed":{"host_schedule_id":"x","count":-1}},{"n":2,"shed":{"results":1}},{"reconciled":"e"}`,
	} {
		f.Add([]byte(`{"ledger":"first","boot":1,"batch":9,"reports":[` + reports + `]}`))
	}
	f.Add([]byte(`{"ledger":"first","boot":2,"batch":1,"goodbye":true,"offer":{"max_workers":1,"projects":["none"],"crews":[{"name":"c","workers":1}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		w := startWorld(t, "2027-01-04T12:00:00Z")
		ash, birch := w.host("ash", boardJob), w.host("birch", "")
		w.start(`{"id":"a","profile":"job","runOn":"host:ash"}`)
		others := w.start(`{"id":"a","profile":"job","runOn":"host:birch"}`)
		text = bytes.ReplaceAll(text, []byte("OWN"), []byte(ash.working[0].ID))
		text = bytes.ReplaceAll(text, []byte("OTHERS"), []byte(birch.working[0].ID))
		var message hostproto.HostMessage
		if events.Unmarshal(text, &message) != nil {
			return
		}
		ash.up = false
		w.round(func(e *decide.Engine) { e.Hear("ash", &message) })
		w.pass(time.Minute)
		w.is(others, "running running")
		w.checkReplay()
	})
}
