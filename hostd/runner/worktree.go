package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/worktree"
)

func hasWorktrees(repo config.Repo) bool { return repo.Checkout == config.CheckoutWorktree }

// worktreeRepo returns the work's repository if that has checkout: worktree, and where in a worktree the work runs if
// it does. Work that names no repository has the one that its directory is in.
func worktreeRepo(job *Job, task *catalogue.Task) (repo *config.Repo, subdir string) {
	host, dir := job.Catalogue, cmp.Or(job.Dir, task.Dir)
	if !slices.ContainsFunc(host.Repos, hasWorktrees) {
		return nil, ""
	}
	around, subdir := job.Repo, "."
	if dir != "" {
		around, subdir = host.RepoAround(dir)
	}
	repo = host.WorktreeRepo(cmp.Or(job.Repo, around))
	if repo == nil || repo.Name != around {
		return repo, ""
	}
	return repo, subdir
}

func prepareWorktree(ctx context.Context, l *launch) error {
	if l.task.Board {
		return prepareWorker(ctx, l)
	} else if l.repo == nil {
		return nil
	}
	request := worktree.Request{Repo: l.repo, User: l.task.GitUser(), Label: string(l.job.Work.Run) + "-" + string(l.job.Work.Step)}
	if card := l.job.Card; card != nil {
		request.Label = cardLabel(card)
	}
	tree, err := l.runner.makeTree(ctx, l.member, request)
	if err != nil {
		return err
	}
	l.mounts, l.readOnly = append(l.mounts, tree.Path(), tree.GitDir), append(l.readOnly, filepath.Join(tree.GitDir, "config"))
	l.variables["BELFRY_REPO"], l.variables["BELFRY_REPO_PATH"] = string(tree.Repo), tree.Path()
	l.variables["BELFRY_BRANCH"], l.variables["BELFRY_COMMIT"] = tree.Branch(), tree.Commit
	if l.subdir != "" {
		l.spec.Dir, err = usableDir(filepath.Join(tree.Path(), l.subdir), l.task)
		l.variables["PWD"] = l.spec.Dir
	}
	return err
}

// prepareWorker makes no tree: a worker gets one with each card, which may be of any repository.
func prepareWorker(ctx context.Context, l *launch) error {
	for _, repo := range l.job.Catalogue.Repos {
		if hasWorktrees(repo) && catalogue.CheckedOut(repo.Path) {
			gitDir, err := worktree.GitDir(ctx, l.task.GitUser(), repo.Path)
			if err == nil { // A claim of one of its cards will report the fault.
				l.mounts, l.readOnly = append(l.mounts, repo.Path, gitDir), append(l.readOnly, filepath.Join(gitDir, "config"))
			}
		}
	}
	if l.repo == nil {
		return nil
	}
	return l.runner.record(ctx, l.member, func(p *ledger.Process) { p.Repo = l.repo.Name })
}

func cardLabel(card *hostproto.ClaimedCard) string {
	return fmt.Sprintf("card-%.64s-%d", card.ID, card.Attempt)
}

func (r *Runner) makeTree(ctx context.Context, m *member, request worktree.Request) (worktree.Tree, error) {
	request.Owner = r.mark(m)
	tree, err := r.trees.Make(ctx, request)
	if err == nil {
		r.logf(m, "working on %s at %.12s, in %s", tree.Branch(), tree.Commit, tree.Path())
	}
	return tree, err
}

// judgeTree returns nil if the member has no tree, or ctx has ended.
func (r *Runner) judgeTree(ctx context.Context, m *member, failed bool) *events.Worktree {
	before, _ := r.trees.Held(r.mark(m))
	tree, judged := r.trees.Judge(ctx, r.mark(m), failed)
	if !judged {
		return nil
	}
	if tree.State == worktree.Kept && before.State != worktree.Kept {
		r.logf(m, "%s is kept until %s: %s", tree.Path(), tree.KeptUntil.Format(time.RFC3339), tree.KeptBecause)
	}
	return tree.Report()
}

func finishWorktree(r *Runner, m *member, ended *hostproto.WorkEnded) finisher {
	// A loop such as `while belfry card claim` takes a claim that failed for the end of its work.
	if m.board != nil && m.board.noWorktree != nil && (ended.Status == events.Succeeded || ended.Reason == events.ExitCode) {
		ended.Ending, ended.FetchFailed = failed(events.StartFailed, m.board.noWorktree.Error()), errors.Is(m.board.noWorktree, worktree.ErrFetch)
	}
	if !r.trees.Holds(r.mark(m)) {
		return nil
	}
	// A cancel must not keep the tree from being judged, so this outlasts the finisher's context.
	ctx := r.open
	return func(_ context.Context, ended *hostproto.WorkEnded) {
		if !m.Board {
			ended.Worktree = r.judgeTree(ctx, m, ended.Status != events.Succeeded && ended.Reason != events.StartFailed)
			return
		}
		// A tree that is still in use is of a card that the worker never closed.
		last, _ := r.trees.Held(r.mark(m))
		tree := r.judgeTree(ctx, m, last.State == worktree.InUse)
		r.daemon.Post(func() { m.cardTree = tree })
	}
}

// cardTree gives a worker the tree of the card that it has claimed, and lets go of that of its last card.
func (r *Runner) cardTree(ctx context.Context, m *member, card *hostproto.ClaimedCard) (*events.Worktree, error) {
	request := worktree.Request{Claim: worktree.Claim{Card: card.ID, Attempt: card.Attempt}, Label: cardLabel(card)}
	if tree, held := r.trees.Held(r.mark(m)); held && tree.Claim == request.Claim {
		return &events.Worktree{Repo: tree.Repo, Branch: tree.Branch(), Commit: tree.Commit, Path: tree.Path()}, nil
	}
	var work *catalogue.Work
	var fault error
	if err := r.onLoop(ctx, func() {
		host := r.daemon.Catalogue()
		request.Repo = host.WorktreeRepo(cmp.Or(card.Repo, m.Process.Repo))
		work, fault = host.Profile(m.Profile)
	}); err != nil {
		return nil, err
	}
	err := r.trees.Abandon(r.mark(m))
	if err == nil && request.Repo == nil {
		return nil, nil
	}
	// A task with a fault may lack its user, and git would then run as the daemon's.
	err = cmp.Or(err, fault)
	if err == nil {
		err = work.Tasks[0].Fault
	}
	var tree worktree.Tree
	if err == nil {
		request.User = work.Tasks[0].GitUser()
		tree, err = r.makeTree(ctx, m, request)
	}
	if err == nil {
		return tree.Report(), nil
	} else if ctx.Err() != nil {
		return nil, ctx.Err() // The worker asks the next daemon again.
	}
	problem := events.Problemf(events.Conflict, "", "card %s has no worktree: %v", card.ID, err)
	r.daemon.Post(func() { m.board.noWorktree = fmt.Errorf("card %s has no worktree: %w", card.ID, err) })
	return nil, problem
}

// judgeCardTree judges the tree of a card that is being closed. The tree stays until the worker's next card or its
// exit, as the worker may still be in it.
func (r *Runner) judgeCardTree(ctx context.Context, m *member, request hostproto.CardRequest) (*events.Worktree, error) {
	if tree, held := r.trees.Held(r.mark(m)); !held || request.Card != "" && request.Card != tree.Claim.Card {
		return nil, nil
	}
	return r.judgeTree(ctx, m, request.Action == hostproto.ActionFail), ctx.Err()
}
