package secret

import (
	"maps"
	"slices"
	"strings"
)

// MinLength is the shortest value that is masked whatever its name. Masking every "80" would garble output and results.
const MinLength = 4

var (
	switches    = []string{"", "0", "1", "on", "off", "yes", "no", "true", "false"}
	secretWords = []string{"PASS", "PASSWD", "PASSWORD", "PASSPHRASE", "PASSCODE", "PW", "PWD", "PIN", "SECRET", "TOKEN", "KEY", "CVV", "CVC"}
)

// Choose returns the values of an env file that are to be masked, and the names of those that are too short for it.
func Choose(variables map[string]string) (values, tooShort []string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := variables[name]
		stem := strings.TrimRight(strings.ToUpper(name), "_0123456789")
		switch {
		case slices.Contains(switches, strings.ToLower(value)):
		case len(value) >= MinLength || slices.ContainsFunc(secretWords, func(word string) bool { return strings.HasSuffix(stem, word) }):
			values = append(values, value)
		default:
			tooShort = append(tooShort, name)
		}
	}
	return values, tooShort
}
