package history

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
)

// interleave finishes runs whose output shares records, and is cut anywhere.
func (w *world) interleave(r *rand.Rand, count, lines int) (works []work, texts []string) {
	for i := range count {
		works, texts = append(works, w.work("default", "a")), append(texts, "")
		w.commit(works[i].start()...)
		for line := range lines {
			texts[i] += fmt.Sprintf("run %d \x1b[1mline\x1b[0m %d\r\n", i, line+1)
		}
	}
	for sent, open := make([]int, count), count; open > 0; {
		record := journal.Record{Host: "db1", Project: "default"}
		for i, k := range works {
			if n := min(r.IntN(2)*r.IntN(40), len(texts[i])-sent[i]); n > 0 {
				record.Chunks = append(record.Chunks, hostproto.LogChunk{Dispatch: k.Dispatch, Offset: int64(sent[i]), Data: []byte(texts[i][sent[i] : sent[i]+n])})
				sent[i] += n
				if sent[i] == len(texts[i]) {
					open--
				}
			}
		}
		must(w.config.Output.Append(w.ctx, record))
	}
	for i, k := range works {
		w.commit(k.end(events.Succeeded, int64(len(texts[i])))...)
	}
	return works, texts
}

func (w *world) erase(k work) {
	w.commit(&events.RunErased{About: k.About})
	run := must(w.Run(w.ctx, "", k.Run))
	seqs := must(w.History.OutputRecords(w.ctx, run))
	check(w.config.Output.Erase(w.ctx, seqs, func(d events.DispatchID) bool { return d == k.Dispatch }, func() {}))
	check(w.History.NoteRemoved(w.ctx, run, slices.Max(seqs)))
}

func TestErasingARunLeavesThoseThatSharedItsRecordsWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	works, texts := w.interleave(rand.New(rand.NewPCG(3, 4)), 3, 8)
	w.erase(works[0])
	w.erase(works[1])
	for record, err := range w.config.Output.Between(w.ctx, 0, must(w.config.Output.Last(w.ctx))) {
		check(err)
		if slices.ContainsFunc(record.Chunks, func(c hostproto.LogChunk) bool { return c.Dispatch != works[2].Dispatch }) {
			t.Errorf("record %d is %+v", record.Seq, record)
		}
	}
	if pending := must(w.History.Unremoved(w.ctx)); len(pending) > 0 {
		t.Errorf("%v are pending", pending)
	}
	w.print("db1", works[0].Dispatch, 500, "from a host that was lost")
	check(w.History.indexAllOutput(w.ctx))
	if pending := must(w.History.Unremoved(w.ctx)); !slices.Equal(pending, []events.RunID{works[0].Run}) {
		t.Errorf("after late output, %v are pending", pending)
	}
	for range 2 {
		if got := w.log(works[2].Run, LogOptions{}); got != texts[2] {
			t.Errorf("the other run's log is %q", got)
		}
		if got := must(w.Tail(w.ctx, "default", works[2].Run, "", 90)); string(got) != texts[2][len(texts[2])-90:] {
			t.Errorf("the other run's tail is %q", got)
		}
		if got := w.log(works[0].Run, LogOptions{}); !strings.HasPrefix(got, "[belfry: the output was erased") {
			t.Errorf("the erased log is %q", got)
		}
		check(w.History.Rebuild(w.ctx))
	}
}

func TestASearchFindsEachLineOnceWhateverThePageSize(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.interleave(rand.New(rand.NewPCG(5, 6)), 3, 4)
	var want []string
	for _, run := range []int{2, 1, 0} {
		for line := 2; line <= 4; line++ {
			want = append(want, fmt.Sprintf("%d: run %d line %[1]d", line, run))
		}
	}
	for _, limit := range []int{1, 2, 3, 9, 50} {
		q := GrepQuery{RunQuery: RunQuery{Project: "default", Limit: limit}, Pattern: regexp.MustCompile(`line [2-4]$`), Progress: func(int, int) {}}
		var got []string
		searched := 0
		for more := true; more; more = !q.Before.CreatedAt.IsZero() {
			page := must(w.Grep(w.ctx, q))
			for _, m := range page.Matches {
				got = append(got, fmt.Sprintf("%d: %s", m.Line, m.Text))
			}
			q.Before, q.Skip, searched = page.Before, page.Skip, searched+page.Searched
		}
		if !slices.Equal(got, want) || searched != 3 {
			t.Errorf("pages of %d give %q in %d runs", limit, got, searched)
		}
	}
}

func TestARenameTakesItsTrailToTheNameOfADeletedSchedule(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	run := w.finished("a", events.Succeeded)
	a, b := events.About{Project: "default", Schedule: "a"}, events.About{Project: "default", Schedule: "b"}
	w.commit(&events.ScheduleDeleted{About: b})
	if ids := must(w.History.DeletedSchedules(w.ctx, "default", "b")); len(ids) != 1 || !ids[scheduleID("default", "b")] {
		t.Errorf("a deletion with no id gives %v", ids)
	}
	w.commit(&events.SchedulePaused{About: a}, &events.ScheduleRenamed{About: b, ID: scheduleID("default", "a"), From: "a"})
	var types []events.Type
	for _, entry := range must(w.History.Trail(w.ctx, TrailQuery{Subject: OfSchedule("default", "b")})) {
		types = append(types, events.TypeOf(entry.Event))
	}
	if want := []events.Type{"schedule.created", "schedule.paused", "schedule.renamed"}; !slices.Equal(types, want) {
		t.Errorf("the trail is %v", types)
	}
	if name := must(w.Run(w.ctx, "", run)).Schedule; name != "b" {
		t.Errorf("its run is of %s", name)
	}
}
