package doctor

import (
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// ruleChanges tell stale zone data by a rule that it lacks: each zone's offset in hours on 1 July 2025.
var ruleChanges = []struct {
	zone   string
	offset int
	change string
}{
	{"America/Mexico_City", -6, "Mexico's end of summer time in 2022"},
	{"Africa/Cairo", 3, "Egypt's return to summer time in 2023"},
	{"Asia/Almaty", 5, "Kazakhstan's single zone of 2024"},
	{"America/Asuncion", -3, "Paraguay's permanent summer time of 2024"},
}

func checkZones() Check {
	const update = "update the system's tzdata package, which Belfry prefers to its built-in copy, and restart"
	for _, rule := range ruleChanges {
		zone, err := trigger.Zone(rule.zone)
		if err != nil {
			return Fail(Zones, "%v", err).Try(update)
		}
		if _, offset := time.Date(2025, time.July, 1, 12, 0, 0, 0, zone).Zone(); offset != rule.offset*3600 {
			return Warn(Zones, "is out of date: it lacks %s", rule.change).Try(update)
		}
	}
	return Pass(Zones, "has the rule changes up to %s", ruleChanges[len(ruleChanges)-1].change)
}

// sampledZones are populous, or have changed their rules lately.
var sampledZones = []string{
	"Africa/Cairo", "Africa/Casablanca", "America/Asuncion", "America/Los_Angeles", "America/Mexico_City", "America/New_York",
	"America/Nuuk", "America/Santiago", "America/Sao_Paulo", "America/Vancouver", "Asia/Almaty", "Asia/Beirut", "Asia/Gaza",
	"Asia/Jerusalem", "Asia/Tehran", "Australia/Sydney", "Europe/Berlin", "Europe/Kyiv", "Europe/London", "Pacific/Auckland",
}

// ZoneFingerprint differs between machines whose zone data disagrees, this year or next, on a sample of zones.
func ZoneFingerprint() string {
	var offsets []byte
	first := time.Date(time.Now().UTC().Year(), time.January, 1, 12, 0, 0, 0, time.UTC)
	for _, name := range sampledZones {
		zone, err := trigger.Zone(name)
		for day := 0; err == nil && day < 2*365; day++ {
			_, offset := first.AddDate(0, 0, day).In(zone).Zone()
			offsets = fmt.Append(offsets, offset)
		}
	}
	return string(events.DigestOf(offsets))
}
