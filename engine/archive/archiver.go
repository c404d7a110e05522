package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections/history"
)

const (
	// copyEvery leaves time for a slow request, and one that is repeated, within the ten seconds that are promised.
	copyEvery = 4 * time.Second
	// checkEvery is how often a server with nothing to copy looks at the store.
	checkEvery = time.Minute
	// lastCopyTimeout bounds what a store can add to a clean stop.
	lastCopyTimeout = 3 * time.Second
	// logBytes bounds how much of a backlog goes into one log.
	logBytes = 16 << 20
	// urlFile, in a data directory, names the archive that the server has used.
	urlFile = "archive.url"
)

// Config describes an Archiver.
type Config struct {
	Journal Joined
	// Dir is the server's data directory.
	Dir string
	// Standing returns the last commit that the server has applied, and whether it leads or led last.
	Standing func(context.Context) (applied uint64, leads bool, err error)
	Log      *slog.Logger
	Now      func() time.Time
}

// Archiver writes a server's journal to its archive while the server leads, and otherwise watches that another does.
// It reads only what is committed, and nothing waits for it but the trimming of the journal.
type Archiver struct {
	Config
	archive *Archive

	// copying guards what follows it.
	copying *semaphore.Weighted
	// tail is the object that has the archive's head. It is nil until the archive is known to be this journal's.
	tail    *object
	checked time.Time
	// bundles are the names of the secrets in the archive, or nil if they have to be listed.
	bundles []string

	// merging is held to merge, repair and read back.
	merging  *semaphore.Weighted
	mergeDue async.Signal
	merger   merger

	mu     sync.Mutex
	status status
}

// NewArchiver does not reach the store.
func NewArchiver(config Config) *Archiver {
	return &Archiver{
		Config: config, archive: config.Journal.Archive, copying: semaphore.NewWeighted(1), merging: semaphore.NewWeighted(1), mergeDue: async.NewSignal(),
		merger: merger{merged: time.Now()}, status: status{current: time.Now()},
	}
}

// Run works until ctx ends, and then copies what it can of the last commits.
func (r *Archiver) Run(ctx context.Context) {
	var merging sync.WaitGroup
	merging.Go(func() { r.keepMerging(ctx) })
	for pause := time.Duration(0); timing.Sleep(ctx, pause); {
		began := time.Now()
		err := r.Copy(ctx)
		pause = copyEvery - time.Since(began)
		if err == nil && r.snapshot().head.Seq == 0 { // A server that is starting is about to lead.
			pause = min(pause, 250*time.Millisecond)
		}
	}
	merging.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCopyTimeout)
	defer cancel()
	if info, err := r.Journal.Info(ctx); err == nil && r.snapshot().leads {
		if err := r.copyThrough(ctx, info.Last, true); err != nil {
			r.Log.Warn("the last commits are not in the archive; they are copied when a server next leads", "error", err)
		}
	}
}

// Copy brings the archive up to the last commit that the server has applied, if the server leads.
func (r *Archiver) Copy(ctx context.Context) error {
	began := time.Now()
	applied, leads, err := r.Standing(ctx)
	if err != nil || applied == 0 {
		return err
	}
	r.update(func(s *status) { s.leads = leads })
	err = r.copyThrough(ctx, applied, leads)
	if ctx.Err() == nil {
		r.report(copyTask, err)
	}
	if err == nil && leads {
		r.update(func(s *status) { s.current = began })
	}
	return err
}

func (r *Archiver) copyThrough(ctx context.Context, last uint64, leads bool) (err error) {
	if err := r.copying.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.copying.Release(1)
	known := r.snapshot()
	if (!leads || last <= known.head.Seq) && time.Since(r.checked) < checkEvery && known.failures[copyTask] == nil {
		return nil
	}
	defer func() {
		r.checked = time.Now()
		if err != nil {
			r.tail, r.bundles = nil, nil
		}
	}()
	if !leads {
		r.tail, r.bundles = nil, nil
		return r.watch(ctx, last)
	}
	for contended := 0; ; {
		if err := r.findHead(ctx); err != nil {
			return err
		}
		// Secrets go first, so that no commit in the archive names one that it lacks.
		if err := r.mirrorSecrets(ctx); err != nil {
			return err
		}
		more, err := r.appendLog(ctx, last)
		if errors.Is(err, fs.ErrExist) && contended < 3 {
			r.tail, contended = nil, contended+1
		} else if err != nil || !more {
			return err
		}
	}
}

// appendLog reports whether there are more commits than one log takes.
func (r *Archiver) appendLog(ctx context.Context, last uint64) (more bool, err error) {
	head := r.snapshot().head
	b := newBuilder(head, nil, 0)
	for record, err := range records(head, r.Journal.Between(ctx, head.Seq, last)) {
		if err == nil {
			err = b.add(record)
		}
		if err != nil {
			return false, err
		}
		if b.bytes >= logBytes {
			more = true
			break
		}
	}
	if b.isEmpty() {
		return false, nil
	}
	tail, err := r.archive.save(ctx, b, logLevel)
	if err != nil {
		return false, err
	}
	r.tail = &tail
	r.update(func(s *status) { s.head = b.head() })
	r.mergeDue.Notify()
	return more, nil
}

// findHead makes sure that the archive ends in a commit of this journal. Usually one short listing shows that nothing has changed.
func (r *Archiver) findHead(ctx context.Context) error {
	if r.tail != nil && r.tail.name != "" {
		newest, err := r.archive.store.list(ctx, segmentsDir, r.tail.name[:seqDigits])
		if err != nil || slices.Equal(newest, []object{*r.tail}) {
			return err
		}
	}
	r.tail, r.bundles = nil, nil
	c, err := r.archive.list(ctx)
	if errors.Is(err, errNoArchive) || err == nil && len(c.chain) == 0 {
		c, err = r.begin(ctx)
	}
	if err != nil {
		return err
	}
	chain := c.chain
	head, err := r.archive.headOf(ctx, chain)
	unreadable := journal.IsDamage(err)
	if unreadable {
		chain = chain[:len(chain)-1]
		head, err = r.archive.headOf(ctx, chain)
	}
	if err == nil {
		err = r.holds(ctx, head)
	}
	if err == nil && unreadable { // The journal still has its commits.
		last := c.chain[len(chain)]
		r.Log.Warn("the archive's last segment is damaged, and is written again", "segment", last.name)
		err = r.archive.store.remove(ctx, last.path())
	}
	if err != nil {
		return err
	}
	r.tail = new(object)
	if len(chain) > 0 {
		r.tail = new(chain[len(chain)-1].object)
	}
	r.update(func(s *status) { s.head = head })
	return r.rememberURL()
}

var (
	errParted   = errors.New("it ends before this server's journal starts, so the commits between them are lost")
	errVanished = errors.New("it is empty, though this server has trimmed commits that it had stored there")
)

// holds checks that the journal goes on from a head.
func (r *Archiver) holds(ctx context.Context, head events.Head) error {
	info, err := r.Journal.Info(ctx)
	switch {
	case err != nil || head.Seq == 0 && info.First <= 1:
		return err
	case head.Seq > info.Last:
		return errForeign
	case head.Seq < info.First:
		return errParted
	}
	m, err := r.Journal.Message(ctx, head.Seq)
	if err == nil && m.Hash != head.Hash {
		return errForeign
	}
	return err
}

func (r *Archiver) knowsURL() bool {
	text, _ := os.ReadFile(filepath.Join(r.Dir, urlFile)) // There is none before the first archive.
	return string(text) == r.archive.url+"\n"
}

func (r *Archiver) rememberURL() error {
	if r.knowsURL() {
		return nil
	}
	return fsutil.WriteFile(filepath.Join(r.Dir, urlFile), []byte(r.archive.url+"\n"))
}

// begin starts an archive. That of a trimmed journal starts with a segment that has just its base.
func (r *Archiver) begin(ctx context.Context) (*catalog, error) {
	base, err := journal.BaseHead(ctx, r.Journal)
	if err != nil {
		return nil, err
	}
	// A mount that is missing looks like an empty directory.
	if base.Seq > 0 && r.knowsURL() {
		return nil, errVanished
	}
	if err := r.archive.begin(ctx, base); err != nil {
		return nil, err
	}
	c, err := r.archive.list(ctx)
	switch {
	case err != nil || len(c.chain) > 0:
		return c, err
	case c.Base != base:
		return nil, errForeign
	case base.Seq == 0:
		return c, nil
	}
	state, _, err := history.Start(ctx, r.Journal)
	if err != nil {
		return nil, err
	}
	m, err := r.Journal.Message(ctx, base.Seq)
	if err != nil {
		return nil, err
	}
	b := newBuilder(events.Head{Seq: base.Seq - 1}, nil, 0)
	commit := history.Commit{Commit: journal.Commit{Head: base, At: m.At}}
	if err := cmp.Or(b.add(Record{commit, [][]byte{m.Raw}}), b.closeBlock(), b.addSnapshot(state)); err != nil {
		return nil, err
	}
	if _, err := r.archive.save(ctx, b, finalLevel); err != nil {
		return nil, err
	}
	return r.archive.list(ctx)
}

// watch is for a server that does not lead. It finds a leader that was given no archive, or another.
func (r *Archiver) watch(ctx context.Context, applied uint64) error {
	var head events.Head
	c, err := r.archive.list(ctx)
	if err == nil {
		head, err = r.archive.headOf(ctx, c.chain)
	}
	switch {
	case errors.Is(err, errNoArchive):
	case journal.IsDamage(err): // The leader has just merged it, or will report it.
		return nil
	case err != nil:
		return err
	}
	if err := r.holds(ctx, head); err != nil {
		return err
	}
	r.update(func(s *status) { s.head = head })
	if head.Seq >= applied {
		return r.rememberURL()
	}
	next, err := r.Journal.Message(ctx, head.Seq+1)
	if age := r.Now().Sub(next.At); err == nil && age > checkEvery {
		return fmt.Errorf("%w for %s", errUncopied, age.Round(time.Second))
	}
	return err
}

var errUncopied = errors.New("the leader has copied nothing to it")
