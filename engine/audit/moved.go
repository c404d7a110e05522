package audit

import (
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
)

// Sentence is explain.Sentence.
func Sentence(event events.Event) string { return explain.Sentence(event) }
