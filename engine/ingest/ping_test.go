package ingest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/ingest"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

const monitor = `"trigger":{"kind":"cron","cron":"@yearly"},"target":{"kind":"ping"}`

func (s site) logOf(run wire.Run) string {
	_, text := s.send(200, "GET /projects/default/runs/"+string(run.ID)+"/logs", "", "Authorization", "Bearer "+s.Token)
	return text
}

func TestPingsFollowHealthchecks(t *testing.T) {
	s := start(t)
	s.create("watch", monitor)
	key := must(s.api.PingKey(t.Context(), project, "watch"))
	same(t, "URL", key.URL, s.URL+"/ping/"+must(uuid.Parse(key.Key)).String())
	path := "/ping/" + key.Key
	for _, c := range []struct {
		request string
		status  events.Status
	}{
		{"GET ", events.Succeeded}, {"HEAD ", events.Succeeded}, {"POST /", events.Succeeded}, {"POST /0", events.Succeeded},
		{"GET /fail", events.Failed}, {"GET /255", events.Failed}, {"POST /log", events.Skipped},
	} {
		method, signal, _ := strings.Cut(c.request, " ")
		header, answer := s.send(200, method+" "+path+signal, "")
		same(t, "answer", answer == "OK" || method == "HEAD", true)
		same(t, "limit", header.Get("Ping-Body-Limit"), "100000")
		same(t, c.request, s.runs("watch")[0].Status, c.status)
	}
	s.send(400, "GET "+path+"/256", "")
	s.send(400, "GET "+path+"?rid=7", "")
	s.send(404, "GET "+path+"/finish", "")
	s.send(404, "GET "+path[:len(path)-12]+"000000000000", "")
	same(t, "runs", len(s.runs("watch")), 7)

	one, two := "?rid="+uuid.NewString(), "?rid="+uuid.NewString()
	s.send(200, "GET "+path+"/start"+one, "")
	s.send(200, "GET "+path+"/start"+two, "")
	s.send(200, "POST "+path+"/log"+one, "half\n")
	s.send(200, "POST "+path+"/3"+one, "broke\n")
	s.send(200, "POST "+path+two, strings.Repeat("x", 3*ingest.PingBodyLimit))
	runs := s.runs("watch")
	same(t, "pings", fmt.Sprint(runs[1].Pings, runs[1].Reason), "[start log exit status 3]exit_code")
	same(t, "log", s.logOf(runs[1]), "==> log ping <==\nhalf\n==> fail ping <==\nbroke\n")
	same(t, "bytes kept", len(s.logOf(runs[0])), ingest.PingBodyLimit)
}

func TestAPingKeyLastsUntilItIsReplaced(t *testing.T) {
	s := start(t)
	s.create("watch", monitor)
	old := must(s.api.PingKey(t.Context(), project, "watch")).Key
	_, issued := s.send(201, "POST /projects/default/tokens", `{"name":"v","role":"viewer"}`, "Authorization", "Bearer "+s.Token)
	s.send(403, "GET /projects/default/schedules/watch/ping", "", "Authorization", "Bearer "+events.JSON(issued).Members()["token"].Text())

	key := must(s.api.ReplacePingKey(t.Context(), project, "watch")).Key
	must(s.api.EditSchedule(t.Context(), project, "watch", func(d *events.ScheduleDraft) error { d.Target.GraceSecs = 5; return nil }))
	check(s.Stop())
	s = open(t, servertest.StartWith(t, s.Config))
	s.send(404, "GET /ping/"+old, "")
	s.send(200, "GET /ping/"+key, "")
	_, journal := s.send(200, "GET /v1/audit/export", "", "Authorization", "Bearer "+s.Token)
	same(t, "the journal has the key", strings.Contains(journal, key[14:]), false)

	check(s.api.DeleteSchedule(t.Context(), project, "watch"))
	s.create("watch", monitor)
	s.send(404, "GET /ping/"+key, "")
}
