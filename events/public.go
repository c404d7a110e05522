package events

import "bytes"

var tokenCreatedPrefix = []byte(linePrefix + `token.created"`)

// PublicLine is an encoded event as subscribers may see it: a token's hash stays in the journal.
// It never changes the line that it is given.
func PublicLine(line []byte) []byte {
	if !bytes.HasPrefix(line, tokenCreatedPrefix) {
		return line
	}
	var created TokenCreated
	_ = Unmarshal(line, &created) // What does not decode is not published either.
	created.Hash = ""
	public, _ := AppendLine(nil, &created) // Strings always encode.
	return public
}
