package storage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// checkRate is how many bytes a second the background check reads.
	checkRate = 16 << 20
	// Between passes it rests checkRestFactor times as long as a pass took, and at least checkMinRest.
	checkRestFactor = 50
	checkMinRest    = 30 * time.Second
)

// DamageRemedy says what to do about a damaged journal.
const DamageRemedy = "Restore a backup into an empty data directory; with the server stopped, `belfry backup FILE --data DIR --salvage` " +
	"makes one of what can be read. If the other members of a cluster are sound, move this one's directory aside and start it with an empty one"

func (s *Storage) keepChecking(ctx context.Context) {
	for rest := time.Duration(0); timing.Sleep(ctx, rest); {
		began := time.Now()
		last, err := s.checkJournal(ctx)
		rest = max(checkMinRest, checkRestFactor*time.Since(began))
		if ctx.Err() != nil {
			return
		}
		check := JournalCheck(last, err)
		if was := s.journalCheck.Swap(&check); check.Verdict != doctor.OK && check != *was {
			s.config.Log.Error(check.Detail, "remedy", check.Remedy)
		}
	}
}

// JournalCheck words the result of reading the stored journal through.
func JournalCheck(last uint64, err error) doctor.Check {
	_, unreadable := errors.AsType[*fs.PathError](err)
	if journal.IsDamage(err) || unreadable {
		return doctor.Fail(doctor.Journal, "%v", err).Try(DamageRemedy)
	}
	if err != nil {
		return doctor.Note(doctor.Journal, "the stored commits could not be checked: %v", err)
	}
	return doctor.Pass(doctor.Journal, "the stored commits were read back up to %d, and are sound", last)
}

// checkJournal reads the journal through, and returns its last sequence.
func (s *Storage) checkJournal(ctx context.Context) (uint64, error) {
	var sincePause int
	pace := func(size int) error {
		sincePause += size
		if sincePause >= 1<<20 {
			timing.Sleep(ctx, time.Duration(sincePause)*time.Second/checkRate)
			sincePause = 0
		}
		return ctx.Err()
	}
	// The block that is being appended to would otherwise be copied at every pass.
	copied := s.journalCheck.Load().Verdict == doctor.Failed
	visit := func(file broker.BlockFile, block broker.Block) error {
		if block.Condition == broker.Damaged && !copied {
			if err := Dir(s.config.Dir).keepCopy(file, block, s.config.Log); err != nil {
				s.config.Log.Error(err.Error())
			}
		}
		return pace(len(block.Raw))
	}
	for {
		base, err := journal.BaseHead(ctx, s.parts.Journal)
		if err != nil {
			return 0, err
		}
		var last uint64
		if s.config.ExternalNATS {
			last, err = checkChain(ctx, s.parts.Journal, base, pace)
		} else {
			// Reading through NATS would check any one replica, and could make it cut a damaged block.
			last, err = Dir(s.config.Dir).check(max(base.Seq, 1), visit)
		}
		// A trim during the pass looks like a gap.
		if now, baseErr := journal.BaseHead(ctx, s.parts.Journal); err == nil || baseErr != nil || now == base {
			return last, cmp.Or(err, baseErr)
		}
	}
}

func checkChain(ctx context.Context, j *journal.Journal, from events.Head, pace func(size int) error) (uint64, error) {
	chain := journal.NewChain(from)
	for raw, err := range j.Messages(ctx, from.Seq) {
		if err == nil {
			_, _, err = chain.Add(raw)
		}
		if err = cmp.Or(err, pace(len(raw))); err != nil {
			return 0, err
		}
	}
	return chain.Head().Seq, nil
}
