package events

import "strings"

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"
)

// spelling keeps a name safe in a subject, a path and a command line.
type spelling struct {
	opening, rest string
	longest       int
	words         string
}

var (
	slug     = spelling{lower, lower + digits + "_-", 63, "1-63 lowercase letters, digits, _ or -, starting with a letter"}
	word     = spelling{lower + upper + digits, lower + upper + digits + "_-", 63, "1-63 letters, digits, _ or -, starting with a letter or digit"}
	fileName = spelling{lower + upper + digits + "_", lower + upper + digits + "_-.", 100, "1-100 letters, digits, _, - or dots, not starting with - or a dot"}
	label    = spelling{lower + upper + digits + "_", lower + upper + digits + "_-.:/@+", 200, "1-200 letters, digits or any of _-.:/@+, starting with a letter, digit or _"}
)

func (s spelling) check(name string) error {
	if name == "" {
		return Problemf(Invalid, "", "is required").Try("use %s", s.words)
	}
	if len(name) > s.longest || !strings.Contains(s.opening, name[:1]) || strings.Trim(name, s.rest) != "" {
		return Problemf(Invalid, "", "%.80q is not a valid name", name).Try("use %s", s.words)
	}
	return nil
}

// Check reports a name that breaks the rules of its kind.
func (n ProjectName) Check() error    { return slug.check(string(n)) }
func (n ScheduleName) Check() error   { return slug.check(string(n)) }
func (n StepID) Check() error         { return word.check(string(n)) }
func (n HostID) Check() error         { return word.check(string(n)) }
func (n HostScheduleID) Check() error { return word.check(string(n)) }
func (n ProfileName) Check() error    { return label.check(string(n)) }
func (n RepoName) Check() error       { return label.check(string(n)) }
func (n LockName) Check() error       { return label.check(string(n)) }

// Check reports a name that is not "folder/name".
func (n SourceName) Check() error {
	folder, name, split := strings.Cut(string(n), "/")
	if !split || strings.Contains(name, "/") {
		return Problemf(Invalid, "", "%.80q is not of the form folder/name", n).Try("write it like reports/nightly")
	}
	return first(fileName.check(folder), fileName.check(name))
}
