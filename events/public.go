package events

import "bytes"

// private is an event with credentials, which only the journal keeps.
type private interface{ redact() }

func (e *TokenCreated) redact()     { e.Hash = "" }
func (e *SessionStarted) redact()   { e.Hash, e.Refresh = "", "" }
func (e *SessionConfirmed) redact() { e.Refresh = "" }

// Redact takes any credentials out of an event.
func Redact(event Event) {
	if e, is := event.(private); is {
		e.redact()
	}
}

var tokenPrefix, sessionPrefix = []byte(linePrefix + "token."), []byte(linePrefix + "session.")

// PublicLine is an encoded event as subscribers may see it. It never changes the line that it is given.
func PublicLine(line []byte) []byte {
	if !bytes.HasPrefix(line, tokenPrefix) && !bytes.HasPrefix(line, sessionPrefix) {
		return line
	}
	event, err := Decode(line)
	if err != nil {
		// What does not decode cannot be redacted, so only its type is published.
		end := len(linePrefix) + bytes.IndexByte(line[len(linePrefix):], '"') + 1
		return append(line[:end:end], '}')
	}
	Redact(event)
	public, _ := AppendLine(nil, event) // What was decoded encodes.
	return public
}
