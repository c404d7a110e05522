package crontab

import (
	"errors"
	"fmt"
	"strings"
)

// blanks include the no-break space, which comes with lines copied from web pages.
const blanks = " \t\u00a0"

// parseVariable reads `name = value`. Either side may be quoted; nothing is expanded, and # starts no comment.
func parseVariable(line string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(line, "=")
	name, value = strings.Trim(name, blanks), strings.Trim(value, blanks)
	if !ok || name == "" || strings.ContainsAny(name, blanks) && unquote(name) == name {
		return "", "", false
	}
	return unquote(name), unquote(value), true
}

func unquote(text string) string {
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		return text[1:last]
	}
	return text
}

// entry is a job's line, cut into its columns.
type entry struct {
	times   []string // five fields, or one macro
	user    string
	command string
	// options are the letters of -n, -q and -s, which cronie and the BSDs take before a command, and - for a line that starts with one.
	options string
}

func parseEntry(line string, hasUser bool) (entry, error) {
	var e entry
	if rest, unlogged := strings.CutPrefix(line, "-"); unlogged {
		line, e.options = rest, "-"
	}
	fields := 5
	if strings.HasPrefix(line, "@") {
		fields = 1
	} else if strings.HasPrefix(line, "export ") {
		return e, errors.New("a crontab sets a variable as NAME=value, without export")
	} else if line == "" || !strings.ContainsAny(line[:1], "*~0123456789") {
		return e, errors.New("this is not a job, a variable or a comment; a job starts with its minute, and cannot continue from the line above")
	}
	e.times = make([]string, fields)
	for i := range e.times {
		e.times[i], line = cutWord(line)
	}
	if hasUser {
		e.user, line = cutWord(line)
	}
	for word, rest := cutWord(line); strings.HasPrefix(word, "-"); word, rest = cutWord(line) {
		if !isOptions(word) {
			return e, fmt.Errorf("%.40q is neither a command nor one of cron's options -n, -q and -s", word)
		}
		line, e.options = rest, e.options+word[1:]
	}
	e.command = line
	if line == "" || line[0] == '%' {
		return e, errors.New("there is no command; a job is five times, then the user in a system crontab, then the command")
	}
	if word, _ := cutWord(line); word == "*" || word == "?" {
		return e, errors.New("there are more than five times; cron has no field for seconds or years")
	}
	return e, nil
}

func isOptions(word string) bool { return strings.HasPrefix(word, "-") && madeOf(word[1:], "nqs") }

func cutWord(text string) (word, rest string) {
	if end := strings.IndexAny(text, blanks); end >= 0 {
		return text[:end], strings.TrimLeft(text[end:], blanks)
	}
	return text, ""
}

func (e entry) followsClock() bool {
	if len(e.times) == 1 {
		return strings.EqualFold(e.times[0], "@hourly")
	}
	return e.times[0][0] == '*' || e.times[1][0] == '*'
}

// splitInput ends the command at its first unescaped %. What follows is standard input, with a line for each further %.
func splitInput(text string, dialect Dialect) (command, input string) {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '%':
			input = strings.NewReplacer(`\%`, "%", "%", "\n").Replace(text[i+1:])
			if input != "" && !strings.HasSuffix(input, "\n") {
				input += "\n"
			}
			return out.String(), input
		case text[i] == '\\' && i+1 < len(text):
			i++
			if dropped := text[i] == '%' || text[i] == '\\' && dialect == Debian; !dropped {
				out.WriteByte('\\')
			}
		}
		out.WriteByte(text[i])
	}
	if trimmed := strings.TrimRight(out.String(), " \t"); !strings.HasSuffix(trimmed, `\`) {
		return trimmed, ""
	}
	return out.String(), ""
}
