package crontab

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// secretPrefix keeps a secret such as PGPASSWORD from acting on other scripts that share its env file.
const secretPrefix = "CRONTAB_"

const secretWords = `passw(or)?d|passphrase|secret|token|credential|api_?key|webhook`

var secretNames = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + secretWords + `|(pass|pwd|key)s?(_|$)|(^|_)(pw|auth|dsn|pat|salt|cookie)(_|$)`)
})

var secretTexts = sync.OnceValue(func() *regexp.Regexp {
	// A value that is a path, a variable or a command's output points to a secret and is not one.
	const literal = `["']?[^\s"'$/~` + "`" + `]`
	return regexp.MustCompile(strings.Join([]string{
		`://[^/\s:]*:[^/\s$]+@`,
		`(?i:(` + secretWords + `|pass|pwd|[_?&-]key|[?&]sig)["']?(=|: ?))` + literal,
		`(?i:--[\w-]*(` + secretWords + `|pass|auth)\s+)` + literal,
		`(?i:\b(bearer|authorization: \w+) )` + literal,
		`\b(mysql\w*|mariadb[\w-]*)\b.* -p` + literal,
		`\b(sshpass|mongo\w*)\b.* -p ?` + literal,
		`\bredis-cli\b.* -a ` + literal,
		`\b(curl|lftp)\b.* (-\w*u|--user) ?\S+[:,]` + literal,
		`hooks\.slack\.com/|/api/webhooks/|hc-ping\.com/|api\.telegram\.org/bot`,
		`\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k[_-]|AKIA|eyJ)[\w-]{12}`,
		`(://\S*|^)\b([0-9A-Za-z]{32,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})\b`,
	}, "|"))
})

func secretName(name string) bool { return secretNames().MatchString(name) }
func secretText(text string) bool { return secretTexts().MatchString(text) }

func secretVariable(name, value string) bool {
	pointsToFile := strings.HasPrefix(value, "/") && (strings.HasSuffix(name, "_FILE") || strings.HasSuffix(name, "_PATH") || strings.HasSuffix(name, "_SOCK"))
	return value != "" && !pointsToFile && (secretName(name) || secretText(value))
}

// secretKey names a value in the env files. Two values of one variable get two keys.
func (im *importer) secretKey(name, value string) string {
	key := secretPrefix + name
	for n := 2; cmp.Or(im.Secrets[key], value) != value; n++ {
		key = secretPrefix + name + "_" + strconv.Itoa(n)
	}
	im.Secrets[key] = value
	return key
}

// EnvLines writes variables as an env file.
func EnvLines(variables map[string]string) string {
	var lines strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`)
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		lines.WriteString(key + `="` + escape.Replace(variables[key]) + "\"\n")
	}
	return lines.String()
}
