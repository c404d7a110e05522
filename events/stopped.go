package events

// Stops reports whether work that ended for this reason was stopped from outside. Its status is failed, through no fault of its own.
func (r Reason) Stops() bool { return r == Cancelled || r == Replaced || r == RunEnded }

// WasStopped tells work that was cancelled, replaced or overtaken from work that failed.
func (e Ending) WasStopped() bool { return e.Status == Failed && e.Reason.Stops() }

// Word is the status, or "stopped".
func (e Ending) Word() string {
	if e.WasStopped() {
		return "stopped"
	}
	return string(e.Status)
}
