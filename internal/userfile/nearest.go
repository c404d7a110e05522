package userfile

import "strings"

// Nearest is the valid name that a mistyped one most likely meant, or "" if none is close.
func Nearest(name string, valid []string) string {
	const longestName = 256
	if name == "" || len(name) > longestName {
		return ""
	}
	typed := comparableName(name)
	nearest, least := "", 0
	for _, candidate := range valid {
		meant := comparableName(candidate)
		distance := editDistance(typed, meant)
		shorter := min(len(typed), len(meant))
		isPart := shorter >= 3 && (strings.Contains(meant, typed) || strings.Contains(typed, meant))
		if (isPart || distance <= max(1, (shorter+1)/3)) && (nearest == "" || distance < least) {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func comparableName(name string) string { return separators.Replace(strings.ToLower(name)) }

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
