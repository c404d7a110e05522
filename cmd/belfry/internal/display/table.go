package display

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Table lines up rows of cells. A cell is anything that fmt prints; times and durations are put in words.
type Table struct {
	printer *Printer
	rows    [][]cell
	headed  bool
}

type cell struct {
	text  string
	style style
}

// Table starts a table. Nothing is written until Print.
func (p *Printer) Table(headings ...string) *Table {
	t := &Table{printer: p, headed: len(headings) > 0}
	if t.headed {
		row := make([]cell, len(headings))
		for i, heading := range headings {
			row[i] = cell{heading, bold}
		}
		t.rows = append(t.rows, row)
	}
	return t
}

// Row adds a row.
func (t *Table) Row(values ...any) {
	row := make([]cell, len(values))
	for i, value := range values {
		row[i] = t.cellOf(value)
	}
	t.rows = append(t.rows, row)
}

// Field adds a label and its value to a table with no headings, unless the value is empty. A time is given in full.
func (t *Table) Field(label string, value any) {
	if at, isTime := value.(time.Time); isTime {
		value = t.printer.When(at)
	}
	if c := t.cellOf(value); c.text != "" {
		t.rows = append(t.rows, []cell{{label, faint}, c})
	}
}

func (t *Table) cellOf(value any) cell {
	switch value := value.(type) {
	case time.Time:
		return cell{text: t.printer.Relative(value)}
	case time.Duration:
		return cell{text: words.Duration(value)}
	case State:
		return cell{events.Printable(string(value)), value.style()}
	}
	return cell{text: strings.ReplaceAll(events.Printable(fmt.Sprint(value)), "\t", " ")}
}

// Print writes the table. Under headings, an empty cell is a dash unless it ends its row.
func (t *Table) Print() {
	var widths []int
	for _, row := range t.rows {
		for i, c := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(c.text))
		}
	}
	var out strings.Builder
	for _, row := range t.rows {
		for len(row) > 0 && row[len(row)-1].text == "" {
			row = row[:len(row)-1]
		}
		for i, c := range row {
			if t.headed {
				c.text = cmp.Or(c.text, "-")
			}
			out.WriteString(t.printer.paint(c.style, c.text))
			if i < len(row)-1 {
				out.WriteString(strings.Repeat(" ", 2+max(0, widths[i]-columns(c.text))))
			}
		}
		out.WriteByte('\n')
	}
	fmt.Fprint(t.printer.Out, out.String())
}

// columns is how wide text is in a terminal.
func columns(text string) (n int) {
	for _, r := range text {
		if r <= unicode.MaxASCII {
			n++
			continue
		}
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
