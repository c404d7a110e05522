package secret

import (
	"errors"
	"strings"

	"github.com/belfry/belfry/internal/userfile"
)

// ValidName reports whether name can be an environment variable's in any shell.
func ValidName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

// ParseEnv reads lines of NAME=value. Unlike dotenv libraries it expands nothing, since passwords hold dollar signs,
// and its errors never quote the file.
func ParseEnv(name string, data []byte) (map[string]string, error) {
	clean, err := userfile.Text(name, data)
	if err != nil {
		return nil, err
	}
	text := string(clean)
	variables := map[string]string{}
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\n")
		if rest == "" {
			return variables, nil
		}
		line, next, _ := strings.Cut(rest, "\n")
		if line[0] == '#' {
			rest = next
			continue
		}
		key, _, assigns := strings.Cut(line, "=")
		variable := strings.TrimSpace(strings.TrimPrefix(key, "export "))
		if !assigns || !ValidName(variable) {
			err = errors.New("expected NAME=value, with a name of letters, digits and _")
		} else if strings.ContainsAny(line, "\x00\r") {
			err = errors.New("holds a control character; save the file as plain text with LF or CRLF line ends")
		} else {
			variables[variable], next, err = cutValue(rest[len(key)+1:])
		}
		if err != nil {
			return nil, &userfile.Error{File: name, Line: 1 + strings.Count(text[:len(text)-len(rest)], "\n"), Message: err.Error()}
		}
		rest = next
	}
}

var escapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, "$", `\n`, "\n", `\r`, "\r", `\t`, "\t")

// cutValue takes a value, which spans lines if it is quoted, and the rest of its last line.
func cutValue(text string) (value, rest string, err error) {
	quoted := strings.TrimLeft(text, " \t")
	if quoted == "" || quoted[0] != '"' && quoted[0] != '\'' {
		value, rest, _ = strings.Cut(text, "\n")
		value, _, _ = strings.Cut(value, " #")
		value, _, _ = strings.Cut(value, "\t#")
		return strings.Trim(value, " \t"), rest, nil
	}
	quote, end := quoted[0], 1
	for ; end < len(quoted) && quoted[end] != quote; end++ {
		if quote == '"' && quoted[end] == '\\' {
			end++
		}
	}
	if end >= len(quoted) {
		return "", "", errors.New("the value's quote is never closed")
	}
	after, rest, _ := strings.Cut(quoted[end+1:], "\n")
	after = strings.TrimSpace(after)
	if after != "" && after[0] != '#' {
		return "", "", errors.New(`text follows the closing quote; put the whole value in "..." and write \" for a quote`)
	}
	value = quoted[1:end]
	if quote == '"' {
		value = escapes.Replace(value)
	}
	return value, rest, nil
}
