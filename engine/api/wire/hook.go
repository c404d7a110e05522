package wire

import "github.com/belfry/belfry/events"

// Delivered answers a webhook that has been recorded.
type Delivered struct {
	Started
	Repeat  bool          `json:"repeat,omitempty" doc:"An earlier delivery made the run"`
	Skipped events.Reason `json:"skipped,omitempty" doc:"Why the run was skipped, if it was"`
}

// PingKey is how a monitored job reaches its monitor.
type PingKey struct {
	Key string `json:"key"`
	URL string `json:"url" doc:"On the address by which this request came"`
}

// PingPath is the path of a monitor's URL.
func PingPath(key string) string { return "/ping/" + key }

// WebhookPath is the path of a webhook's URL.
func WebhookPath(project events.ProjectName, schedule events.ScheduleName) string {
	return "/hooks/" + string(project) + "/" + string(schedule)
}
