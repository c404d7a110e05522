package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/bench/neighbour"
)

func TestASilenceGoesToTheCallThatHoldsMostOfIt(t *testing.T) {
	at := func(ms int64) time.Time { return time.UnixMilli(ms) }
	results := []neighbour.Result{{Name: "quick", Began: at(50)}, {Name: "slow", Began: at(150)}, {Name: "fatal", Began: at(900)}}
	got := costs(results, []time.Time{at(10), at(110), at(910)}, []usage{{at: at(500), pssMiB: 70}}, at(0), at(3000))
	want := []CallCost{{Call: "fatal", TookMs: 2100, SilenceMs: 2090}, {Call: "slow", TookMs: 750, SilenceMs: 800, PSSMiB: 70}, {Call: "quick", TookMs: 100, SilenceMs: 100}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
