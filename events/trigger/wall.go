package trigger

import (
	"math/bits"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/cronexpr"
)

// wallPattern matches readings of a wall clock. They are labelled UTC, because cronexpr
// loses, repeats and hangs on times near a zone's clock changes.
type wallPattern struct {
	minutes, hours bitSet
	days           *dayPattern
}

// next is the first matching minute strictly after wall, or zero.
func (p wallPattern) next(wall time.Time) time.Time {
	wall = wall.Truncate(time.Minute).Add(time.Minute)
	date := wall.Truncate(day)
	if hour, minute, ok := p.timeFrom(wall.Hour(), wall.Minute()); !ok {
		date = date.Add(day)
	} else if p.days.from(date).Equal(date) {
		return atClock(date, hour, minute)
	}
	date = p.days.from(date)
	if date.IsZero() {
		return date
	}
	return atClock(date, p.hours.lowest(), p.minutes.lowest())
}

// timeFrom is the first matching time of day that is not before the given one.
func (p wallPattern) timeFrom(hour, minute int) (int, int, bool) {
	if left := p.minutes.from(minute); p.hours.has(hour) && left != 0 {
		return hour, left.lowest(), true
	}
	left := p.hours.from(hour + 1)
	return left.lowest(), p.minutes.lowest(), left != 0
}

// restOfDay counts the matches that follow a match on its day. If there are several it also gives the last two.
func (p wallPattern) restOfDay(match time.Time) (count int, beforeFinal, final time.Time) {
	count = p.minutes.from(match.Minute()+1).count() + p.hours.from(match.Hour()+1).count()*p.minutes.count()
	date, hour, minute := match.Truncate(day), p.hours.highest(), p.minutes.highest()
	final = atClock(date, hour, minute)
	if earlier := p.minutes.below(minute); earlier != 0 {
		return count, atClock(date, hour, earlier.highest()), final
	}
	return count, atClock(date, p.hours.below(hour).highest(), minute), final
}

func atClock(date time.Time, hour, minute int) time.Time {
	return date.Add(time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute)
}

// bitSet is a set of the numbers 0 to 63.
type bitSet uint64

func (s bitSet) has(n int) bool     { return s>>n&1 != 0 }
func (s bitSet) from(n int) bitSet  { return s >> n << n }
func (s bitSet) below(n int) bitSet { return s &^ s.from(n) }
func (s bitSet) count() int         { return bits.OnesCount64(uint64(s)) }
func (s bitSet) lowest() int        { return bits.TrailingZeros64(uint64(s)) }
func (s bitSet) highest() int       { return bits.Len64(uint64(s)) - 1 }

// dayPattern matches the dates that all of its expressions match.
type dayPattern struct {
	all []*cronexpr.Expression
	// Schedules that share a pattern tend to ask about the same date, and cronexpr takes microseconds to answer.
	recent atomic.Pointer[dayAnswer]
}

type dayAnswer struct{ asked, match time.Time }

// from is the first matching date that is not before the given one, or zero.
func (p *dayPattern) from(date time.Time) time.Time {
	if r := p.recent.Load(); r != nil && !date.Before(r.asked) && (r.match.IsZero() || !date.After(r.match)) {
		return r.match
	}
	match := date
	if match.Year() < firstYear {
		match = time.Date(firstYear, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	for i, agreed := 0, 0; agreed < len(p.all) && !match.IsZero(); i++ {
		expression := *p.all[i%len(p.all)] // Next writes to its receiver.
		if next := expression.Next(match.Add(-time.Second)); next.Equal(match) {
			agreed++
		} else {
			match, agreed = next, 1
		}
	}
	p.recent.Store(&dayAnswer{date, match})
	return match
}

var dayPatterns = cache[[4]string, *dayPattern]{limit: 4096}

// sharedDays gives crons with equal date fields one pattern, which holds a few kilobytes.
func sharedDays(c cronFields) (*dayPattern, error) {
	return dayPatterns.get([4]string{c.day.text, c.month.text, c.weekday.text, c.year.text}, func() (*dayPattern, error) {
		pairs := [][2]string{{c.day.plain(), c.weekday.plain()}}
		if c.needsBothDays() {
			pairs = [][2]string{{c.day.plain(), "*"}, {"*", c.weekday.plain()}}
		}
		pattern := &dayPattern{}
		for _, pair := range pairs {
			expression, err := cronexpr.Parse(strings.Join([]string{"0 0", pair[0], c.month.plain(), pair[1], c.year.plain()}, " "))
			if err != nil {
				return nil, &Error{"cron", err.Error(), cronForm}
			}
			pattern.all = append(pattern.all, expression)
		}
		return pattern, nil
	})
}
