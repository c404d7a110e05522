package runner_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/control"
)

// The test makes a worker's requests for it. The worker prints what the test writes to the pipe sayN, until that is "exit".
const workers = `profiles:
  worker:
    board: true
    command: [sh, -c, 'cd $DIR; n=${BELFRY_MEMBER:-1}; mkfifo say$n; exec <>say$n; echo $BELFRY_WORKER_SOCKET >socket$n; touch ready$n;
      while read word; [ "$word" != exit ]; do echo $word; touch said-$word; done']
crews: {pair: {members: [{profile: worker, replicas: 2}]}}
`

type worker struct {
	*host
	number string
	board  control.Board
}

func (h *host) worker(number string) worker {
	h.awaitFile("ready" + number)
	h.Setenv(control.WorkerVariable, strings.TrimSpace(string(must(os.ReadFile(h.dir+"/socket"+number)))))
	board, _ := control.Worker()
	return worker{h, number, board}
}

// say returns when the word is printed, without running the loop.
func (w worker) say(word string) {
	w.shell("echo " + word + " >say" + w.number + "; until [ " + word + " = exit -o -e said-" + word + " ]; do sleep 0.01; done")
}

func (w worker) ask(request func(context.Context) error) error {
	answer := make(chan error, 1)
	go func() { answer <- request(w.Context()) }()
	w.until(func() bool { return len(answer) > 0 })
	return <-answer
}

func (w worker) claim(id events.CardID, repo events.RepoName) (card *hostproto.ClaimedCard, err error) {
	w.card = &hostproto.ClaimedCard{ID: id, Project: "a", Attempt: 1, CardSpec: events.CardSpec{Repo: repo}}
	err = w.ask(func(ctx context.Context) (err error) {
		card, err = w.board.Claim(ctx)
		return err
	})
	return card, err
}

// done returns what the server was told.
func (w worker) done() *hostproto.CardRequest {
	if err := w.ask(func(ctx context.Context) error { return w.board.Close(ctx, hostproto.ActionDone, "", "", "") }); err != nil {
		w.Fatal(err)
	}
	return w.lastRequest()
}

func (h *host) lastRequest() (last *hostproto.CardRequest) {
	for _, report := range h.reports {
		if report.Card != nil {
			last = report.Card
		}
	}
	return last
}

func TestEachCardGetsItsOwnPartOfTheOutput(t *testing.T) {
	h := newHost(t, workers)
	id, w := h.start(profile("worker")), h.worker("1")
	for i := range 20 {
		w.say(fmt.Sprint("between", i))
		must(w.claim("card", ""))
		from, word := h.lastRequest().LogOffset, fmt.Sprint("during", i)
		w.say(word)
		if to := w.done().LogOffset; h.output[from:to] != word+"\n" {
			t.Fatalf("the card's part of %q is %q", h.output, h.output[from:to])
		}
	}
	w.say("exit")
	h.awaitEnd(id)
}

func TestEachClaimGetsATreeThatOutlastsARestart(t *testing.T) {
	h := newRepoHost(t, worktrees+workers)
	id, w := h.start(inRepo(profile("worker"))), h.worker("1")
	first := must(w.claim("first", "api")).Worktree
	h.restart()
	if again := must(w.claim("first", "api")).Worktree; *again != *first {
		t.Errorf("the same card got %+v and then %+v", first, again)
	}
	h.shell("cd " + first.Path + "; touch new; " + commitAll + "; git push -q origin HEAD")
	if told := w.done().Worktree; told.Path != "" || told.Commit != first.Commit || told.Head != h.git("origin.git", "rev-parse", first.Branch) {
		t.Errorf("after a push the server is told %+v", told)
	}
	h.awaitTrees(first)

	// A card that names no repository is in the step's. What is written after it is closed is not lost.
	second := must(w.claim("second", "")).Worktree
	h.awaitTrees(second)
	w.done()
	h.shell("touch " + second.Path + "/late")

	third := must(w.claim("third", "api")).Worktree
	h.restart()
	w.say("exit")
	if last := h.awaitEnd(id).Workers[0].Worktree; last.Path != third.Path || last.KeptBecause != "the work did not succeed" {
		t.Errorf("the tree of a card that was never closed is %+v", last)
	}
	h.awaitEnd(h.start(inRepo(script("true"))))
	h.awaitTrees(second, third)
}

func TestAWorkerWhoseClaimGotNoTreeFails(t *testing.T) {
	h := newRepoHost(t, worktrees+workers)
	id, w := h.start(profile("worker")), h.worker("1")
	h.shell("rm -r origin.git")
	if _, err := w.claim("card", "api"); err == nil || !strings.Contains(err.Error(), "could not be fetched") {
		t.Errorf("the claim gave %v", err)
	}
	w.say("exit")
	if ended := h.awaitEnd(id); ended.Reason != events.StartFailed || !ended.Workers[0].FetchFailed || !strings.Contains(ended.Workers[0].Message, "could not be fetched") {
		t.Errorf("it ended as %+v", ended)
	}
}

func TestOneWorkerIsStoppedAndItsExitReportedWhileItsCrewGoesOn(t *testing.T) {
	h := newRepoHost(t, worktrees+workers)
	id := h.start(hostproto.Dispatch{Kind: events.WorkCrew, Name: "pair"})
	first, second := h.worker("1"), h.worker("2")
	must(first.claim("other", ""))
	tree := must(second.claim("card", "api")).Worktree
	for range 2 { // The server repeats the order until it hears.
		h.reports = nil
		for member := range 3 { // The first has another card, and there is no third.
			h.StopWorker(hostproto.WorkerStop{Worker: events.Worker{Dispatch: id, Member: member}, Card: "card"})
		}
		left := h.awaitReport(func(r hostproto.Report) bool { return r.Card != nil && r.Card.Action == hostproto.ActionLeave }).Card
		if left.Member != 1 || left.Ended.Reason != events.Cancelled || left.Ended.Worktree.Path != tree.Path {
			t.Errorf("member %d left as %+v", left.Member, left.Ended)
		}
	}
	first.say("alive")
	first.say("exit")
	if ended := h.awaitEnd(id); len(ended.Workers) != 2 || ended.Workers[0].Status != events.Succeeded || ended.Workers[1].Reason != events.Cancelled {
		t.Errorf("it ended as %+v", ended)
	}
}

func TestAProcessAndACallAreToldTheirCardItemAndEarlierResults(t *testing.T) {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) }))
	t.Cleanup(receiver.Close)
	h := newHost(t, `profiles: {call: {http: {url: "`+receiver.URL+`"}}}`)
	work := script(`printf '%s|' "$BELFRY_CARD_ID" "$BELFRY_CARD_ATTEMPT" "$BELFRY_CARD_TITLE" "$BELFRY_CARD_BODY" "$BELFRY_ITEM" "$BELFRY_ITEM_INDEX" \
		"$BELFRY_INPUT_DRY_RUN" "$BELFRY_STEPS" "$BELFRY_RESULTS"; cat $BELFRY_STEPS_FILE $BELFRY_RESULTS_FILE $BELFRY_CARD_FILE`)
	work.Card = &hostproto.ClaimedCard{ID: "c1", Project: "a", Attempt: 2, CardSpec: events.CardSpec{Title: "$(touch x) 'it'", Body: "one\x00\ntwo"}}
	work.Work = hostproto.Work{Item: `"eu"`, ItemIndex: new(0), Inputs: `{"dry_run":true}`, Steps: `{"a":1}`, Results: `{"a":{"status":"failed"}}`}
	h.prints(work, `c1|2|$(touch x) 'it'|one`+"\n"+`two|eu|0|true|{"a":1}|{"a":{"status":"failed"}}|{"a":1}{"a":{"status":"failed"}}$(touch x) 'it'`+"\n\none\x00\ntwo\n")

	work.Kind, work.Name = events.WorkProfile, "call"
	h.awaitEnd(h.start(work))
	for _, field := range []string{`"item":"eu"`, `"item_index":0`, `"results":{"a":{"status":"failed"}}`, `"steps":{"a":1}`, `"card":{"id":"c1"`, `"title":"$(touch x) 'it'"`, `"attempt":2`} {
		if !strings.Contains(h.output, field) {
			t.Errorf("the call's body %s lacks %s", h.output, field)
		}
	}
}

func TestWhatFailedWorkAndEachMemberSpentIsReported(t *testing.T) {
	h := newHost(t, `profiles: {agent: {command: [sh, -c, 'echo "{\"cost\": 1.25}" >$BELFRY_OUTPUT; [ "$BELFRY_MEMBER" = 1 ]']}}
crews: {pair: {members: [{profile: agent, replicas: 2}]}}`)
	for want, work := range map[events.JSON]hostproto.Dispatch{"1.25": profile("agent"), "2.5": {Kind: events.WorkCrew, Name: "pair"}} {
		if ended := h.awaitEnd(h.start(work)); ended.Status != events.Failed || ended.Output != "" || ended.Cost != want {
			t.Errorf("%s ended as %+v", work.Name, ended)
		}
	}
}

func TestTheLargestCardAndOutputsReachAProcess(t *testing.T) {
	h, work := newHost(t, ""), script(`echo ${#BELFRY_CARD_BODY} ${BELFRY_STEPS-unset} $(wc -c <$BELFRY_STEPS_FILE)`)
	work.Card = &hostproto.ClaimedCard{CardSpec: events.CardSpec{Body: strings.Repeat("x", events.MaxCardBodyBytes)}}
	work.Work.Steps = events.JSON(`{"a":"` + strings.Repeat("x", 200_000-8) + `"}`)
	h.prints(work, fmt.Sprintln(events.MaxCardBodyBytes, "unset", 200_000))
	h.until(func() bool { return len(must(filepath.Glob(h.dir+"/data/work/*"))) == 0 })
}
