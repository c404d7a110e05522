package events

import "strings"

// Limits on what users bring. Each event fits in a 1 MiB NATS message, and inputs and items
// in the 128 KiB that Linux allows one environment variable.
const (
	MaxInputsBytes     = 64 << 10
	MaxStepInputsBytes = 32 << 10
	// MaxScriptBytes bounds a script as JSON encodes it.
	MaxScriptBytes     = 512 << 10
	MaxStepOutputBytes = 600 << 10
	// SmallOutputBytes bounds the output of a card, the answer of a call that no expression could read, and each output that an item is given.
	SmallOutputBytes = 16 << 10
	// MaxRunOutputBytes bounds the outputs of all the steps of a run together.
	MaxRunOutputBytes = 8 << 20
	MaxRunFilesBytes  = 1 << 30
	// MaxItems and MaxItemsBytes bound one for_each, and MaxRunSteps a run with all its items.
	MaxItems      = 10_000
	MaxItemsBytes = 1_000_000
	MaxRunSteps   = 31_000
	// MaxEventBytes bounds a workflow or a host's offer as JSON, so that its event fits in a message.
	MaxEventBytes    = 1_040_000
	MaxJSONDepth     = 64
	MaxSteps         = 1000
	MaxTextBytes     = 2000
	MaxCardBodyBytes = 64 << 10
	MaxTimeoutSecs   = 366 * daySecs
	MaxListItems     = 100
	// MaxOfferItems bounds each list in a host's offer.
	MaxOfferItems    = 2000
	MaxHostSchedules = 10000
	// MaxListedHosts bounds the hosts that an event explains.
	MaxListedHosts = 12

	daySecs = 24 * 60 * 60
)

// Clip shortens text from a host or a worker to MaxTextBytes, visibly.
func Clip(text string) string {
	if len(text) <= MaxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:MaxTextBytes], "") + "…"
}

// CheckSize reports a value that takes more than most bytes as JSON.
func CheckSize[T any](field string, value T, most int) error {
	encoded, err := Marshal(value)
	return first(err, checkLength(field, len(encoded), most, "bytes as JSON"))
}
