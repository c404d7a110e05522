// Package edit turns flags into changes to a definition, so that one set of flags both creates and updates.
package edit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/events"
)

// Field is a flag that changes part of a T.
type Field[T any] struct {
	// Flag is the flag's name, and the kind of its value after a space. With no kind it is a switch.
	Flag string
	// Path is the field's name in the API.
	Path  string
	Usage string
	// Set receives every value that the flag was given.
	Set func(into *T, given []string) error
	// Unset is nil for a field that has no default.
	Unset func(*T)
}

func (f Field[T]) name() string {
	name, _, _ := strings.Cut(f.Flag, " ")
	return name
}

// One is a field that takes the flag's last value.
func One[T, V any](flag, path, usage string, parse func(string) (V, error), field func(*T) *V) Field[T] {
	return Field[T]{flag, path, usage, func(into *T, given []string) (err error) {
		*field(into), err = parse(given[len(given)-1])
		return err
	}, func(into *T) { *field(into) = *new(V) }}
}

// Many is a list that a repeated flag replaces.
func Many[T, V any](flag, path, usage string, parse func(string) ([]V, error), field func(*T) *[]V) Field[T] {
	return Field[T]{flag, path, usage, func(into *T, given []string) error {
		*field(into) = nil
		for _, text := range given {
			values, err := parse(text)
			if err != nil {
				return err
			}
			*field(into) = append(*field(into), values...)
		}
		return nil
	}, func(into *T) { *field(into) = nil }}
}

// Required is the field with no default to return to.
func (f Field[T]) Required() Field[T] {
	f.Unset = nil
	return f
}

// Within makes the fields of a part into fields of the whole.
func Within[T, Part any](fields []Field[Part], part func(*T) *Part) (whole []Field[T]) {
	for _, f := range fields {
		lifted := Field[T]{f.Flag, f.Path, f.Usage, func(into *T, given []string) error { return f.Set(part(into), given) }, nil}
		if f.Unset != nil {
			lifted.Unset = func(into *T) { f.Unset(part(into)) }
		}
		whole = append(whole, lifted)
	}
	return whole
}

// Flags are fields on a command.
type Flags[T any] struct {
	fields []Field[T]
	given  map[string][]string
	unset  []string
}

// Add gives a command the fields' flags. Its help lists them in this order.
func Add[T any](cmd *cobra.Command, fields ...[]Field[T]) *Flags[T] {
	f := &Flags[T]{fields: slices.Concat(fields...), given: map[string][]string{}}
	cmd.Flags().SortFlags = false
	for _, field := range f.fields {
		name, kind, valued := strings.Cut(field.Flag, " ")
		words := strings.Split(kind, "|")
		if len(words) > 1 {
			kind = "word"
			cobra.CheckErr(addWords(cmd, flagValue{name, kind, f.given}, field.Usage, words))
		} else if flag := cmd.Flags().VarPF(flagValue{name, kind, f.given}, name, "", field.Usage); !valued {
			flag.NoOptDefVal = "true"
		}
	}
	return f
}

func addWords(cmd *cobra.Command, value flagValue, usage string, words []string) error {
	cmd.Flags().Var(value, value.name, usage)
	return cmd.RegisterFlagCompletionFunc(value.name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// AddWithUnset is Add for a command that changes what exists.
func AddWithUnset[T any](cmd *cobra.Command, fields ...[]Field[T]) *Flags[T] {
	f := Add(cmd, fields...)
	cmd.Flags().StringSliceVar(&f.unset, "unset", nil, "return these `flags` to their defaults")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("unset", cobra.FixedCompletions(f.unsettable(), cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *Flags[T]) unsettable() (names []string) {
	for _, field := range f.fields {
		if field.Unset != nil {
			names = append(names, field.name())
		}
	}
	return names
}

type flagValue struct {
	name, kind string
	given      map[string][]string
}

func (v flagValue) String() string { return "" }

func (v flagValue) Set(text string) error {
	v.given[v.name] = append(v.given[v.name], text)
	return nil
}

func (v flagValue) Type() string {
	if v.kind == "" {
		return "bool"
	}
	return v.kind
}

// Any reports whether the flags ask for some change.
func (f *Flags[T]) Any() bool { return len(f.given)+len(f.unset) > 0 }

// Given lists those of the flags that were given, with their dashes.
func (f *Flags[T]) Given(names ...string) (given []string) {
	for _, name := range names {
		if f.given[name] != nil {
			given = append(given, "--"+name)
		}
	}
	return given
}

// Apply makes the changes in the order of the fields, so that the order of the flags does not matter.
func (f *Flags[T]) Apply(into *T) error {
	for _, name := range f.unset {
		at := slices.IndexFunc(f.fields, func(field Field[T]) bool { return field.name() == strings.TrimLeft(name, "-") || field.Path == name })
		if at < 0 || f.fields[at].Unset == nil {
			return fmt.Errorf("--unset: %.80q is not a flag with a default; use one of %s", name, strings.Join(f.unsettable(), ", "))
		}
		f.fields[at].Unset(into)
	}
	for _, field := range f.fields {
		if given := f.given[field.name()]; given != nil {
			if err := field.Set(into, given); err != nil {
				return fmt.Errorf("--%s: %w", field.name(), err)
			}
		}
	}
	return nil
}

// Blame makes a refusal name the flag that was given, in place of its field.
func (f *Flags[T]) Blame(err error) error {
	problem, refused := errors.AsType[*events.Problem](err)
	if !refused {
		return err
	}
	for _, field := range f.fields {
		rest, within := strings.CutPrefix(problem.Field, field.Path)
		if within && f.given[field.name()] != nil && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			blamed := *problem
			blamed.Field = "--" + field.name()
			if field.Path == "inputs" {
				blamed.Field += strings.Replace(rest, ".", " ", 1)
			}
			if strings.HasSuffix(problem.Field, "_secs") {
				blamed.Field += ", in seconds"
			}
			return &blamed
		}
	}
	return err
}
