package storage

import (
	"context"
	"math"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// HistoryDir is where a data directory has the history.
const HistoryDir = "history"

const (
	growthTopic doctor.Topic = "disk growth"
	day                      = 24 * time.Hour
	// warnDays is how far ahead a full disk is announced.
	warnDays = 30
	// shortestSample keeps a new installation's first push from counting as its daily rate.
	shortestSample = time.Hour
)

// growth is how fast the journal and the history have grown in the last day.
type growth struct {
	perDay float64
	// days is how long that goes on before retention stops it.
	days float64
}

func (s *Storage) keepForecasting(ctx context.Context) {
	for wait := time.Second; timing.Sleep(ctx, wait); wait = time.Minute {
		if g, err := s.measureGrowth(ctx); err == nil { // Other checks report a journal that cannot be read.
			s.growth.Store(g)
		}
	}
}

// measureGrowth takes the rate from the journal's own times, so it is known at once after a restart.
func (s *Storage) measureGrowth(ctx context.Context) (*growth, error) {
	j, now := s.parts.Journal, s.config.Now()
	info, err := j.Info(ctx)
	if err != nil || info.Last == 0 {
		return nil, err
	}
	oldest, err := j.Message(ctx, info.First)
	age := now.Sub(oldest.At)
	if err != nil || age < shortestSample {
		return nil, err
	}
	sample := min(age, day)
	before, err := j.Search(ctx, func(h journal.Header) bool { return h.At.After(now.Add(-sample)) })
	if err != nil || before >= info.Last {
		return nil, err
	}
	size := float64(sizeOf(Dir(s.config.Dir).path(HistoryDir)))
	if !s.config.ExternalNATS {
		size += float64(info.Bytes)
	}
	share := float64(info.Last-before) / float64(info.Last-info.First+1)
	g := &growth{perDay: size * share * float64(day) / float64(sample), days: math.Inf(1)}
	if s.config.Retain > 0 && s.config.Archive == nil {
		g.days = float64(s.config.Retain-age) / float64(day)
	}
	return g, nil
}

// DaysLeft is how long the disk lasts at the last day's rate. It is infinite if trimming will make room first, or there is no rate yet.
func (s *Storage) DaysLeft() float64 {
	g, space := s.growth.Load(), s.space.Load()
	if archiver := s.Archiver(); g == nil || archiver != nil && archiver.Check().Verdict != doctor.Failed {
		return math.Inf(1)
	}
	// Output, files and the feed give way to the journal.
	days := float64(max(space.Free+space.bulk-space.Reserve(), 0)) / g.perDay
	if days > g.days {
		return math.Inf(1)
	}
	return days
}

func (s *Storage) growthChecks() []doctor.Check {
	const sentence = "the journal and the history grow by %s a day, so the disk lasts %s"
	g, days := s.growth.Load(), s.DaysLeft()
	if g == nil || math.IsInf(days, 1) {
		return nil
	}
	lasts := "about " + words.Count(int(math.Round(min(days, 3650))), "day")
	switch {
	case days < 1:
		lasts = "less than a day"
	case days > 3650:
		lasts = "over ten years"
	}
	if days >= warnDays {
		return []doctor.Check{doctor.Pass(growthTopic, sentence, doctor.Size(g.perDay), lasts)}
	}
	remedy := "restart the server with --archive to move old records off the disk, or with --retain to drop them; or give it more disk"
	if s.config.Archive != nil {
		remedy = "mend the archive, without which nothing is trimmed"
	}
	return []doctor.Check{doctor.Warn(growthTopic, sentence, doctor.Size(g.perDay), lasts).Try(remedy)}
}
