package projections

import "github.com/belfry/belfry/events"

// CurrentAlerts copies the standing alerts that are still true. A blocked alert
// outlasts the run that it names, but only so that it is not raised again.
func (s *Schedule) CurrentAlerts() (alerts []StandingAlert) {
	watch := s.Watched()
	for _, alert := range watch.Alerts {
		if alert.Kind != events.AlertBlocked || watch.Blocked {
			alerts = append(alerts, alert)
		}
	}
	return alerts
}
