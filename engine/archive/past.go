package archive

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Past looks up what a history may lack, from before a horizon. It serves one question, and is not safe for concurrent use.
type Past struct {
	archive *Archive
	history *history.History
	// Horizon is the last commit that it knows of.
	Horizon uint64
	// checkOwner comes before each read, if it is set.
	checkOwner func(context.Context) error
	// replayed is the block that was last replayed.
	replayed replayed
	// stretches are those of each subject that has been asked about.
	stretches map[history.Subject][]stretch
}

// PastOf returns nil unless the history's journal starts partway through an archive. It does not reach the store.
func PastOf(ctx context.Context, h *history.History) (*Past, error) {
	switch j := h.Journal().(type) {
	case Span:
		if j.Start.Seq > 0 {
			return &Past{archive: j.archive, history: h, Horizon: j.Start.Seq}, nil
		}
	case Joined:
		if j.Archive == nil {
			break
		}
		info, err := j.Info(ctx)
		if err != nil || info.First <= 1 {
			return nil, err
		}
		return &Past{archive: j.Archive, history: h, Horizon: info.First, checkOwner: j.checkOwner}, nil
	}
	return nil, nil
}

func (p *Past) read(ctx context.Context, do func(*catalog) error) error {
	if p.checkOwner != nil {
		if err := p.checkOwner(ctx); err != nil {
			return err
		}
		p.checkOwner = nil
	}
	return p.archive.read(ctx, func(c *catalog) error {
		if c.mergedEnd() < p.Horizon {
			return missing(c.mergedEnd()+1, p.Horizon)
		}
		return do(c)
	})
}

// hit is a block that an index points to.
type hit struct {
	opened
	block int
}

// search is a look at one table of the index, between two commits.
type search struct {
	trails      bool
	keys        []keys
	after, last uint64
	oldestFirst bool
}

// each visits the blocks that a search finds, until visit has had enough. Damage elsewhere is an error only if it never has.
func (p *Past) each(ctx context.Context, s search, visit func(hit) (enough bool, err error)) error {
	last := min(cmp.Or(s.last, p.Horizon), p.Horizon)
	if s.after >= last {
		return nil
	}
	return p.read(ctx, func(c *catalog) (damage error) {
		chain := slices.Clone(c.upTo(last)[c.find(s.after+1):])
		if s.oldestFirst {
			slices.Reverse(chain)
		}
		for hits, err := range backward(ctx, p.archive, chain, func(o opened) (hits []hit, err error) {
			table := o.IDs
			if s.trails {
				table = o.Trails
			}
			blocks, err := o.blocksWith(ctx, table, s.keys)
			for _, i := range blocks {
				if o.Blocks[i].Head.Seq > s.after && o.before(i).Seq < last {
					hits = append(hits, hit{o, i})
				}
			}
			if s.oldestFirst {
				slices.Reverse(hits)
			}
			return hits, err
		}) {
			if err != nil && !journal.IsDamage(err) {
				return err
			}
			damage = cmp.Or(damage, err)
			for _, h := range hits {
				if enough, err := visit(h); enough || err != nil {
					return err
				}
			}
		}
		return damage
	})
}

// replayed is what finished in a block, and which runs were going at its end.
type replayed struct {
	head events.Head
	projections.Finished
	going []*projections.Run
}

// replays lets one go on at a time, since each takes a core and a copy of the state.
var replays = semaphore.NewWeighted(1)

func (p *Past) replay(ctx context.Context, h hit) (replayed, error) {
	r, before := replayed{head: h.Blocks[h.block].Head}, h.before(h.block).Seq
	if r.head == p.replayed.head || h.After.Seq != 0 && h.After.Hash == (events.Hash{}) { // The latter is the base, in which nothing happens.
		return p.replayed, nil
	}
	if err := replays.Acquire(ctx, 1); err != nil {
		return r, err
	}
	defer replays.Release(1)
	state, from, err := p.archive.StateBefore(ctx, before)
	if err != nil {
		return r, err
	}
	for commit, err := range history.Decode(journal.NewChain(from).Commits(p.archive.Between(ctx, from.Seq, min(r.head.Seq, p.Horizon)))) {
		var finished projections.Finished
		if err == nil {
			finished, err = history.Fold(state, commit)
		}
		if err != nil {
			return r, err
		}
		if commit.Seq > before {
			r.Runs, r.Cards = append(r.Runs, finished.Runs...), append(r.Cards, finished.Cards...)
		}
	}
	for _, run := range state.Runs {
		r.going = append(r.going, run.Copy())
	}
	p.replayed = r
	return r, nil
}

func isID(text string) bool { return uuid.Validate(text) == nil }

// shortestStart keeps a search by the start of an id from replaying many blocks.
const shortestStart = 6

// Run returns the run with exactly this id, or nil.
func (p *Past) Run(ctx context.Context, id events.RunID) (*projections.Run, error) {
	if !isID(string(id)) {
		return nil, nil
	}
	runs, err := p.RunsStarting(ctx, "", string(id))
	if len(runs) == 0 {
		return nil, err
	}
	return runs[0], err
}

// RunsStarting returns runs whose ids start with some text, in a project or in any. It stops looking once it has two.
func (p *Past) RunsStarting(ctx context.Context, project events.ProjectName, start string) (runs []*projections.Run, err error) {
	const template = "00000000-0000-0000-0000-000000000000"
	if len(start) < shortestStart || len(start) > len(template) || !isID(start+template[len(start):]) {
		return nil, nil
	}
	take := func(r replayed) (enough bool) {
		for _, run := range r.Runs {
			known := slices.ContainsFunc(runs, func(other *projections.Run) bool { return other.ID == run.ID })
			if cmp.Or(project, run.Project) == run.Project && strings.HasPrefix(string(run.ID), start) && !known {
				runs = append(runs, run)
			}
		}
		return len(runs) > 1 || len(runs) == 1 && len(start) == len(template)
	}
	if take(p.replayed) {
		return runs, nil
	}
	err = p.each(ctx, search{keys: []keys{idKeys(start)}}, func(h hit) (bool, error) {
		r, err := p.replay(ctx, h)
		return take(r), err
	})
	return runs, err
}

// Card returns one of people's cards as it was last closed, or nil.
func (p *Past) Card(ctx context.Context, project events.ProjectName, id events.CardID) (card *projections.Card, err error) {
	if !isID(string(id)) {
		return nil, nil
	}
	err = p.each(ctx, search{keys: []keys{idKeys(string(id))}}, func(h hit) (bool, error) {
		r, err := p.replay(ctx, h)
		for _, closed := range r.Cards {
			if closed.ID == id && closed.Project == project {
				card = closed
			}
		}
		return card != nil, err
	})
	return card, err
}

// Reruns lists up to most of the runs that repeat one, oldest first.
func (p *Past) Reruns(ctx context.Context, original *projections.Run, most int) (ids []events.RunID, err error) {
	s := search{trails: true, keys: []keys{oneKey(rerunKey(original.ID))}, after: original.Commits[0], oldestFirst: true}
	err = p.each(ctx, s, func(h hit) (bool, error) {
		r, err := p.replay(ctx, h)
		for _, run := range r.Runs {
			if run.RerunOf == original.ID && !slices.Contains(ids, run.ID) {
				ids = append(ids, run.ID)
			}
		}
		return len(ids) >= most, err
	})
	return ids, err
}

// LatestRun returns the id of the last run of the query's schedule or host schedule that was created by a time, if there is one.
func (p *Past) LatestRun(ctx context.Context, q history.RunQuery, by time.Time) (events.RunID, error) {
	var latest *projections.Run
	take := func(h hit) (bool, error) {
		r, err := p.replay(ctx, h)
		for _, run := range slices.Concat(r.Runs, r.going) {
			owned := run.ScheduleID == q.Schedule && run.HostSchedule == q.HostSchedule && (q.Host == "" || run.Host == q.Host)
			if owned && run.Project == q.Project && !run.CreatedAt.After(by) && (latest == nil || run.Cursor().Compare(latest.Cursor()) > 0) {
				latest = run
			}
		}
		return latest != nil, err
	}
	then, _, err := p.LastBy(ctx, by)
	if err != nil || then == 0 {
		return "", err
	}
	// The index has runs by where they finished, which for one that was going at the time is later.
	if then < p.Horizon {
		err = p.read(ctx, func(c *catalog) error {
			o, i, err := p.archive.locate(ctx, c, then)
			if err == nil {
				_, err = take(hit{o, i})
			}
			return err
		})
	}
	if err == nil && latest == nil {
		err = p.each(ctx, search{keys: []keys{oneKey(ownerKey(q.Schedule, q.HostSchedule))}, last: then}, take)
	}
	if latest == nil {
		return "", err
	}
	return latest.ID, err
}

// LastBy returns the last commit whose time is at or before t, and that time. Both are zero if there is none.
func (p *Past) LastBy(ctx context.Context, t time.Time) (uint64, time.Time, error) {
	var commit journal.Commit
	err := p.read(ctx, func(*catalog) (err error) {
		commit, err = p.archive.LastBy(ctx, t, p.Horizon)
		return err
	})
	return commit.Seq, commit.At, err
}
