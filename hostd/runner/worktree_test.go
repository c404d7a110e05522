package runner_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const (
	commitAll = "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm work"
	worktrees = "repos: [{name: api, path: api, checkout: worktree, ref: main}]\n"
)

// newRepoHost has a remote, origin.git, and two clones of it: api is the host's, and author stands for everyone else.
func newRepoHost(t *testing.T, file string) *host {
	h := newHost(t, file)
	h.shell(`git init -q --bare -b main origin.git; git init -q -b main author; cd author; git remote add origin ../origin.git
		echo one >README; echo build >.gitignore; ` + commitAll + `; git push -q origin main; git clone -q ../origin.git ../api`)
	return h
}

func (h *host) git(dir string, args ...string) string {
	h.Helper()
	output, err := exec.Command("git", append([]string{"-C", filepath.Join(h.dir, dir)}, args...)...).CombinedOutput()
	if err != nil {
		h.Fatalf("git %v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func inRepo(d hostproto.Dispatch) hostproto.Dispatch {
	d.Repo = "api"
	return d
}

func (h *host) restart() {
	h.Close()
	h.inbox.Take()
	h.open()
}

// awaitTrees waits until the host has these trees and no trace of any other.
func (h *host) awaitTrees(trees ...*events.Worktree) {
	h.Helper()
	h.until(func() bool { return len(must(filepath.Glob(h.dir+"/data/worktrees/*.json"))) == len(trees) })
	var want []string
	for _, tree := range trees {
		want = append(want, tree.Path)
	}
	slices.Sort(want)
	paths, listed := must(filepath.Glob(h.dir+"/api/.belfry-worktrees/[^.]*")), must(filepath.Glob(h.dir+"/api/.git/worktrees/*"))
	if !slices.Equal(paths, want) || len(listed) != len(want) {
		h.Errorf("the trees are %v, and git lists %v; want %v", paths, listed, want)
	}
}

func TestAStepStartsFromTheRemoteWhateverTheCheckoutHolds(t *testing.T) {
	for _, ref := range []string{"main", "v1", ""} {
		t.Run("ref "+ref, func(t *testing.T) {
			t.Parallel()
			h := newRepoHost(t, "repos: [{name: api, path: api, checkout: worktree, ref: '"+ref+"'}]")
			h.shell(`cd api; git checkout -qb stale; echo dirty >README; cd ../author; echo two >README; ` + commitAll + `
				git -c user.name=t -c user.email=t@example.com tag -am v1 v1; git push -q origin main v1`)
			work := inRepo(script(`set -e; cat README; git status --short; [ $PWD = $BELFRY_REPO_PATH ]; echo $BELFRY_BRANCH $BELFRY_COMMIT; git branch --show-current`))
			work.Work.Run, work.Work.Step = "--upload-pack=x/../../Ünï $(id)", "a..b.lock"
			ended := h.awaitEnd(h.start(work))
			tree, commit := ended.Worktree, h.git("author", "rev-parse", "HEAD")
			if ended.Status != events.Succeeded || *tree != (events.Worktree{Repo: "api", Branch: tree.Branch, Commit: commit}) {
				t.Fatalf("it ended as %+v in %+v: %s", ended, tree, h.output)
			}
			if !regexp.MustCompile(`^belfry/upload-pack-x-n-id-a-b-lock-\w{6}$`).MatchString(tree.Branch) ||
				!strings.HasSuffix(h.output, "]\ntwo\n"+tree.Branch+" "+commit+"\n"+tree.Branch+"\n") {
				t.Errorf("on %s it printed %q", tree.Branch, h.output)
			}
			h.awaitTrees()
			if status, left := h.git("api", "status", "--short"), h.git("api", "branch", "--list", "belfry/*"); status != "M README" || left != "" {
				t.Errorf("the checkout has the changes %q and the branches %q", status, left)
			}
			if ref != "v1" && h.git("api", "rev-parse", "origin/main") != commit {
				t.Error("origin/main was left behind")
			}
		})
	}
}

func TestATreeIsKeptIfItsWorkFailedOrExistsNowhereElse(t *testing.T) {
	t.Parallel()
	h := newRepoHost(t, worktrees)
	const commit = "echo $BELFRY_BRANCH >new; " + commitAll + "; "
	because := map[events.DispatchID]string{}
	// All run at once.
	for source, reason := range map[string]string{
		commit + "git push -q origin HEAD":                                 "",
		commit + "git push -qu origin HEAD":                                "",
		"git checkout -qb fix; " + commit + "git push -q origin fix":       "",
		"mkdir -p build/cache; touch build/cache/file; chmod -R a-w build": "",
		"#!/no/such/interpreter":                                           "",
		"exit 1":                                                           "the work did not succeed",
		commit + "exit 1":                                                  "the work did not succeed; it has commits that were not pushed",
		commit:                                                             "it has commits that were not pushed",
		commit + "git checkout -q --detach $BELFRY_COMMIT":                 "it has commits that were not pushed",
		"git checkout -q --detach; " + commit:                              "it has commits that were not pushed",
		"git checkout -qb other; git branch -qD $BELFRY_BRANCH; " + commit: "it has commits that were not pushed",
		"echo two >README":                                                 "it has changes that were not committed",
		"touch new; rm .git":                                               "it has changes that were not committed",
		"git checkout -q --orphan none":                                    "git cannot tell",
		"git -c protocol.file.allow=always submodule -q add " + h.dir + "/origin.git sub; (cd sub; " + commit + "); " + commit + "git push -q origin HEAD": "it has commits that were not pushed",
	} {
		because[h.start(inRepo(script(strings.Replace("#!/bin/sh -e\n"+source, "#!/bin/sh -e\n#!", "#!", 1))))] = reason
	}
	var kept []*events.Worktree
	for id, reason := range because {
		ended := h.awaitEnd(id)
		tree := ended.Worktree
		if tree == nil || !strings.HasPrefix(tree.KeptBecause, reason) || (tree.Path == "") != (reason == "") {
			t.Fatalf("it ended as %+v in %+v; want it kept because %q\n%s", ended.Ending, tree, reason, h.output)
		}
		if reason == "" {
			continue
		}
		kept = append(kept, tree)
		if left := time.Until(tree.KeptUntil); left < 167*time.Hour || left > 169*time.Hour || !strings.Contains(h.output, tree.Path+" is kept until") {
			t.Errorf("%+v is kept for %s, and the output is %s", tree, left, h.output)
		}
	}
	h.awaitTrees(kept...)
	h.restart()
	h.awaitEnd(h.start(inRepo(script("true"))))
	h.awaitTrees(kept...)
	if config := string(must(os.ReadFile(h.dir + "/api/.git/config"))); strings.Contains(config, "belfry/") {
		t.Errorf("the configuration still names a branch:\n%s", config)
	}
}

func TestAKeptTreeGoesWhenItsTimeIsUpAndItsCommitsStay(t *testing.T) {
	t.Parallel()
	h := newRepoHost(t, "repos: [{name: api, path: api, checkout: worktree, keep_secs: 1}]")
	unpushed := h.awaitEnd(h.start(inRepo(script("touch new; " + commitAll)))).Worktree
	deleted := h.awaitEnd(h.start(inRepo(script("exit 1")))).Worktree
	h.shell("rm -rf " + deleted.Path)
	h.restart()
	h.awaitTrees()
	if time.Now().Before(deleted.KeptUntil) {
		t.Errorf("it went before %v", deleted.KeptUntil)
	}
	if left := h.git("api", "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads/belfry"); left != unpushed.Branch+" "+unpushed.Head {
		t.Errorf("the branches are %q, after %+v", left, unpushed)
	}
}

func TestWorkDoesNotStartWithoutItsFetch(t *testing.T) {
	t.Parallel()
	h := newRepoHost(t, worktrees)
	h.shell("mv origin.git away.git")
	ended := h.awaitEnd(h.start(inRepo(script("echo ran"))))
	if ended.Reason != events.StartFailed || !ended.FetchFailed || !strings.Contains(ended.Message, "main of api could not be fetched") || !strings.Contains(ended.Message, "origin.git") || h.output != "" {
		t.Errorf("it ended as %+v with %q", ended, h.output)
	}
	h.awaitTrees()
	h.shell("mv away.git origin.git")
	if ended := h.awaitEnd(h.start(inRepo(script("true")))); ended.Status != events.Succeeded {
		t.Errorf("with the remote back it ended as %+v", ended)
	}
}

// stall makes git wait for the file "go" when it runs a subcommand, and make the file "stalled" first.
func (h *host) stall(subcommand string) {
	h.write("git", "#!/bin/sh\ncase \"$*\" in *' "+subcommand+" '*) touch $DIR/stalled; "+untilReleased+";; esac\nexec "+must(exec.LookPath("git"))+` "$@"`)
	h.Setenv("PATH", h.dir+":"+os.Getenv("PATH"))
}

func (h *host) awaitFile(name string) {
	h.Helper()
	h.until(func() bool { _, err := os.Stat(filepath.Join(h.dir, name)); return err == nil })
}

func TestWorkThatIsBrokenOffWhileItsTreeIsMadeLeavesNothing(t *testing.T) {
	for _, subcommand := range []string{"fetch", "reset"} {
		for _, reason := range []events.Reason{events.Cancelled, events.Interrupted} {
			t.Run(subcommand+" "+string(reason), func(t *testing.T) {
				h := newRepoHost(t, worktrees)
				h.stall(subcommand)
				id := h.start(inRepo(script("true")))
				h.awaitFile("stalled")
				if reason == events.Cancelled {
					h.Cancel(id)
				} else {
					h.restart()
				}
				if ended := h.awaitEnd(id); ended.Reason != reason || ended.Worktree != nil {
					t.Errorf("it ended as %+v", ended)
				}
				h.awaitTrees()
			})
		}
	}
}

func TestATreeIsJudgedByTheNextDaemon(t *testing.T) {
	h := newRepoHost(t, worktrees)
	h.stall("status")
	id := h.start(inRepo(script("touch new; echo 7 >$BELFRY_OUTPUT")))
	h.awaitFile("stalled")
	h.restart()
	h.write("go", "")
	ended := h.awaitEnd(id)
	if ended.Status != events.Succeeded || ended.Output != "7" || !strings.Contains(ended.Worktree.KeptBecause, "changes") {
		t.Errorf("it ended as %+v in %+v", ended, ended.Worktree)
	}
	h.awaitTrees(ended.Worktree)
}

func TestADirectoryInTheRepositoryMeansTheSameInTheTree(t *testing.T) {
	t.Parallel()
	h := newRepoHost(t, worktrees+`profiles:
  inside: {command: [sh, -c, 'echo "${PWD#$BELFRY_REPO_PATH}"; ls'], dir: api/new}
  linked: {command: [sh, -c, 'echo "${PWD#$BELFRY_REPO_PATH}"; ls'], dir: link}
  outside: {command: [sh, -c, 'pwd; ls $BELFRY_REPO_PATH/new'], dir: author}`)
	h.shell("ln -s api link; cd author; mkdir new; touch new/file; " + commitAll + "; git push -q origin main")
	for _, c := range []struct {
		work hostproto.Dispatch
		want string
	}{{profile("inside"), "/new\nfile\n"}, {profile("linked"), "\nREADME\nnew\n"}, {inRepo(profile("outside")), h.dir + "/author\nfile\n"}} {
		if ended := h.awaitEnd(h.start(c.work)); ended.Worktree == nil || !strings.HasSuffix(h.output, "]\n"+c.want) {
			t.Errorf("%s ended as %+v with %q", c.work.Name, ended, h.output)
		}
	}
	if ended := h.awaitEnd(h.start(profile("outside"))); ended.Worktree != nil {
		t.Errorf("work with no repository got %+v", ended.Worktree)
	}
}

func TestATreeIsMadeAndRemovedAsTheProfilesUser(t *testing.T) {
	needRoot(t)
	t.Parallel()
	h := newRepoHost(t, worktrees+"scripts: {a: {user: nobody}}")
	h.shell("chown -R nobody api origin.git")
	ended := h.awaitEnd(h.start(inRepo(script(`set -e; touch new; ` + commitAll + `; git push -q origin HEAD
		mkdir -p build/cache; touch build/cache/file; chmod -R a-w build; find ` + h.dir + `/api ! -user nobody`))))
	if ended.Status != events.Succeeded || strings.Count(h.output, "\n") != 1 {
		t.Errorf("it ended as %+v with %q", ended, h.output)
	}
	h.awaitTrees()
	h.shell(`[ -z "$(find api ! -user nobody)" ]`)
}
