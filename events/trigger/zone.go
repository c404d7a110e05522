package trigger

import (
	"fmt"
	"path"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Zones must load on machines that have no zone database.
	"unicode"
)

// zones holds only names that loaded, so bad input cannot grow it.
var zones sync.Map

// Zone loads an IANA zone. A name in the wrong letter case gives the zone under its proper name.
func Zone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	for _, spelling := range []string{name, titleCase(name), strings.ToUpper(name)} {
		if !portableZoneName(spelling) {
			continue
		}
		if zone, err := time.LoadLocation(spelling); err == nil {
			shared, _ := zones.LoadOrStore(spelling, zone)
			return shared.(*time.Location), nil
		}
	}
	return nil, &Error{"timezone", fmt.Sprintf("%.64q is not an IANA time zone", name), "use a name such as UTC, Europe/London or America/New_York"}
}

// portableZoneName rules out what LoadLocation accepts but other machines would read differently:
// "", Local, and a system database's extras (localtime, posixrules, right/...), which start in lower case.
func portableZoneName(name string) bool {
	return name != "" && 'A' <= name[0] && name[0] <= 'Z' && path.Clean(name) == name &&
		name != "Local" && !strings.EqualFold(name, "localtime")
}

func titleCase(name string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		wasInWord := inWord
		inWord = unicode.IsLetter(r)
		if wasInWord {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, name)
}

// offsetAt is how far the zone's clocks are ahead of UTC at an instant.
func offsetAt(zone *time.Location, instant time.Time) time.Duration {
	_, secs := instant.In(zone).Zone()
	return time.Duration(secs) * time.Second
}

// lastChange is when the offset in force at an instant began.
func lastChange(zone *time.Location, instant time.Time) time.Time {
	start, _ := instant.In(zone).ZoneBounds()
	return start.UTC()
}

// firstInstant is when the zone's clocks first show wall or, if they jump over it, when they land.
// time.Date promises neither.
func firstInstant(zone *time.Location, wall time.Time) time.Time {
	before := offsetAt(zone, wall.Add(-day))
	if instant := wall.Add(-before); offsetAt(zone, instant) == before {
		return instant
	}
	later := offsetAt(zone, wall.Add(day))
	if instant := wall.Add(-later); offsetAt(zone, instant) == later {
		return instant
	}
	return lastChange(zone, wall.Add(-before))
}
