package audit

import (
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

// A file has no history, so it always replays.
func TestTheTrailGivesEachDefinitionAsAReplayDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	flow := func(run, text string) {
		do(w, decide.SaveWorkflow{Project: home, Name: "a/b", Spec: events.WorkflowSpec{Steps: []events.Step{{ID: "a", Inline: run}}}, Text: text})
	}
	flow("one", "")
	flow("two", "# Why.\nsteps: [{id: a, run: two}]\n")
	flow("three", "")
	do(w, decide.DeleteDefinition{Project: home, Target: events.Target{Kind: events.TargetWorkflow, Name: "a/b"}})
	flow("four", "")
	do(w, decide.SaveScript{Project: home, Name: "a/b", Source: "date"})
	w.create("old")
	do(w, decide.PauseSchedule{ScheduleRef: ref("old")})
	w.edit("old", `"timeout_secs":5`)
	do(w, decide.RenameSchedule{ScheduleRef: ref("old"), To: "new"})
	w.edit("new", `"timeout_secs":6`, `"enabled":false`)
	do(w, decide.ResumeSchedule{ScheduleRef: ref("new")})
	w.create("old", `"timeout_secs":7`)
	do(w, decide.DeleteSchedule{ScheduleRef: ref("new")})

	file, quick := w.offline(), 0
	for _, key := range []events.ItemKey{
		{Kind: events.ItemWorkflow, Name: "a/b"}, {Kind: events.ItemScript, Name: "a/b"}, {Kind: events.ItemSchedule, Name: "old"}, {Kind: events.ItemSchedule, Name: "new"},
	} {
		for seq := uint64(1); seq <= w.last.Seq; seq++ {
			q := wire.DefinitionQuery{Seq: seq, Kind: key.Kind, Name: key.Name}
			got, gotErr := w.Definition(w.ctx, home, q)
			want, wantErr := file.Definition(w.ctx, home, q)
			if indented(got) != indented(want) || (gotErr == nil) != (wantErr == nil) {
				t.Errorf("%+v is %s (%v), and replayed %s (%v)", q, indented(got), gotErr, indented(want), wantErr)
			}
			if _, known := w.fromTrail(w.ctx, home, key, seq, true); known && gotErr == nil {
				quick++
			}
		}
	}
	if quick < 25 {
		t.Errorf("only %d answers came from the trail", quick)
	}
}
