package events

// HostContested says that a second daemon has begun, or has ceased, to connect under a host's id.
type HostContested struct {
	About
	Contested bool `json:"contested"`
}
