package events

// FleetToken stands for the project in the subject of an event that has none.
const FleetToken = "_"

// FeedSubject is where the public feed carries an event.
func FeedSubject(project ProjectName, t Type) string {
	if project == "" {
		project = FleetToken
	}
	return "belfry.events." + string(project) + "." + string(t)
}
