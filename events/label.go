package events

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxLabels     = 32
	maxLabelBytes = 200
)

// Labels sort schedules into groups, for lists and for alerts.
type Labels map[string]string

// ParseLabels reads "team=data, env=prod". A key alone has the empty value. It is nil for blank text.
func ParseLabels(text string) (Labels, error) {
	var labels Labels
	for term := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(term) == "" {
			continue
		}
		key, value, _ := cutLabel(term)
		if _, twice := labels[key]; twice {
			return nil, Problemf(Invalid, "", "%.80q is given twice", key).Try("give each label one value")
		}
		if labels == nil {
			labels = Labels{}
		}
		labels[key] = value
	}
	return labels, labels.Check()
}

func cutLabel(term string) (key, value string, valued bool) {
	key, value, valued = strings.Cut(term, "=")
	return strings.TrimSpace(key), strings.TrimSpace(value), valued
}

// Pairs has each label as key=value, or as its key if the value is empty, in order.
func (l Labels) Pairs() (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if l[key] != "" {
			key += "=" + l[key]
		}
		pairs = append(pairs, key)
	}
	return pairs
}

// String undoes ParseLabels.
func (l Labels) String() string { return strings.Join(l.Pairs(), ", ") }

// Check refuses what ParseLabels could not read back.
func (l Labels) Check() error {
	if err := checkLength("", len(l), maxLabels, "labels"); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if err := first(label.check(key), Within(key, checkLabelValue(l[key]))); err != nil {
			return err
		}
	}
	return nil
}

func checkLabelValue(value string) error {
	if !utf8.ValidString(value) || strings.TrimSpace(value) != value || strings.ContainsFunc(value, func(r rune) bool { return r == ',' || !unicode.IsPrint(r) }) {
		return Problemf(Invalid, "", "%.80q cannot be a label's value", value).Try("write it on one line, with no comma, and no space at either end")
	}
	return checkLength("", len(value), maxLabelBytes, "bytes")
}

// normalize gives no labels one form.
func (l Labels) normalize() Labels {
	if len(l) == 0 {
		return nil
	}
	return maps.Clone(l)
}

// LabelSelector lists what labels must all have: key=value, or a key with any value. An item may join several with commas.
type LabelSelector []string

// Matches is true of any labels if the selector is empty.
func (s LabelSelector) Matches(labels Labels) bool {
	for _, item := range s {
		for term := range strings.SplitSeq(item, ",") {
			key, want, valued := cutLabel(term)
			if value, has := labels[key]; key != "" && (!has || valued && value != want) {
				return false
			}
		}
	}
	return true
}

// Check reports a term that no label could match.
func (s LabelSelector) Check() error {
	joined := strings.Join(s, ",")
	if err := checkLength("", strings.Count(joined, ",")+1, maxLabels, "terms"); err != nil {
		return err
	}
	for term := range strings.SplitSeq(joined, ",") {
		key, value, valued := cutLabel(term)
		if (key != "" || valued) && first(label.check(key), checkLabelValue(value)) != nil {
			return Problemf(Invalid, "", "%.80q does not select a label", term).Try("write key=value, or a key alone for any value")
		}
	}
	return nil
}

// Has reports whether the labels include all that are wanted. An empty value stands for any.
func (l Labels) Has(wanted Labels) bool {
	for key, want := range wanted {
		if value, has := l[key]; !has || want != "" && value != want {
			return false
		}
	}
	return true
}
