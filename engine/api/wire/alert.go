package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// Sink is one of a project's sinks, and how deliveries to its receiver stand.
type Sink struct {
	Name events.Receiver `json:"name" doc:"SERVICE:NAME, and for e-mail, to whom"`
	events.AlertSink
	Problem    string    `json:"problem,omitempty" doc:"Why it cannot be used, or why its latest delivery failed"`
	AnsweredAt time.Time `json:"answered_at,omitzero" doc:"When its latest delivery ended"`
	Pending    int       `json:"pending" doc:"Notices that have yet to be delivered"`
}

// SinkName picks sinks.
type SinkName struct {
	Sink events.Receiver `json:"sink,omitempty" query:"sink,omitempty" doc:"A sink's name, such as slack:OPS_SLACK"`
}

// SinkAnswer is how a test went.
type SinkAnswer struct {
	Sink      events.Receiver `json:"sink"`
	Delivered bool            `json:"delivered"`
	Answer    string          `json:"answer" doc:"The receiver's status, or why there was none. It never has the receiver's own text"`
	Run       events.RunID    `json:"run_id,omitempty" doc:"The run of a profile"`
}

// SinkAnswers has one for each receiver that was tested.
type SinkAnswers struct {
	Answers []SinkAnswer `json:"answers"`
}
