package trust

import "strings"

const pinMark = ".pin-"

// PinToken adds an authority's pin to a token, so that its holder needs nothing else to connect safely.
func PinToken(secret, pin string) string {
	if pin == "" {
		return secret
	}
	return secret + pinMark + pin
}

// SplitToken undoes PinToken. A server takes a token with or without its pin.
func SplitToken(token string) (secret, pin string) {
	secret, pin, _ = strings.Cut(strings.TrimSpace(token), pinMark)
	return secret, pin
}
