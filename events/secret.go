package events

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of a project's secrets. Together they keep a bundle within one NATS message.
const (
	MaxSecrets             = 256
	MaxSecretBytes         = 64 << 10
	MaxProjectSecretsBytes = 512 << 10
)

// SecretMissing is the reason of a step that names a secret which its project does not have.
const SecretMissing Reason = "secret_missing"

// SecretName names one of a project's secrets, and the variable in which work finds it.
type SecretName string

var variableName = spelling{upper + lower + "_", upper + lower + digits + "_", 100, "1-100 letters, digits or _, not starting with a digit"}

// These variables are set by a host, or decide what code a shell or the loader runs.
var (
	reservedVariables = []string{"PATH", "HOME", "USER", "LOGNAME", "PWD", "TMPDIR", "TZ", "LANG", "LANGUAGE", "SHELL", "IFS", "ENV", "BASH_ENV"}
	reservedPrefixes  = []string{"BELFRY_", "LC_", "LD_", "DYLD_"}
)

// Check reports a name that no variable can have, or that would replace one that work depends on.
func (n SecretName) Check() error {
	name := string(n)
	if slices.Contains(reservedVariables, name) || slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return Problemf(Invalid, "", "%.80q is reserved for the host and the system", name).Try("choose a name like API_TOKEN")
	}
	return variableName.check(name)
}

// SecretValue is the text of a secret. No event holds one.
type SecretValue string

// Check reports a value that no variable can hold, without quoting it.
func (v SecretValue) Check() error {
	switch {
	case v == "":
		return Problemf(Invalid, "", "is empty").Try("give a value, or delete the secret")
	case strings.Contains(string(v), "\x00") || !utf8.ValidString(string(v)):
		return Problemf(Invalid, "", "is not UTF-8 text, or holds a NUL").Try("encode it with base64")
	}
	return checkLength("", len(v), MaxSecretBytes, "bytes")
}

// SecretText is the value in what someone typed or piped. One line loses its line end; several keep theirs, which a PEM key needs.
func SecretText(text string) SecretValue {
	if line := strings.TrimRight(text, "\n"); !strings.Contains(line, "\n") {
		return SecretValue(line)
	}
	return SecretValue(text)
}

// NoSecret says that a project lacks a secret, and how to set it.
func NoSecret(project ProjectName, name SecretName) *Problem {
	return Problemf(NotFound, "", "project %s has no secret %.100s", project, name).Try("an admin sets it with `belfry secret set %.100s`", name)
}

// BundleID names one version of all a project's encrypted values, which is stored outside the journal.
// It is empty for a project that has no secrets.
type BundleID string

// SecretSet creates or replaces a secret.
type SecretSet struct {
	About
	Name   SecretName `json:"name"`
	Bundle BundleID   `json:"bundle"`
}

// SecretDeleted removes a secret.
type SecretDeleted struct {
	About
	Name   SecretName `json:"name"`
	Bundle BundleID   `json:"bundle,omitempty"`
}

// SecretsReencrypted follows a rotation of the cluster secret. No value changes.
type SecretsReencrypted struct {
	About
	Bundle BundleID `json:"bundle"`
}
