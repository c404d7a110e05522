package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// agentSite has a git remote, origin.git, with one commit on main.
type agentSite struct {
	*harness.Site
	t      *testing.T
	server *launch.Server
	host   *launch.Process
}

func newAgentSite(t *testing.T) *agentSite {
	t.Parallel()
	s := &agentSite{Site: harness.NewSite(t), t: t}
	s.sh(`mkdir -p home bin; git init -q --bare -b main origin.git; git init -q -b main author; cd author; echo hello >README; git add .
		git -c user.name=t -c user.email=t@example.com commit -qm first; git push -q ../origin.git main`)
	s.Env[0] = strings.Replace(s.Env[0], "PATH=", "PATH="+s.Dir+"/bin:", 1)
	return s
}

func (s *agentSite) sh(script string) string {
	s.t.Helper()
	return strings.TrimSpace(s.Run("sh", "-ec", script))
}

func (s *agentSite) program(name, script string) {
	succeed(s.t, os.WriteFile(filepath.Join(s.Dir, "bin", name), []byte("#!/bin/sh -e\nDIR="+s.Dir+"\n"+script), 0o755))
}

// pushed describes each branch that was pushed by its commits and files, in order.
func (s *agentSite) pushed() []string {
	lines := s.sh(`cd origin.git; for branch in $(git for-each-ref --format='%(refname)' refs/heads/belfry); do
		echo $(git log --format=%s main..$branch): $(git diff --name-only main $branch); done`)
	return slices.Sorted(slices.Values(strings.Split(lines, "\n")))
}

func (s *agentSite) await(condition string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		_, err := s.Try("sh", "-ec", condition)
		return err
	})
}

// The agent of a card waits for the file go-TITLE. It then crashes or pushes, as the title says.
const agentScript = `title=$1
[ -z "$(git status --porcelain)$(git log --oneline origin/main..)" ] || { touch $DIR/began-dirty; exit 1; }
echo "$title" >"$title"; echo "began $title"; echo $PWD >>$DIR/began-$title
until [ -e $DIR/go-$title ]; do [ -d $DIR ]; sleep 0.05; done
[ $title != crash ] || kill -KILL $PPID $$
git add -A; git -c user.name=t -c user.email=t@example.com commit -qm "$title"; git push -q origin HEAD; echo "ended $title"`

const workerScript = `while :; do
  id=$(belfry card claim) || exit $(($? != 3))
  case $id in *.*) belfry card done; continue; esac
  cd "$(belfry card claim --print worktree)"
  agent "$(belfry card claim --print title)"
  belfry card done
done`

// startAgents starts a server, and a host whose checkout was left dirty and on a branch.
func startAgents(t *testing.T) *agentSite {
	s := newAgentSite(t)
	s.sh("git clone -q origin.git api; cd api; git checkout -qb old; echo dirty >README")
	s.program("agent", agentScript)
	s.program("worker", workerScript)
	s.server = s.Server()
	s.host = s.Host(s.server, "h", `id: h
max_workers: 8
directories: [api]
repos: [{name: api, path: api, checkout: worktree, ref: main}]
profiles:
  worker: {command: [worker], board: true}
  agent: {command: [sh, -c, 'exec agent "${BELFRY_CARD_TITLE-own}"']}
crews: {four: {members: [{profile: worker, replicas: 4}]}}`)
	t.Cleanup(func() {
		if _, err := os.Stat(s.Dir + "/began-dirty"); err == nil {
			t.Error("an agent began on another's work")
		}
	})
	return s
}

func (s *agentSite) add(spec events.CardSpec) events.CardID {
	s.t.Helper()
	spec.Repo = "api"
	card, err := s.server.API.AddCard(s.t.Context(), events.DefaultProject, spec)
	succeed(s.t, err)
	return card.ID
}

func (s *agentSite) awaitCard(id events.CardID, status events.CardStatus) (card wire.Card) {
	s.t.Helper()
	harness.Eventually(s.t, func() (err error) {
		card, err = s.server.API.Card(s.t.Context(), events.DefaultProject, id)
		if err == nil && card.Status != status {
			err = fmt.Errorf("the card is not %s: %+v", status, card)
		}
		return err
	})
	return card
}

func (s *agentSite) awaitRun(id events.RunID, status events.Status) (run wire.Run) {
	s.t.Helper()
	harness.Eventually(s.t, func() (err error) {
		run, err = s.server.API.Run(s.t.Context(), events.DefaultProject, id)
		if err == nil && run.Status != status {
			err = fmt.Errorf("the run is not %s: %+v", status, run)
		}
		return err
	})
	return run
}

func (s *agentSite) start(kind events.TargetKind, name string) events.RunID {
	s.t.Helper()
	run, err := s.server.API.StartRun(s.t.Context(), events.DefaultProject, wire.NewRun{Target: events.Target{Kind: kind, Name: name}})
	succeed(s.t, err)
	return run.Request
}

func TestLongCardsHoldTheirRunAndItsLock(t *testing.T) {
	s := startAgents(t)
	first, second := s.add(events.CardSpec{Title: "one"}), s.add(events.CardSpec{Title: "two"})
	s.sh("belfry schedule create agents --every 10s --profile worker --on-overlap skip --lock repo")
	_, _ = s.Try("belfry", "schedule", "trigger", "agents") // It saves waiting, unless a tick has come first.
	s.await("[ -e began-one ]")
	s.sh("belfry schedule create rival --at now --profile worker --lock repo")
	awaitOutput(t, s.Site, "lock", "why", "rival")
	awaitOutput(t, s.Site, "agents .*skipped|skipped .*agents", "run", "list")
	awaitOutput(t, s.Site, "agents .*running|running .*agents", "run", "list")
	s.sh("belfry schedule pause agents; [ ! -e began-two ]; touch go-one")

	run := s.awaitCard(first, events.CardDone).Attempts[0].Run
	s.await("[ -e began-two ]")
	if holder := s.awaitCard(second, events.CardHeld).Attempts[0].Run; holder != run {
		t.Fatalf("run %s has the second card, while %s has the lock", holder, run)
	}
	awaitOutput(t, s.Site, "^began two", "logs", string(run))
	s.Run("belfry", "cancel", string(run))

	// The lock passes to the rival, which starts the card afresh.
	s.await("[ $(sort -u began-two | wc -l) = 2 ]")
	s.sh("touch go-two")
	attempts := s.awaitCard(second, events.CardDone).Attempts
	if kept := attempts[0].Worktree; len(attempts) != 2 || kept == nil || s.sh("cat "+kept.Path+"/two") != "two" {
		t.Errorf("the attempts are %+v", attempts)
	}
	s.awaitRun(attempts[1].Run, events.Succeeded)
	if pushed := s.pushed(); !slices.Equal(pushed, []string{"one: one", "two: two"}) {
		t.Errorf("the branches are %q", pushed)
	}
}

func TestACardThatCrashesItsWorkerFailsAndTheNextIsTaken(t *testing.T) {
	s := startAgents(t)
	oldest, next := s.add(events.CardSpec{Title: "crash"}), s.add(events.CardSpec{Title: "next"})
	s.sh("touch go-crash go-next")
	for range 3 {
		s.awaitRun(s.start(events.TargetProfile, "worker"), events.Failed)
	}
	failed := s.awaitCard(oldest, events.CardFailed)
	for _, attempt := range failed.Attempts {
		if attempt.Worktree == nil || s.sh("cat "+attempt.Worktree.Path+"/crash") != "crash" {
			t.Errorf("the attempt %+v has lost its tree", attempt)
		}
	}
	awaitOutput(t, s.Site, `"crash", failed`, "status")
	s.awaitRun(s.start(events.TargetProfile, "worker"), events.Succeeded)
	s.awaitCard(next, events.CardDone)
	if pushed := s.pushed(); len(failed.Attempts) != 3 || !slices.Equal(pushed, []string{"next: next"}) {
		t.Errorf("after %d attempts the branches are %q", len(failed.Attempts), pushed)
	}
}

func TestEightCardsAreWorkedAtOnceThroughRestartsOfTheDaemon(t *testing.T) {
	s := startAgents(t)
	var cards []events.CardID
	var want []string
	for i := range 8 { // Half start their own profile, and a crew claims the rest.
		spec := events.CardSpec{Title: fmt.Sprint("c", i)}
		if i < 4 {
			spec.Profile, spec.Start = "agent", true
		}
		cards, want = append(cards, s.add(spec)), append(want, spec.Title+": "+spec.Title)
	}
	_, err := s.server.API.SaveWorkflow(t.Context(), events.DefaultProject, "agents/crew", events.WorkflowSpec{Steps: []events.Step{{ID: "work", Crew: "four"}}})
	succeed(t, err)
	run := s.start(events.TargetWorkflow, "agents/crew")
	s.await("[ $(cat began-* | sort -u | wc -l) = 8 ]")

	// Some end with no daemon after a crash, and the rest while one stops and starts.
	s.host.Kill()
	s.sh("touch go-c0 go-c1 go-c4 go-c5")
	s.await("[ $(git -C origin.git for-each-ref refs/heads/belfry | wc -l) = 4 ]")
	s.Restart(s.host)
	s.sh("touch go-c2 go-c3 go-c6 go-c7")
	s.host.Stop()
	s.Restart(s.host)

	s.awaitRun(run, events.Succeeded)
	base := s.sh("git -C origin.git rev-parse main")
	for i, id := range cards {
		attempts := s.awaitCard(id, events.CardDone).Attempts
		tree := attempts[0].Worktree
		if len(attempts) != 1 || tree == nil || tree.Commit != base || tree.Path != "" || tree.Head != s.sh("git -C origin.git rev-parse "+tree.Branch) {
			t.Errorf("card %d has the attempts %+v, in %+v", i, attempts, tree)
		}
		printed := regexp.MustCompile(`(?m)^(began|ended) .*`).FindAllString(s.Run("belfry", "card", "logs", string(id)), -1)
		if got := strings.Join(printed, ", "); got != fmt.Sprintf("began c%d, ended c%[1]d", i) {
			t.Errorf("the output of card %d has %q", i, got)
		}
	}
	if pushed := s.pushed(); !slices.Equal(pushed, want) {
		t.Errorf("the branches are %q", pushed)
	}
	s.await(`[ -z "$(ls api/.belfry-worktrees)$(ls h/worktrees)$(git -C api branch --list 'belfry/*')" ]`)
}

func TestCancellingACardStopsOnlyItsWorker(t *testing.T) {
	s := startAgents(t)
	cancelled, other := s.add(events.CardSpec{Title: "cancelled"}), s.add(events.CardSpec{Title: "other"})
	_, err := s.server.API.SaveWorkflow(t.Context(), events.DefaultProject, "agents/crew", events.WorkflowSpec{Steps: []events.Step{{ID: "work", Crew: "four"}}})
	succeed(t, err)
	run := s.start(events.TargetWorkflow, "agents/crew")
	s.await("[ -e began-cancelled -a -e began-other ]")
	s.Run("belfry", "card", "cancel", string(cancelled))
	s.awaitCard(cancelled, events.CardCancelled)
	s.sh("touch go-cancelled go-other")
	s.awaitCard(other, events.CardDone)
	s.awaitRun(run, events.Succeeded)
	if pushed := s.pushed(); !slices.Equal(pushed, []string{"other: other"}) {
		t.Errorf("the branches are %q", pushed)
	}
}

func TestAHostScheduleInTheRepositoryGetsATree(t *testing.T) {
	s := startAgents(t)
	s.sh(`touch go-own`)
	s.sh("belfry host-schedule add --data h --profile agent --dir $PWD/api --cron '0 0 1 1 *' --json >schedule.json")
	s.sh(`belfry host-schedule run --data h $(jq -r .id schedule.json)`)
	harness.Eventually(t, func() error {
		runs, err := s.server.API.Runs(t.Context(), events.DefaultProject, wire.RunQuery{})
		if err != nil || len(runs.Items) == 0 {
			return errors.Join(errors.New("there is no run"), err)
		}
		if tree := s.awaitRun(runs.Items[0].ID, events.Succeeded).Steps[0].Worktree; tree == nil || tree.Head != s.sh("git -C origin.git rev-parse "+tree.Branch) {
			t.Errorf("the run has the tree %+v", tree)
		}
		return nil
	})
}

// TestTheAgentsPage runs each block of the page on one machine, and changes only addresses.
func TestTheAgentsPage(t *testing.T) {
	s := newAgentSite(t)
	page, err := os.ReadFile("../../docs/agents.md")
	succeed(t, err)
	s.program("my-agent", `read title; cat >"$(echo "$title" | cut -d' ' -f1)"`)
	local := strings.NewReplacer("git@git.example:acme/api.git", s.Dir+"/origin.git", " :7420", " 127.0.0.1:0", " :4222", " 127.0.0.1:0")
	var printed string
	for _, block := range regexp.MustCompile("(?ms)^```(.*?)\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		switch fence, text := block[1], local.Replace(block[2]); fence {
		case "sh":
			printed += s.Run("sh", "-ec", text)
		case "sh server":
			s.Daemon("server", text)
			harness.Eventually(t, func() error {
				_, err := remote.ReadLocal(remote.InData(filepath.Join(s.Dir, "home", "belfry")))
				return err
			})
		case "sh join":
			shape, added, _ := strings.Cut(text, " --config")
			s.Daemon("host", regexp.MustCompile(strings.ReplaceAll(shape, "…", `\S+`)).FindString(printed)+" --config"+added)
			awaitOutput(t, s.Site, "^agents1 +online", "hosts")
		default:
			t.Fatalf("the page has a block of the unknown kind %q", fence)
		}
	}
	awaitOutput(t, s.Site, "Bump the version", "card", "list", "--status", "done")
	if pushed := s.pushed(); !slices.Equal(pushed, []string{"Bump the version: Bump", "Document the retry flag: Document", "Fix the flaky test: Fix"}) {
		t.Errorf("the branches are %q\n%s", pushed, printed)
	}
	if body := s.sh(`cd origin.git; git show $(git log --all --format=%H --grep flaky):Fix`); body != "TestLogin fails one time in ten." {
		t.Errorf("the agent was given the body %q", body)
	}
}
