package events

import "strings"

// ShellWord quotes text, if it needs it, so that a shell reads it as exactly one word.
func ShellWord(text string) string {
	if text != "" && strings.Trim(text, lower+upper+digits+"_-./:@,+") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
