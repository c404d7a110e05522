package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// LogOptions say which of a run's output to write.
type LogOptions struct {
	// Step, if given, is the only step to show, with its children.
	Step events.StepID
	// Attempt, if given, is the only attempt of each step to show. The first is 1.
	Attempt int
	// Follow goes on until the run has finished.
	Follow bool
	// Origin, if given, is called before each write, and takes the place of headings.
	Origin func(Origin)
}

// Origin says where a piece of output comes from. It is zero for a note of Belfry's own.
type Origin struct {
	Dispatch events.DispatchID
	// Heading is empty when there is only one source.
	Heading string
	// AtMs is as in hostproto.LogChunk.
	AtMs int64
}

// WriteLog writes what a run's work printed, in the order of its arrival. When that
// is more than one attempt of one step, a heading marks each change of source.
func (v View) WriteLog(ctx context.Context, w io.Writer, project events.ProjectName, id events.RunID, options LogOptions) error {
	h := v.History
	log := runLog{History: h, w: w, origin: options.Origin, step: options.Step, attempt: options.Attempt, sources: map[events.DispatchID]*source{}}
	for {
		changed := h.Changed()
		run, err := v.Run(ctx, project, id)
		if err != nil {
			return err
		}
		if options.Step != "" && run.Step(options.Step) == nil {
			return events.Problemf(events.NotFound, "step", "run %s has no step %.80q", run.ID, options.Step).Try("leave it out to see every step")
		}
		if run.Erased != nil {
			return log.note(erasedNote(run.Erased))
		}
		id = run.ID
		// Output is stored before its result is decided, so the index then has all of a finished run's.
		last := !options.Follow || run.Status != events.Running
		if last {
			err = h.indexAllOutput(ctx)
		}
		if err == nil {
			err = log.writeNew(ctx, run, last)
		}
		if err != nil {
			return err
		}
		if last {
			return log.finish()
		}
		timing.Sleep(h.life, gather+time.Duration(len(run.Steps))*pausePerStep)
		if err := h.await(ctx, changed); err != nil {
			return err
		}
	}
}

// pausePerStep slows the follower of a large run, since each round copies the run under the state's lock.
const pausePerStep = 50 * time.Microsecond

const notKept = "[belfry: %d bytes of output are not kept: they expired, were shed for lack of room, or were left behind by a restore]"

// source is one dispatch, and how far its output has been written.
type source struct {
	events.Try
	heading string
	record  uint64
	offset  int64
	moved   []movedChunk
	// attempt, if set, narrows the output to one attempt of a card.
	attempt *events.CardAttempt
}

type runLog struct {
	*History
	w        io.Writer
	origin   func(Origin)
	step     events.StepID
	attempt  int
	sources  map[events.DispatchID]*source
	headings bool
	last     *source
	midLine  bool
	expired  bool
	// recent is nil unless the output of other runs is read too.
	recent *recentRecords
}

func (l *runLog) addSources(run *projections.Run) {
	shown := 0
	for _, step := range run.Steps {
		if l.step != "" && step.ID != l.step && step.Parent != l.step {
			continue
		}
		shown++
		if l.attempt == 0 {
			shown += len(step.Earlier)
		}
		for i, try := range append(slices.Clip(step.Earlier), step.Try) {
			if try.Dispatch == "" || l.attempt > 0 && l.attempt != i+1 {
				continue
			}
			if l.sources[try.Dispatch] == nil {
				heading := fmt.Sprintf("%s on %s", step.ID, try.Host)
				if i > 0 {
					heading += fmt.Sprintf(", attempt %d", i+1)
				}
				l.sources[try.Dispatch] = &source{heading: heading}
			}
			l.sources[try.Dispatch].Try = try
		}
	}
	for _, ping := range run.Pings {
		if ping.Output != "" && l.sources[ping.Output] == nil {
			sent := &source{heading: string(ping.Kind) + " ping"}
			sent.Dispatch, sent.LogBytes = ping.Output, int64(ping.Bytes)
			l.sources[ping.Output] = sent
		}
	}
	l.headings = shown > 1 || len(run.Pings) > 0 && len(l.sources) > 1
}

func (l *runLog) writeNew(ctx context.Context, run *projections.Run, last bool) error {
	l.addSources(run)
	return l.writeSources(ctx, last)
}

func (l *runLog) writeSources(ctx context.Context, last bool) error {
	var seqs, moved []uint64
	err := l.read(ctx, func(db *pebble.DB) error {
		for _, s := range l.sources {
			if !last && !s.FinishedAt.IsZero() && s.LogBytes <= s.offset {
				continue // What a lost host sends later waits for the last round.
			}
			if err := s.listRecords(db, &seqs, &moved); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(moved) > 0 {
		slices.Sort(moved)
		err = l.noteMoved(ctx, slices.Compact(moved))
	}
	if err != nil {
		return err
	}
	slices.Sort(seqs)
	for _, seq := range slices.Compact(seqs) {
		record, err := l.recent.get(ctx, l.History, seq)
		if errors.Is(err, journal.ErrExpired) {
			l.expired = true
			continue
		}
		for i := 0; i < len(record.Chunks) && err == nil; i++ {
			chunk := record.Chunks[i]
			if err = l.writeMoved(ctx, l.sources[chunk.Dispatch], chunk.Offset); err == nil {
				err = l.writeChunk(record.Host, chunk)
			}
		}
		if err != nil {
			return err
		}
	}
	if len(moved) > 0 {
		for _, dispatch := range slices.Sorted(maps.Keys(l.sources)) {
			err = cmp.Or(err, l.writeMoved(ctx, l.sources[dispatch], math.MaxInt64))
		}
	}
	return err
}

func (l *runLog) writeChunk(from events.HostID, chunk hostproto.LogChunk) error {
	s := l.sources[chunk.Dispatch]
	end := chunk.Offset + int64(len(chunk.Data))
	if s == nil || s.Host != from || chunk.Offset < 0 || end <= s.offset || len(chunk.Data) == 0 {
		return nil
	}
	if a := s.attempt; a != nil {
		if a.LogTo != nil && end > *a.LogTo {
			end = max(*a.LogTo, chunk.Offset)
			chunk.Data = chunk.Data[:end-chunk.Offset]
		}
		if chunk.Member != a.Worker.Member || end <= s.offset || len(chunk.Data) == 0 {
			s.offset = max(s.offset, end)
			return nil
		}
	}
	if l.headings && s != l.last && l.origin == nil {
		if err := l.note("==> " + s.heading + " <=="); err != nil {
			return err
		}
	}
	if missing := chunk.Offset - s.offset; missing > 0 {
		if err := l.note(fmt.Sprintf(notKept, missing)); err != nil {
			return err
		}
	}
	if l.origin != nil {
		origin := Origin{Dispatch: s.Dispatch, AtMs: chunk.AtMs}
		if l.headings {
			origin.Heading = s.heading
		}
		l.origin(origin)
	}
	data := chunk.Data[max(0, s.offset-chunk.Offset):]
	l.last, l.midLine, s.offset = s, data[len(data)-1] != '\n', end
	_, err := l.w.Write(data)
	return err
}

// note writes a line of Belfry's own.
func (l *runLog) note(text string) error {
	if l.origin != nil {
		l.origin(Origin{})
	} else if l.midLine {
		text = "\n" + text
	}
	l.midLine = false
	_, err := io.WriteString(l.w, text+"\n")
	return err
}

// finish accounts for output that a host says it sent and that is not here.
func (l *runLog) finish() error {
	var missing int64
	for _, s := range l.sources {
		missing += max(0, s.LogBytes-s.offset)
	}
	switch {
	case missing > 0:
		return l.note(fmt.Sprintf(notKept, missing))
	case l.expired && l.last == nil:
		return l.note("[belfry: " + journal.ErrExpired.Error() + "]")
	}
	return nil
}

func erasedNote(e *events.Erasure) string {
	return events.Printable(fmt.Sprintf("[belfry: the output was erased by %s at %s]", e.By, words.Clock(e.At)))
}
