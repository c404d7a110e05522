package events

import "strings"

// FleetToken stands for the project in the subject of an event that has none.
const FleetToken = "_"

// FeedSubject is where the public feed carries an event.
func FeedSubject(project ProjectName, t Type) string {
	if project == "" {
		project = FleetToken
	}
	return "belfry.events." + string(project) + "." + string(t)
}

// AllHostMessages matches the MessageSubject of every host.
const AllHostMessages = "belfry.host.*.up"

// MessageSubject is the only subject on which a host may publish.
func (h HostID) MessageSubject() string { return "belfry.host." + string(h) + ".up" }

// OrderSubject is the only subject to which a host may subscribe.
func (h HostID) OrderSubject() string { return "belfry.host." + string(h) + ".down" }

// Sender returns the host that a subject matching AllHostMessages belongs to.
func Sender(subject string) HostID {
	return HostID(strings.TrimSuffix(strings.TrimPrefix(subject, "belfry.host."), ".up"))
}
